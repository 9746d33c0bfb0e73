"""Prompts for student and teacher, and replies drawn across the ranks."""

from collections.abc import Mapping, Sequence

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.mathematics import Sampling
from trainables.benchmarks.mathematics.problems import Problem
from trainables.interfaces import BarePrompt
from trainables.method import Context
from trainables.modeling.chat import Tokens
from trainables.modeling.generation import rooms
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.packing import Ids
from trainables.training.sampling import continued


def briefings(model: LanguageModel, problems: Sequence[Problem]) -> dict[Ids, Ids]:
    """The student's prompt → the teacher's."""
    return {
        model.chat.prompt(BarePrompt(p.question)): model.chat.prompt(BarePrompt(p.briefing))
        for p in problems
    }


def briefed(row: Tokens, prompt: Ids) -> Tokens:
    """The same reply, after another prompt."""
    return Tokens(prompt + row.labels, len(prompt))


def replies(
    context: Context,
    prompts: Sequence[Ids],
    most: int,
    settings: Sampling,
    random: np.random.Generator,
    teachers: Mapping[Ids, Ids] | None = None,
) -> list[Tokens]:
    """Each as long as the window allows after its prompt, and after its teacher's if it has one."""
    if not prompts:
        return []
    model, teachers = context.model, teachers or {}
    read = [max(prompt, teachers.get(prompt, ()), key=len) for prompt in prompts]
    if model.window and (longest := max(map(len, read))) >= model.window:
        raise BadInput(
            f"a problem's prompt has {longest} tokens, but the model reads at most "
            f"{model.window}; shorten or remove the longest problems"
        )
    how = settings.temperature, settings.top_p, settings.top_k
    return continued(context, prompts, rooms(model, read, most), random, *how)
