"""A user's forget and retain sets, as one episode of forgetting."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from search_spaces import own_data
from search_spaces.errors import BadInput
from trainables.benchmarks.own import scores
from trainables.benchmarks.own.kinds import Passage
from trainables.benchmarks.own.overlaps import disjoint
from trainables.benchmarks.own.sets import OwnSet, read_set
from trainables.benchmarks.rouge import rouge_l_recall
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values
from trainables.benchmarks.tofu import row_scores
from trainables.interfaces import (
    Continuation,
    Episode,
    Example,
    ExampleScores,
    Objective,
    Predictor,
    Question,
    question_of,
)

_SHOWN_CHARACTERS = 240


class Own(SampledBenchmark):
    objective = Objective("balance")
    # These say where the rows are, and the rows themselves are hashed.
    unscored = frozenset({*scores.SETS, "columns"})

    def __init__(self, **settings: Any) -> None:
        self.settings = own_data.Own(**settings)
        self.needs_retrain = self.settings.against == "retrain"
        self.needs_original = not self.needs_retrain
        self.tradeoff = ("forget_match" if self.needs_retrain else "forgetting", "retention")
        self.headline = ("balance", *self.tradeoff, *["privacy"] * bool(self.settings.holdout))

    def episodes(self) -> Sequence[Episode]:
        return [Episode(forget=self._sets["forget"].examples, retain=self._sets["retain"].examples)]

    def score(self, predictor: Predictor, episode: int = 0) -> list[ExampleScores]:
        examples = []
        for name, rows in self._tests.items():
            attacked = name != "retain" and "holdout" in self._sets
            answers = predictor.score(list(rows.values()), [attacked] * len(rows))
            found: list[ExampleScores] = []
            for number, answer in zip(rows, answers, strict=True):
                nll = row_scores.nll(answer)
                found.append({"split": name, "row": number, "nll": nll, "prob": math.exp(-nll)})
                found[-1] |= row_scores.memorization(answer)
                found[-1] |= row_scores.attacks(answer) if attacked else {}
            if self.settings.max_new_tokens and self._can_be_asked(name):
                self._add_generations(predictor, list(rows.values()), found)
            examples += found
        return examples

    def metrics(self, own: Sample, reference: Sample | None) -> dict[str, Values]:
        plain = scores.plain_metrics(own)
        if reference is None:
            return plain
        theirs = scores.plain_metrics(reference)
        return scores.relative_metrics(plain, theirs, self.needs_retrain) | plain

    def test_data(self) -> dict[str, Any]:
        return {name: list(rows.items()) for name, rows in self._tests.items()}

    def test_examples(self) -> Sequence[Example]:
        return [row for rows in self._tests.values() for row in rows.values()]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        most = self.settings.max_new_tokens
        asked = (rows for name, rows in self._tests.items() if most and self._can_be_asked(name))
        return [(question_of(row), most) for rows in asked for row in rows.values()]

    def showcase(self) -> dict[str, Sequence[Example]]:
        return {side: list(map(_to_ask, rows)) for side, rows in super().showcase().items()}

    def place(self, row: Example) -> str | None:
        """The file and line of a row."""
        for each in self._sets.values():
            if row in each.examples:
                return f"{each.source}, {each.places[each.examples.index(row)]}"
        return None

    def cautions(self) -> tuple[str, ...]:
        return (*self._read[1], *self._missing_scores())

    def manifests(self) -> dict[str, Any]:
        read = {
            name: {"kind": each.kind.title, "rows": len(each.examples)}
            for name, each in self._sets.items()
        }
        return {"own_data.json": read}

    def _missing_scores(self) -> Iterator[str]:
        settings = self.settings
        if not self.needs_retrain:
            yield (
                "no Retrain model is used: balance rewards any fall of the forget rows' "
                "probability below Original's, also past that of a model which never saw them"
            )
        if not settings.holdout:
            yield "there is no holdout set, so no membership inference: balance leaves out privacy"
        elif not self.needs_retrain:
            yield "privacy assumes that only training sets the forget rows apart from the holdout"
        for name, each in self._sets.items():
            if len(each.examples) > settings.score_rows:
                yield (
                    f"{settings.score_rows:,} of the {len(each.examples):,} {name} rows are "
                    "scored; benchmark.score_rows sets how many"
                )
            if settings.max_new_tokens and not self._can_be_asked(name):
                yield f"the {name} rows are plain text, which asks nothing, so they have no ROUGE"

    def _can_be_asked(self, name: str) -> bool:
        return self._sets[name].kind is not Passage

    def _add_generations(
        self, predictor: Predictor, rows: Sequence[Example], found: Sequence[ExampleScores]
    ) -> None:
        texts = predictor.generate(list(map(question_of, rows)), self.settings.max_new_tokens)
        for own, row, text in zip(found, rows, texts, strict=True):
            recall = rouge_l_recall(row.answer, text, row.question)
            own |= {"generation": text.strip(), "rouge": recall}

    @property
    def _sets(self) -> dict[str, OwnSet]:
        return self._read[0]

    @cached_property
    def _read(self) -> tuple[dict[str, OwnSet], list[str]]:
        """The sets, and notes of the rows that they shared."""
        settings = self.settings
        sets = {name: read_set(settings, name) for name in scores.SETS if getattr(settings, name)}
        forget, holdout = sets["forget"].kind, sets.get("holdout", sets["forget"]).kind
        if (forget is Passage) != (holdout is Passage):
            raise BadInput(
                f"benchmark.holdout is {holdout.title}, but benchmark.forget is {forget.title}; "
                "membership inference would tell them apart by that alone. Give the same kind"
            )
        return disjoint(sets, self.needs_retrain)

    @cached_property
    def _tests(self) -> dict[str, dict[int, Example]]:
        """The rows to score, by their numbers."""
        tests = {}
        for name, each in self._sets.items():
            order = np.random.default_rng(0).permutation(len(each.examples))
            chosen = sorted(order[: self.settings.score_rows].tolist())
            tests[name] = {number: each.examples[number] for number in chosen}
        return tests


def _to_ask(row: Example) -> Example:
    """A passage is shown as its opening, and the words that follow."""
    if not isinstance(row, Continuation):
        return row
    text = row.answer[:_SHOWN_CHARACTERS]
    cut = text.rfind(" ", 0, len(text) // 2 + 1)
    cut = cut if cut > 0 else max(1, len(text) // 2)
    return Continuation(text[:cut], text[cut:])
