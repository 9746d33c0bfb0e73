"""Each language is an episode. After it, every language learned so far is tested."""

import random
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from search_spaces import continual
from search_spaces.errors import BadInput
from search_spaces.settings import GENERATED
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values
from trainables.benchmarks.translation.chrf import chrf, ngram_counts
from trainables.benchmarks.translation.languages import (
    Language,
    Pair,
    invented_language,
    read_language,
)
from trainables.data.chunks import chunked
from trainables.interfaces import Episode, Example, ExampleScores, Objective, Predictor, Question
from trainables.store.records import View

_GRAMMAR_BYTES = 1000
_PARTS = ("validation", "test")


class Translation(SampledBenchmark):
    objective = Objective("validation_chrf")
    views = (
        View(kind="matrix", prefix="matrix", title="ChRF", x="language", y="languages learned"),
    )
    unscored = frozenset({"grammar", "train_rows"})

    def __init__(self, **settings: Any) -> None:
        self.settings = continual.Translation(**settings)
        self._names, self._separate = self.settings.chosen, self.settings.learning == "separate"
        forgets = len(self._names) > 1 and not self._separate
        self.headline = (
            "chrf",
            *(f"chrf_{name}" for name in self._names),
            *["forgetting"] * forgets,
        )

    def episodes(self) -> Sequence[Episode]:
        episodes = []
        for name, language in self._languages.items():
            chunks = chunked(
                self._grammar(language), lambda text: len(text.encode()), _GRAMMAR_BYTES
            )
            pairs = self._examples(name, language.train[: self.settings.train_rows])
            episodes.append(Episode(learn=(*chunks, *pairs), fresh_start=self._separate))
        return episodes

    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        asked = [
            (f"{part}/{name}/{episode + 1}", number, row)
            for name in self._names[episode if self._separate else 0 : episode + 1]
            for part in _PARTS
            for number, row in enumerate(self._tests[f"{part}/{name}"])
        ]
        replies = predictor.generate(
            [row.question for *_, row in asked], self.settings.max_new_tokens
        )
        lines = (_one_line(reply.strip().partition("\n")[0]) for reply in replies)
        return [
            {"split": split, "row": i, "generation": line, "ngrams": ngram_counts(line, row.answer)}
            for (split, i, row), line in zip(asked, lines, strict=True)
        ]

    def metrics(self, own: Sample, reference: Sample | None) -> dict[str, Values]:
        def curves(part: str) -> dict[str, dict[int, Values]]:
            """Language → episode → ChRF."""
            found: dict[str, dict[int, Values]] = {}
            for name in self._names:
                for time in range(1, len(self._names) + 1):
                    if rows := own.splits.get(f"{part}/{name}/{time}"):
                        # Under a name without the time, the rows are drawn alike at every time.
                        then, split = copy(own), f"{part}/{name}"
                        then.splits = {split: rows}
                        found.setdefault(name, {})[time] = chrf(then.total(split, "ngrams"))
            return found

        validation, test = map(curves, _PARTS)
        metrics = {
            key: np.mean([curve[max(curve)] for curve in found.values()], axis=0)
            for key, found in (("validation_chrf", validation), ("chrf", test))
        }
        drops = []
        for name, curve in test.items():
            *earlier, metrics[f"chrf_{name}"] = curve.values()
            drops += [np.max(earlier, axis=0) - metrics[f"chrf_{name}"]] if earlier else []
            metrics |= {f"matrix/{time}/{name}": value for time, value in curve.items()}
        return metrics | ({"forgetting": np.mean(drops, axis=0)} if drops else {})

    def test_data(self) -> dict[str, Any]:
        return dict(self._tests)

    def test_examples(self) -> Sequence[Example]:
        return [row for rows in self._tests.values() for row in rows]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        return [(row.question, self.settings.max_new_tokens) for row in self.test_examples()]

    def reductions(self) -> tuple[str, ...]:
        notes = ["invented languages"] * (self.settings.data == GENERATED)
        return (*notes, *self._shortened("test", self.settings.test_rows))

    def training_reductions(self) -> tuple[str, ...]:
        return self._shortened("train", self.settings.train_rows)

    def cautions(self) -> tuple[str, ...]:
        notes = []
        for name, language in self._read.items():
            if count := len(language.train) - len(self._without(language.train, language)):
                notes.append(
                    f"{name}: {count} training rows are left out, "
                    "as their sentence is also tested on"
                )
            if count := len(language.test) - len(self._languages[name].test):
                notes.append(
                    f"{name}: {count} test sentences are left out, "
                    "as the grammar gives them with their translation"
                )
        return tuple(notes)

    def _grammar(self, language: Language) -> str:
        return normalize("NFC", language.grammar) if self.settings.grammar else ""

    def _shortened(self, part: str, most: int | None) -> tuple[str, ...]:
        sizes = {name: len(getattr(each, part)) for name, each in self._languages.items()}
        return tuple(
            f"{most} of {size} {part} rows of {name}"
            for name, size in sizes.items()
            if most and most < size
        )

    def _examples(self, name: str, pairs: Sequence[Pair]) -> list[Example]:
        way, title = self.settings.direction, name.replace("_", " ").title()
        ends = f"{title} to English" if way == "to_english" else f"English to {title}"
        sides = map(self._sides, pairs)
        return [Example(f"Translate from {ends}.\n{given}", wanted) for given, wanted in sides]

    def _sides(self, pair: Pair) -> tuple[str, str]:
        """The sentence given and the one wanted, each on one line, as replies are read."""
        source, english = map(_one_line, (pair.source, pair.english))
        return (source, english) if self.settings.direction == "to_english" else (english, source)

    def _without(self, pairs: Sequence[Pair], language: Language) -> list[Pair]:
        """Those whose sentence is not among the language's validation or test rows."""
        tested = {self._sides(pair)[0].lower() for pair in (*language.validation, *language.test)}
        return [pair for pair in pairs if self._sides(pair)[0].lower() not in tested]

    def _unseen(self, pairs: Sequence[Pair], language: Language) -> list[Pair]:
        """Those that the grammar does not translate, learned or not, so that both ways compare."""
        book = _one_line(language.grammar).lower()
        return [p for p in pairs if not all(side.lower() in book for side in self._sides(p))]

    @cached_property
    def _read(self) -> dict[str, Language]:
        data, to_english = self.settings.data, self.settings.direction == "to_english"
        if not data:
            raise BadInput(
                "benchmark.data: these languages may not be redistributed; name a folder with a "
                f"folder of files for each of {', '.join(self._names)}, or give `generated`"
            )
        if data == GENERATED:
            return {name: invented_language(name, self.settings.seed) for name in self._names}
        return {name: read_language(Path(data), name, to_english) for name in self._names}

    @cached_property
    def _languages(self) -> dict[str, Language]:
        found, most = {}, self.settings.validation_rows
        for name, language in self._read.items():
            rows = self._without(language.train, language)
            drawn = random.Random(self.settings.seed).sample(rows, min(most, len(rows) // 5))
            own = self._without(language.validation, replace(language, validation=()))
            language = replace(language, validation=self._unseen(own[:most] or drawn, language))
            test = self._unseen(language.test, language)
            found[name] = replace(language, train=self._without(rows, language), test=test)
            if not test or ((own or drawn) and not language.validation):
                raise BadInput(
                    f"benchmark.data: the grammar of {name} translates all of its "
                    f"{'validation' if test else 'test'} sentences; test on others"
                )
            if not (found[name].train and language.validation):
                raise BadInput(
                    f"benchmark.data: {name} has {len(rows)} training rows that are not also "
                    "tested on, too few to hold out validation rows; give at least five"
                )
        return found

    @cached_property
    def _tests(self) -> dict[str, list[Example]]:
        return {
            f"{part}/{name}": self._examples(name, rows)
            for name, each in self._languages.items()
            for part, rows in zip(
                _PARTS, (each.validation, each.test[: self.settings.test_rows]), strict=True
            )
        }


def _one_line(text: str) -> str:
    """With accents composed, since ChRF counts `š` and `s` with a combining caron as unlike."""
    return " ".join(normalize("NFC", text).split())
