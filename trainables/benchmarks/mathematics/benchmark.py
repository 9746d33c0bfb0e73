"""Train on worked solutions, choose the rate on some that were set aside, test on competitions."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from search_spaces import mathematics
from search_spaces.errors import BadInput
from search_spaces.settings import GENERATED
from trainables.benchmarks.mathematics.answers import is_readable, last_boxed
from trainables.benchmarks.mathematics.problems import Problem
from trainables.benchmarks.mathematics.rows import (
    COMPETITIONS,
    competition_problems,
    solved_problems,
)
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values
from trainables.interfaces import (
    BarePrompt,
    Episode,
    Example,
    ExampleScores,
    Objective,
    Predictor,
    Sampler,
)
from trainables.store.hashing import digest
from trainables.store.records import Role

_PUBLISHED = mathematics.Mathematics()
_STORED_CHARACTERS = 200


@dataclass(frozen=True)
class _Pool:
    learn: list[Problem]
    aside: dict[str, list[Problem]]
    left_out: dict[str, int]
    """Why → how many."""


class Mathematics(SampledBenchmark):
    objective = Objective("validation_accuracy")
    unscored = frozenset({"training"})
    needs_samples = True

    def __init__(self, **settings: Any) -> None:
        self.settings = mathematics.Mathematics(**settings)
        self.headline = (*self.settings.sets, "unfinished")

    def episodes(self) -> Sequence[Episode]:
        return [Episode(learn=tuple(self._pool.learn))]

    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        own = self.settings
        asked = [
            (split, i, problem, own.validation_samples if split == "validation" else own.samples)
            for split, problems in self._tested.items()
            for i, problem in enumerate(problems)
        ]
        # Every model gets the same random numbers, which steadies their differences.
        draws = [
            (BarePrompt(problem.question), (zlib.crc32(problem.question.encode()), sample))
            for *_, problem, count in asked
            for sample in range(count)
        ]
        questions, seeds = zip(*draws, strict=True)
        sample = cast(Sampler, predictor).sample
        replies = iter(sample(questions, own.max_new_tokens, seeds, own.temperature, own.top_p))
        scores = []
        for split, i, problem, count in asked:
            texts, finished = zip(*(next(replies) for _ in range(count)), strict=True)
            answers = list(map(last_boxed, texts))
            scores.append(
                {"split": split, "row": i, "gold": problem.final}
                | {"answers": [each and each[:_STORED_CHARACTERS] for each in answers]}
                | {"correct": list(map(problem.accepts, texts))}
                | {"finished": list(finished)}
            )
        return scores

    def metrics(self, own: Sample, reference: Sample | None) -> dict[str, Values]:
        sets = self.settings.sets
        return {
            **{name: own.mean(name, "correct") for name in sets},
            "unfinished": 1 - np.mean([own.mean(name, "finished") for name in sets], axis=0),
            "validation_accuracy": own.mean("validation", "correct"),
        }

    def test_data(self) -> dict[str, Any]:
        return dict(self._tested)

    def test_examples(self) -> Sequence[Example]:
        tested = (problem for problems in self._tested.values() for problem in problems)
        return [Example(problem.question, problem.final) for problem in tested]

    def showcase(self) -> dict[str, Sequence[Example]]:
        return {name: self._tested[name][:2] for name in self.settings.sets}

    def reference_rows(self, role: Role) -> tuple[Example, ...]:
        """A base model must learn to give a solution, and as a teacher to read one."""
        learn = self._pool.learn
        return (*learn, *(Example(problem.briefing, problem.answer) for problem in learn))

    def reductions(self) -> tuple[str, ...]:
        own = self.settings
        rows = (
            f"{len(self._tested[name])} of {each.title}'s {each.rows} problems"
            for name, each in COMPETITIONS.items()
            if name in own.sets and len(self._tested[name]) != each.rows
        )
        sampling = (
            f"{key} is {getattr(own, key)}, not {getattr(_PUBLISHED, key)}"
            for key in ("samples", "temperature", "top_p", "max_new_tokens")
            if getattr(own, key) != getattr(_PUBLISHED, key)
        )
        return (*rows, *sampling)

    def training_reductions(self) -> tuple[str, ...]:
        training = self.settings.training
        generated = ("trained on generated problems",) if training.data == GENERATED else ()
        return generated + (
            (f"at most {training.rows} training problems",) if training.rows else ()
        )

    def cautions(self) -> tuple[str, ...]:
        left_out = self._pool.left_out.items()
        return tuple(f"{n} training problems are left out: {why}" for why, n in left_out if n)

    @cached_property
    def _competitions(self) -> dict[str, list[Problem]]:
        names = (name for name in self.settings.sets if name in COMPETITIONS)
        found: dict[str, list[Problem]] = {
            name: competition_problems(COMPETITIONS[name], self.settings.data) for name in names
        }
        for name, problems in found.items():
            for number, problem in enumerate(problems, 1):
                if not is_readable(problem.final):
                    raise BadInput(
                        f"benchmark.data: math-verify cannot read the "
                        f"answer to {COMPETITIONS[name].stem}'s row {number}; write it in LaTeX"
                    )
        return found

    @cached_property
    def _tested(self) -> dict[str, list[Problem]]:
        sets, aside = self._competitions | self._pool.aside, self._pool.aside
        tests = {name: sets[name][: self.settings.test_rows] for name in self.settings.sets}
        return tests | {"validation": aside["validation"]}

    @cached_property
    def _pool(self) -> _Pool:
        own, given = self.settings, solved_problems(self.settings.training.data)
        answered = [problem for problem in given if problem.final]
        distinct = {_wording(problem): problem for problem in reversed(answered)}
        tested = {_wording(each) for problems in self._competitions.values() for each in problems}
        # By hash, so that what is set aside does not depend on the file's order.
        kept = [distinct[key] for key in sorted(distinct.keys() - tested, key=digest)]
        size, names = own.validation_rows, ["validation", *{"held_out"}.intersection(own.sets)]
        if len(kept) <= size * len(names):
            raise BadInput(
                f"benchmark.training.data has {len(kept)} distinct problems with a final answer, "
                f"and {size * len(names)} are to be set aside; lower benchmark.validation_rows, "
                "or give each row an `answer` or a \\boxed{} in its solution"
            )
        left_out = {
            "they have no final answer": len(given) - len(answered),
            "they repeat another": len(answered) - len(distinct),
            "they are also test problems": len(distinct) - len(kept),
        }
        aside = {name: kept[i * size : (i + 1) * size] for i, name in enumerate(names)}
        return _Pool(kept[size * len(names) :][: own.training.rows], aside, left_out)


def _wording(problem: Problem) -> str:
    """The same for statements that differ only in spaces, case and the marks around formulas."""
    return re.sub(r"[\s$]|\\[()\[\]]", "", problem.question.lower())
