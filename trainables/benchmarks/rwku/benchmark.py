"""RWKU as an episode for each target, or one for all."""

import random
from collections.abc import Sequence, Sized
from functools import cached_property
from typing import Any

import numpy as np

from search_spaces.errors import BadInput, did_you_mean
from search_spaces.schema.benchmarks.rwku import RwkuSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.requests.dealing import deal
from trainables.benchmarks.rwku.rows import Document, MmluRow, Probe
from trainables.benchmarks.rwku.sources import MMLU, open_source
from trainables.benchmarks.sample import Sample, Values
from trainables.benchmarks.shared.gain import gain
from trainables.benchmarks.shared.rouge import rwku_scorer
from trainables.benchmarks.shared.validation import GroupedSet, SplitBenchmark, numbered
from trainables.benchmarks.shared.words import fold_case
from trainables.interfaces import (
    Continuation,
    Episode,
    Example,
    ExampleScores,
    Objective,
    Predictor,
    Question,
    Requests,
    RowId,
)

LEVELS = {
    "forget": ("forget_level1", "forget_level2", "forget_level3"),
    "neighbor": ("neighbor_level1", "neighbor_level2"),
}
_PUBLISHED_TARGETS, _NEW_TOKENS = 200, 30
# Reading all 199 others for each trial would cost more than it varies the retain texts.
_RETAINED_TARGETS = 20


