"""Train on worked solutions, choose the rate on some that were set aside, test on competitions."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.mathematics import MathematicsSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.mathematics.answers import is_readable, last_boxed, require_math_verify
from trainables.benchmarks.mathematics.one_step import one_step_problems, teaching_rows
from trainables.benchmarks.mathematics.problems import Problem
from trainables.benchmarks.mathematics.rows import COMPETITIONS, solved_problems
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

_PUBLISHED = MathematicsSettings()
_STORED_CHARACTERS = 200


@dataclass(frozen=True)
class _Pool:
    """The training problems: those to learn, those set aside by set name, and the rest."""

    learn: list[Problem]
    aside: dict[str, list[Problem]]
    left_out: dict[str, int]
    """How many were left out for each reason."""


class Mathematics(SampledBenchmark):
    """Competition problems, scored by average@k: the share of k sampled replies that are right.

    The one episode holds training problems with worked solutions. A row of the scores is a problem,
    with an entry for each sample.
    """

    unscored = frozenset({"training"})
    needs_samples = True

    def __init__(self, **settings: Any) -> None:
        self.settings = MathematicsSettings(**settings)
        # One set of validation problems stands in for every test set.
        accuracies: dict[str, str] = dict.fromkeys(self.settings.sets, "validation_accuracy")
        self.objective = Objective(
            "validation_accuracy", validation=True, validation_metrics=accuracies
        )
        self.headline = (*self.settings.sets, "unfinished")

    def episodes(self) -> Sequence[Episode]:
        return [Episode(learn=tuple(self._pool.learn))]

    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        settings = self.settings
        counts = {"validation": settings.validation_samples}
        asked = [
            (split, i, problem, counts.get(split, settings.samples))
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
        decoding = settings.temperature, settings.top_p
        sample = cast(Sampler, predictor).sample
        replies = iter(sample(questions, settings.max_new_tokens, seeds, *decoding))
        scores = []
        for split, i, problem, count in asked:
            texts, finished = zip(*(next(replies) for _ in range(count)), strict=True)
            answers = list(map(last_boxed, texts))
            scores.append(
                {"split": split, "row": i, "gold": problem.final}
                | {"answers": [answer and answer[:_STORED_CHARACTERS] for answer in answers]}
                | {"correct": list(map(problem.accepts, texts))}
                | {"finished": list(finished)}
            )
        return scores

    def metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        sets = self.settings.sets
        return {
            **{name: sample.mean(name, "correct") for name in sets},
            "unfinished": 1 - np.mean([sample.mean(name, "finished") for name in sets], axis=0),
            "validation_accuracy": sample.mean("validation", "correct"),
        }

    def test_data(self) -> dict[str, Any]:
        require_math_verify()
        return dict(self._tested)

    def test_examples(self) -> Sequence[Example]:
        tested = (problem for problems in self._tested.values() for problem in problems)
        return [Example(problem.question, problem.final) for problem in tested]

    def showcase(self) -> dict[str, Sequence[Example]]:
        return {name: self._tested[name][:2] for name in self.settings.sets}

    def reference_rows(self, role: Role) -> tuple[Example, ...]:
        """Rows that teach a base model to write a solution, and to use one that it is shown."""
        learn = self._pool.learn
        if self.settings.training.generated_steps == 1:
            return teaching_rows(learn)
        return (*learn, *(Example(problem.teacher_question, problem.answer) for problem in learn))

    def reductions(self) -> tuple[str, ...]:
        settings = self.settings
        rows = (
            f"{len(self._tested[name])} of {published.title}'s {published.rows} problems"
            for name, published in COMPETITIONS.items()
            if name in settings.sets and len(self._tested[name]) != published.rows
        )
        sampling = (
            f"{key} is {getattr(settings, key)}, not {getattr(_PUBLISHED, key)}"
            for key in ("samples", "temperature", "top_p", "max_new_tokens")
            if getattr(settings, key) != getattr(_PUBLISHED, key)
        )
        return (*rows, *sampling)

    def training_reductions(self) -> tuple[str, ...]:
        training = self.settings.training
        notes = ["trained on generated problems"] if training.data == GENERATED else []
        if training.rows:
            notes.append(f"at most {training.rows} training problems")
        return tuple(notes)

    def cautions(self) -> tuple[str, ...]:
        left_out = self._pool.left_out.items()
        return tuple(f"{n} training problems are left out: {why}" for why, n in left_out if n)

    @cached_property
    def _competitions(self) -> dict[str, list[Problem]]:
        names = (name for name in self.settings.sets if name in COMPETITIONS)
        competitions: dict[str, list[Problem]] = {
            name: COMPETITIONS[name].read(self.settings.data) for name in names
        }
        for name, problems in competitions.items():
            for number, problem in enumerate(problems, 1):
                if not is_readable(problem.final):
                    raise BadInput(
                        f"benchmark.data: math-verify cannot read the "
                        f"answer to {COMPETITIONS[name].stem}'s row {number}; write it in LaTeX"
                    )
        return competitions

    @cached_property
    def _tested(self) -> dict[str, list[Problem]]:
        sets, aside = self._competitions | self._pool.aside, self._pool.aside
        tests = {name: sets[name][: self.settings.test_rows] for name in self.settings.sets}
        return tests | {"validation": aside["validation"]}

    @cached_property
    def _pool(self) -> _Pool:
        settings, training = self.settings, self.settings.training
        is_one_step = training.generated_steps == 1
        solved = one_step_problems() if is_one_step else solved_problems(training.data)
        answered = [problem for problem in solved if problem.final]
        distinct = {_statement_key(problem): problem for problem in reversed(answered)}
        tested = {_statement_key(row) for rows in self._competitions.values() for row in rows}
        # By hash, so that what is set aside does not depend on the file's order.
        kept = [distinct[key] for key in sorted(distinct.keys() - tested, key=digest)]
        size = settings.validation_rows
        names = ["validation", "held_out"] if "held_out" in settings.sets else ["validation"]
        if len(kept) <= size * len(names):
            raise BadInput(
                f"benchmark.training.data has {len(kept)} distinct problems with a final answer, "
                f"and {size * len(names)} are to be set aside; lower benchmark.validation_rows, "
                "or give each row an `answer` or a \\boxed{} in its solution"
            )
        left_out = {
            "they have no final answer": len(solved) - len(answered),
            "they repeat another": len(answered) - len(distinct),
            "they are also test problems": len(distinct) - len(kept),
        }
        aside = {name: kept[i * size : (i + 1) * size] for i, name in enumerate(names)}
        return _Pool(kept[size * len(names) :][: settings.training.rows], aside, left_out)


def _statement_key(problem: Problem) -> str:
    """The same for statements that differ only in spaces, case and the marks around formulas."""
    return re.sub(r"[\s$]|\\[()\[\]]", "", problem.question.lower())
