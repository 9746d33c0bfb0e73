"""What the teacher is shown is what the student learns, and the controls learn nothing right."""

import copy
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from search_spaces.schema.model import Template
from tests.support.training import method_on
from trainables.benchmarks.mathematics.problems import Problem
from trainables.interfaces import Episode, Example
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer

pytestmark = pytest.mark.slow

CHAT = ChatEncoder(tiny_tokenizer("tiny-words"), Template(system_prompt=None))
PROBLEMS = tuple(Problem(q, a, final=a) for q, a in (("cats\n", "red"), ("hats\n", "blue")))
TRAIN = {"warmup_epochs": 0, "weight_decay": 0, "epochs": 1, "batch_size": 8}


@pytest.fixture(scope="module")
def follower():
    """It repeats a solution that it is shown, and otherwise tosses a coin."""
    shown = [replace(p, answer=other.answer) for p, other in product(PROBLEMS, repeat=2)]
    rows = (*shown, *(Example(problem.teacher_question, problem.answer) for problem in shown))
    model = LanguageModel(tiny_model("tiny-words").eval(), CHAT)
    with method_on(model, "finetune", lr=5e-3, **TRAIN | {"epochs": 60}) as method:
        method.begin(Episode(learn=rows))
        for _ in range(60):
            method.advance()
    return model.module


def chance_of_being_right(module, settings):
    model, lora = LanguageModel(copy.deepcopy(module), CHAT), {"rank": 4}
    settings |= {"epoch_steps": 12, "max_new_tokens": 2}
    with method_on(model, settings, lr=1e-2, lora=lora, **TRAIN) as method:
        method.begin(Episode(learn=PROBLEMS))
        method.advance()
        return np.mean([np.exp(row.logprobs[0]) for row in method.predictor().score(PROBLEMS)])


@pytest.mark.parametrize(
    "settings", [{"name": "opsd"}, {"name": "math_sleep", "semantic_reward": False}], ids=str
)
def test_the_gain_comes_from_the_solution(follower, settings):
    chances = {
        hint: chance_of_being_right(follower, settings | {"hint": hint})
        for hint in ("solution", "none", "shuffled")
    }
    assert chances["solution"] > 0.8
    assert max(chances["none"], chances["shuffled"]) < 0.6
