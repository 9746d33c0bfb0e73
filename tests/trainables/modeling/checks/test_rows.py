"""What a model cannot read or answer is refused from its configuration and tokenizer."""

import json

import numpy as np
import pytest
import torch
from transformers import AutoConfig

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.model import Template
from tests.support import vocabularies
from tests.support.architectures import module_of
from trainables.benchmarks.factory import open_benchmark
from trainables.benchmarks.own.benchmark import Own
from trainables.interfaces import TokenScores
from trainables.modeling.checks.models import check_models
from trainables.modeling.forward.head import label_logprobs, token_statistics
from trainables.modeling.forward.limits import LengthLimits
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.loading.tiny import tiny_tokenizer

PROMPT = len("Question: Why?\nAnswer:")


@pytest.fixture
def check(tmp_path):
    def run(module, tokenizer=None, answer="So.", **settings):
        module.save_pretrained(tmp_path / "model")
        (tokenizer or tiny_tokenizer()).save_pretrained(tmp_path / "model")
        (rows := tmp_path / "rows.jsonl").write_text(
            json.dumps({"question": "Why?", "answer": answer})
        )
        benchmark = Own(forget=str(rows), retain=str(rows), **settings)
        source = locate_model(str(tmp_path / "model"))
        check_models((source,), Template(system_prompt=None), benchmark, training=True)

    return run


@pytest.mark.parametrize(("model_type", "name"), [("gpt2", "n_positions"), ("mpt", "max_seq_len")])
def test_an_answer_must_have_room_for_its_limit(check, model_type, name):
    module = module_of(model_type, **{name: 40})
    check(module, max_new_tokens=40 - PROMPT)
    with pytest.raises(BadInput, match=f"at most 40; lower max_new_tokens to {40 - PROMPT}"):
        check(module, max_new_tokens=41 - PROMPT)


def test_the_window_is_where_the_learned_positions_end():
    module = module_of("roberta", is_decoder=True, max_position_embeddings=20, pad_token_id=1)
    window = LengthLimits.from_config(module.config).window
    module(torch.full((1, window), 5))
    with pytest.raises((IndexError, RuntimeError)):
        module(torch.full((1, window + 1), 5))
    assert LengthLimits.from_config(AutoConfig.for_model("xlnet")).window is None  # It states -1.


def test_an_end_token_without_an_embedding_is_refused(check):
    tokenizer = tiny_tokenizer()
    tokenizer.add_special_tokens({"eos_token": "<added>"})
    with pytest.raises(BadInput, match=r"<added>, the token 257, .* beyond the vocabulary"):
        check(module_of("llama"), tokenizer)


def test_a_token_beyond_the_vocabulary_is_refused_only_where_a_row_has_it(check):
    tokenizer = tiny_tokenizer()
    tokenizer.add_tokens(["swordfish"])
    check(module_of("llama"), tokenizer)
    with pytest.raises(BadInput, match=r"rows.jsonl, line 1 has the token 257") as refusal:
        check(module_of("llama"), tokenizer, answer="A swordfish")
    assert "swordfish" not in str(refusal.value)


def test_models_that_end_their_replies_differently_do_not_compare(tmp_path):
    """The template closes no turn, so the model's generation configuration says what does."""
    words, module, sources = vocabularies.tokenizer(), module_of("llama", vocab_size=300), []
    for name, ends in (("original", ["<eos>", "<open>"]), ("retrain", ["<eos>"])):
        module.generation_config.eos_token_id = words.convert_tokens_to_ids(ends)
        for part in (module, words):
            part.save_pretrained(tmp_path / name)
        sources.append(locate_model(str(tmp_path / name)))
    (rows := tmp_path / "rows.csv").write_text("question,answer\nWhy?,So.")
    chat = (
        "{% for m in messages %}{{ '<open>' if m.role == 'user' else '<seal>' }}{{ m.content }}"
        "{% endfor %}{{ '<seal>' if add_generation_prompt }}"
    )
    template = Template(chat=chat, system_prompt=None)
    with pytest.raises(BadInput, match=r"original gives '.*A<open>'; .*retrain gives '.*A<eos>'"):
        check_models(tuple(sources), template, Own(forget=str(rows), retain=str(rows)), True)


def test_the_head_scores_no_label_that_it_has_no_row_for():
    head, states, labels = torch.nn.Linear(4, 10, bias=False), torch.ones(1, 4), torch.tensor([10])
    with pytest.raises(BadInput, match="vocabulary"):
        token_statistics(head, states, torch.tensor([0]), labels, 10, False)
    with pytest.raises(BadInput, match="vocabulary"):
        label_logprobs(head, states, labels, 10)


class Listening:
    def __init__(self):
        self.asked = set()

    def generate(self, questions, max_new_tokens):
        self.asked |= {(question, max_new_tokens) for question in questions}
        return [""] * len(questions)

    def score(self, examples, moments=()):
        ones = np.ones(2)
        return [TokenScores(row.answer, -ones, ones > 0, -ones, ones) for row in examples]


@pytest.mark.parametrize("name", ["tofu", "rwku", "translation", "clinc", "squad", "arc"])
def test_a_benchmark_lists_every_question_that_it_asks(tmp_path, name):
    options = {"name": name, "data": "generated"}
    options |= {"fluency": "none", "utility_sets": ["retain"]} if name == "tofu" else {}
    document = {"model": {"original": "tiny-random"}, "benchmark": options}
    (tmp_path / "sweep.yaml").write_text(json.dumps(document))
    (cell,) = load_sweep(str(tmp_path / "sweep.yaml"), []).cells
    benchmark, predictor = open_benchmark(cell.settings.benchmark), Listening()
    benchmark.score(predictor, 0)
    assert predictor.asked and predictor.asked <= set(benchmark.test_questions())
