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

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.translation import TranslationSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.sample import Sample, SampledBenchmark, Values
from trainables.benchmarks.shared.open_book import context_data, with_context
from trainables.benchmarks.translation.chrf import chrf, ngram_counts
from trainables.benchmarks.translation.languages import (
    Language,
    Pair,
    invented_language,
    read_language,
)
from trainables.data.chunks import split_into_chunks
from trainables.interfaces import Episode, Example, ExampleScores, Objective, Predictor, Question
from trainables.store.records import View

_GRAMMAR_BYTES = 1000
_PARTS = ("validation", "test")


class Translation(SampledBenchmark):
    """Learning to translate one new language after another, scored by ChRF.

    A split of the scores is `test/LANGUAGE/N`: that language's test sentences, translated after N
    languages were learned. Validation splits are named likewise.
    """

    objective = Objective(
        "validation_chrf", validation=True, validation_metrics={"chrf": "validation_chrf"}
    )
    views = (
        View(kind="matrix", prefix="matrix", title="ChRF", x="language", y="languages learned"),
    )
    unscored = frozenset({"grammar", "train_rows"})

    def __init__(self, **settings: Any) -> None:
        self.settings = TranslationSettings(**settings)
        self._names = self.settings.language_names
        self._separate = self.settings.learning == "separate"
        self.headline = ("chrf", *(f"chrf_{name}" for name in self._names))
        if len(self._names) > 1 and not self._separate:
            self.headline += ("forgetting",)

    def episodes(self) -> Sequence[Episode]:
        episodes = []
        for name, language in self._languages.items():
            grammar = normalize("NFC", language.grammar) if self.settings.grammar else ""
            chunks = split_into_chunks(grammar, lambda text: len(text.encode()), _GRAMMAR_BYTES)
            pairs = self._examples(name, language.train[: self.settings.train_rows])
            episodes.append(Episode(learn=(*chunks, *pairs), fresh_start=self._separate))
        return episodes

    def score(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        predictor = with_context(predictor, self.settings, self.episodes, episode)
        asked = [
            (f"{part}/{name}/{episode + 1}", number, row)
            for name in self._names[episode if self._separate else 0 : episode + 1]
            for part in _PARTS
            for number, row in enumerate(self._tests[f"{part}/{name}"])
        ]
        questions = [row.question for *_, row in asked]
        replies = predictor.generate(questions, self.settings.max_new_tokens)
        lines = (_one_line(reply.strip().partition("\n")[0]) for reply in replies)
        return [
            {"split": split, "row": i, "generation": line, "ngrams": ngram_counts(line, row.answer)}
            for (split, i, row), line in zip(asked, lines, strict=True)
        ]

    def metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        def curves(part: str) -> dict[str, dict[int, Values]]:
            """Language → episode → ChRF."""
            by_language: dict[str, dict[int, Values]] = {}
            for name in self._names:
                for time in range(1, len(self._names) + 1):
                    if rows := sample.splits.get(f"{part}/{name}/{time}"):
                        # Under a name without the time, the rows are drawn alike at every time.
                        subset, split = copy(sample), f"{part}/{name}"
                        subset.splits = {split: rows}
                        by_language.setdefault(name, {})[time] = chrf(subset.total(split, "ngrams"))
            return by_language

        validation, test = map(curves, _PARTS)
        metrics = {
            key: np.mean([curve[max(curve)] for curve in by_language.values()], axis=0)
            for key, by_language in (("validation_chrf", validation), ("chrf", test))
        }
        drops = []
        for name, curve in test.items():
            *earlier, metrics[f"chrf_{name}"] = curve.values()
            drops += [np.max(earlier, axis=0) - metrics[f"chrf_{name}"]] if earlier else []
            metrics |= {f"matrix/{time}/{name}": value for time, value in curve.items()}
        return metrics | ({"forgetting": np.mean(drops, axis=0)} if drops else {})

    def test_data(self) -> dict[str, Any]:
        return self._tests | context_data(self.settings, self.episodes)

    def test_examples(self) -> Sequence[Example]:
        return [row for rows in self._tests.values() for row in rows]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        return [(row.question, self.settings.max_new_tokens) for row in self.test_examples()]

    def reductions(self) -> tuple[str, ...]:
        notes = ["invented languages"] * (self.settings.data == GENERATED)
        return (*notes, *self._row_limit_notes("test", self.settings.test_rows))

    def training_reductions(self) -> tuple[str, ...]:
        return self._row_limit_notes("train", self.settings.train_rows)

    def cautions(self) -> tuple[str, ...]:
        notes = []
        for name, language in self._as_stored.items():
            if count := len(language.train) - len(self._drop_tested(language.train, language)):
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

    def _row_limit_notes(self, part: str, limit: int | None) -> tuple[str, ...]:
        sizes = {name: len(getattr(language, part)) for name, language in self._languages.items()}
        return tuple(
            f"{limit} of {size} {part} rows of {name}"
            for name, size in sizes.items()
            if limit and limit < size
        )

    def _examples(self, name: str, pairs: Sequence[Pair]) -> list[Example]:
        way, title = self.settings.direction, name.replace("_", " ").title()
        ends = f"{title} to English" if way == "to_english" else f"English to {title}"
        sides = map(self._sides, pairs)
        return [Example(f"Translate from {ends}.\n{text}", wanted) for text, wanted in sides]

    def _sides(self, pair: Pair) -> tuple[str, str]:
        """The sentence given and the one wanted, each on one line, as replies are read."""
        source, english = map(_one_line, (pair.source, pair.english))
        return (source, english) if self.settings.direction == "to_english" else (english, source)

    def _drop_tested(self, pairs: Sequence[Pair], language: Language) -> list[Pair]:
        """The pairs whose sentence is not among the language's validation or test rows."""
        tested = {self._sides(pair)[0].lower() for pair in (*language.validation, *language.test)}
        return [pair for pair in pairs if self._sides(pair)[0].lower() not in tested]

    def _drop_in_grammar(self, pairs: Sequence[Pair], language: Language) -> list[Pair]:
        """The pairs that the grammar does not translate, whether or not it is learned."""
        book = _one_line(language.grammar).lower()
        return [p for p in pairs if not all(side.lower() in book for side in self._sides(p))]

    @cached_property
    def _as_stored(self) -> dict[str, Language]:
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
        languages, limit = {}, self.settings.validation_rows
        for name, language in self._as_stored.items():
            rows = self._drop_tested(language.train, language)
            drawn = random.Random(self.settings.seed).sample(rows, min(limit, len(rows) // 5))
            supplied = self._drop_tested(language.validation, replace(language, validation=()))
            validation = self._drop_in_grammar(supplied[:limit] or drawn, language)
            language = replace(language, validation=validation)
            test = self._drop_in_grammar(language.test, language)
            languages[name] = replace(language, train=self._drop_tested(rows, language), test=test)
            if not test or ((supplied or drawn) and not language.validation):
                raise BadInput(
                    f"benchmark.data: the grammar of {name} translates all of its "
                    f"{'validation' if test else 'test'} sentences; test on others"
                )
            if not (languages[name].train and language.validation):
                raise BadInput(
                    f"benchmark.data: {name} has {len(rows)} training rows that are not also "
                    "tested on, too few to hold out validation rows; give at least five"
                )
        return languages

    @cached_property
    def _tests(self) -> dict[str, list[Example]]:
        tests, limit = {}, self.settings.test_rows
        for name, language in self._languages.items():
            tests[f"validation/{name}"] = self._examples(name, language.validation)
            tests[f"test/{name}"] = self._examples(name, language.test[:limit])
        return tests


def _one_line(text: str) -> str:
    """With accents composed, since ChRF counts `š` and `s` with a combining caron as unlike."""
    return " ".join(normalize("NFC", text).split())
