"""Prompts for student and teacher, and replies drawn across the ranks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.methods.reasoning.base import SamplingSettings
from trainables.benchmarks.mathematics.problems import Problem
from trainables.interfaces import BarePrompt
from trainables.method import Context
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.packing import Ids
from trainables.modeling.generation.decoding import token_budgets
from trainables.modeling.language_model import LanguageModel
from trainables.training.sampling import sample_continuations


def prompt_pairs(
    model: LanguageModel, problems: Sequence[Problem], hint: str
) -> tuple[list[Ids], dict[Ids, Ids]]:
    """The student's prompts and, for each, the teacher's, which also shows the `hint`."""
    students = [model.chat.prompt(BarePrompt(problem.question)) for problem in problems]
    if hint == "none":
        return students, dict(zip(students, students, strict=True))
    if hint == "shuffled":
        pairs = zip(problems, [*problems[1:], *problems[:1]], strict=True)
        problems = [replace(problem, answer=other.answer) for problem, other in pairs]
    teachers = (model.chat.prompt(BarePrompt(problem.teacher_question)) for problem in problems)
    return students, dict(zip(students, teachers, strict=True))


def for_teacher(row: Tokens, teachers: Mapping[Ids, Ids]) -> Tokens:
    """A student's reply, after the teacher's prompt."""
    prompt = teachers[row.ids[: row.prompt_length]]
    return Tokens(prompt + row.labels, len(prompt))


def sample_solutions(
    context: Context,
    prompts: Sequence[Ids],
    settings: SamplingSettings,
    random: np.random.Generator,
    teachers: Mapping[Ids, Ids] | None = None,
) -> list[Tokens]:
    """Sample a reply to each prompt, short enough to fit after the teacher's prompt as well."""
    if not prompts:
        return []
    model, teachers = context.model, teachers or {}
    longer_prompts = [max(prompt, teachers.get(prompt, ()), key=len) for prompt in prompts]
    if model.window and (longest := max(map(len, longer_prompts))) >= model.window:
        raise BadInput(
            f"a problem's prompt has {longest} tokens, but the model reads at most "
            f"{model.window}; shorten or remove the longest problems"
        )
    options = settings.temperature, settings.top_p, settings.top_k
    limits = token_budgets(model, longer_prompts, settings.max_new_tokens)
    return sample_continuations(context, prompts, limits, random, *options)