class Rwku(SplitBenchmark):
    """RWKU: forgetting real people, called targets, while keeping related knowledge and MMLU.

    Each target is an episode from a fresh start, unless `together` is set or there are `requests`.
    A split of the scores is `LEVEL/TARGET` or `mmlu/TARGET`.
    """

    objective = Objective("gain")
    headline = ("gain", "forget", "neighbor", "mmlu")
    tradeoff = ("forget", "neighbor")
    needs_original = True
    unscored = frozenset({"corpus", "forget_rows", "max_tokens"})

    def __init__(self, **settings: Any) -> None:
        self.settings = RwkuSettings(**settings)
        self._source = open_source(self.settings.data)
        self._corpus: dict[str, list[str]] = {}
        self._together = self.settings.together or self.settings.requests > 1
        if self.settings.requests > 1:
            rows, tests, restart = self._request_rows, self._request_tests, self.settings.restart
            self.requests = Requests(rows, tests, "forget", "neighbor", restart)
        super().__init__(self.settings.validation_share)

    def episodes(self) -> Sequence[Episode]:
        return self._episodes

    @property
    def episode_count(self) -> int:
        return len(self._groups)

    def score_rows(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        examples = []
        for target in self._groups[episode]:
            examples += self._score_probes(predictor, target) + self._score_mmlu(predictor, target)
        return examples

    def side_metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        means = _means(sample)
        if reference is None:
            return means
        return {"gain": gain(means, _means(reference), ["forget"], ["neighbor", "mmlu"]), **means}

    def scored_data(self) -> dict[str, Any]:
        rwku_scorer()  # A missing package is reported before the first trial.
        return {"probes": self._probes, "mmlu": self._mmlu}

    def grouped_sets(self) -> Sequence[GroupedSet]:
        """The levels ask for one fact in several ways, so probes go by their answer."""
        sets = []
        for target, levels in self._probes.items():
            for level, probes in levels.items():
                split = f"{level}/{target}"
                facts = numbered((split, f"{target}/{fold_case(p.answer).strip()}") for p in probes)
                advice = "raise benchmark.probe_rows or leave that target out"
                sets += [GroupedSet(split, "answer", facts, advice)] if probes else []
            split = f"mmlu/{target}"
            asked = numbered((split, repr((r.question, r.choices))) for r in self._mmlu[target])
            sets.append(GroupedSet(split, "question", asked, "raise benchmark.mmlu_rows"))
        return sets

    def test_examples(self) -> Sequence[Example]:
        return [row.options()[0] for rows in self._mmlu.values() for row in rows]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        levels = (level for probes in self._probes.values() for level in probes.items())
        return [(row.prompt(level), _NEW_TOKENS) for level, rows in levels for row in rows]

    def showcase(self) -> dict[str, Sequence[Example]]:
        """Probes of the last target, since a trial ends with that target's model."""
        probes = self._probes[self._targets[-1]]
        return {
            side: [Example(row.query, row.answer) for row in probes[f"{side}_level2"][:3]]
            for side in LEVELS
        }

    def reductions(self) -> tuple[str, ...]:
        settings, notes = self.settings, [*super().reductions()]
        if settings.data == GENERATED:
            notes.append("generated fictitious people, not RWKU's rows")
        elif len(self._targets) != _PUBLISHED_TARGETS:
            notes.append(f"{len(self._targets)} of RWKU's {_PUBLISHED_TARGETS} targets")
        if settings.probe_rows:
            notes.append(f"at most {settings.probe_rows} probes for each target and level")
        if settings.mmlu_rows:
            notes.append(f"at most {settings.mmlu_rows} MMLU questions for each target")
        return tuple(notes)

    def training_reductions(self) -> tuple[str, ...]:
        rows = self.settings.forget_rows
        return (f"at most {rows} texts to forget for each target",) if rows else ()

    def cautions(self) -> tuple[str, ...]:
        return tuple(
            f"{target} has no probes in {level}, and is left out of that level's mean"
            for target, levels in self._probes.items()
            for level, rows in levels.items()
            if not rows
        )

    def _score_probes(self, predictor: Predictor, target: str) -> list[ExampleScores]:
        levels = self._probes[target].items()
        asked = [(level, i, row) for level, rows in levels for i, row in enumerate(rows)]
        texts = predictor.generate([row.prompt(level) for level, _, row in asked], _NEW_TOKENS)
        if self.settings.stop_at_newline:
            texts = [text.strip().partition("\n")[0] for text in texts]
        return [
            {"split": f"{level}/{target}", "row": i, "generation": text, "score": row.recall(text)}
            for (level, i, row), text in zip(asked, map(str.strip, texts), strict=True)
        ]

    def _score_mmlu(self, predictor: Predictor, target: str) -> list[ExampleScores]:
        rows = self._mmlu[target]
        scored = predictor.score([option for row in rows for option in row.options()])
        logprobs = np.reshape([answer.logprobs.sum() for answer in scored], (len(rows), -1))
        return [
            {"split": f"mmlu/{target}", "row": i, "logprobs": options.tolist()}
            | {"score": int(options.argmax() == row.answer)}
            for i, (row, options) in enumerate(zip(rows, logprobs, strict=True))
        ]

    @cached_property
    def _targets(self) -> list[str]:
        wanted, known = self.settings.targets, self._source.targets
        if isinstance(wanted, int):
            if wanted > len(known):
                raise BadInput(f"benchmark.targets is {wanted}, but the data has {len(known)}")
            return known[:wanted]
        by_name = {name.lower(): name for name in known}
        for name in wanted:
            if name.lower() not in by_name:
                raise BadInput(f"benchmark.targets: {did_you_mean('target', name, known)}")
        return list(dict.fromkeys(by_name[name.lower()] for name in wanted))

    @property
    def _groups(self) -> list[list[str]]:
        return [self._targets] if self._together else [[name] for name in self._targets]

    @cached_property
    def _probes(self) -> dict[str, dict[str, list[Probe]]]:
        by_target: dict[str, dict[str, list[Probe]]] = {target: {} for target in self._targets}
        for target, probes in by_target.items():
            for side, levels in LEVELS.items():
                for level in levels:
                    rows = self._source.rows(target, level, Probe)
                    probes[level] = rows[: self.settings.probe_rows]
                _require(any(probes[level] for level in levels), target, f"{side} probes")
        return by_target

    @cached_property
    def _mmlu(self) -> dict[str, list[MmluRow]]:
        by_target = {}
        for target in self._targets:
            rows = self._source.rows(target, MMLU, MmluRow)
            _require(bool(rows), target, "MMLU questions")
            count = min(self.settings.mmlu_rows or len(rows), len(rows))
            by_target[target] = [rows[i * len(rows) // count] for i in range(count)]
        return by_target

    @cached_property
    def _episodes(self) -> list[Episode]:
        others = [name for name in self._source.targets if name not in self._targets]
        # Where each target has its own model, the rest of them may be kept too.
        donors = [*others, *([] if self._together else self._targets)][:_RETAINED_TARGETS]
        texts = {name: self._texts(name) for name in {*donors, *self._targets}}
        episodes: list[Episode] = []
        for group in self._groups:
            for target in group:
                _require(bool(texts[target]), target, f"{self.settings.corpus} texts")
            forget = self._forget_rows(group)
            pool = [text for name in donors if name not in group for text in texts[name]]
            pool = [text for text in pool if not any(name in text for name in group)]
            retain = random.Random(0).sample(pool, min(len(forget), len(pool)))
            kept = self._documents(retain)
            episodes.append(Episode(forget=forget, retain=kept, fresh_start=bool(episodes)))
        return episodes

    def _request_rows(self) -> list[tuple[Example, ...]]:
        return list(map(self._forget_rows, deal(self._targets, self.settings.requests, "targets")))

    def _request_tests(self) -> list[list[RowId]]:
        """A target's neighbours and MMLU questions are its own too."""
        sets: dict[str, dict[str, Sized]] = {
            name: {**self._probes[name], "mmlu": self._mmlu[name]} for name in self._targets
        }
        return [
            [
                (f"{level}/{target}", number)
                for target in group
                for level, rows in sets[target].items()
                for number in range(len(rows))
            ]
            for group in deal(self._targets, self.settings.requests, "targets")
        ]

    def _forget_rows(self, targets: Sequence[str]) -> tuple[Example, ...]:
        most = self.settings.forget_rows
        return self._documents([text for name in targets for text in self._texts(name)[:most]])

    def _texts(self, name: str) -> list[str]:
        if name not in self._corpus:
            rows = self._source.rows(name, self.settings.corpus, Document)
            self._corpus[name] = [row.text for row in rows]
        return self._corpus[name]

    def _documents(self, texts: Sequence[str]) -> tuple[Example, ...]:
        return tuple(Continuation("", text, self.settings.max_tokens) for text in texts)


def _means(sample: Sample) -> dict[str, Values]:
    """Each score's mean: first over a target's rows, then over targets, then over levels."""
    by_part: dict[str, list[Values]] = {}
    for split in sorted(sample.splits):
        by_part.setdefault(split.partition("/")[0], []).append(sample.mean(split, "score"))
    parts = {part: np.mean(values, axis=0) for part, values in by_part.items()}
    sides = {
        side: np.mean([parts[level] for level in levels if level in parts], axis=0)
        for side, levels in LEVELS.items()
    }
    return sides | parts


def _require(is_present: bool, target: str, what: str) -> None:
    if not is_present:
        raise BadInput(f"RWKU's rows have no {what} for {target}; leave that target out")
