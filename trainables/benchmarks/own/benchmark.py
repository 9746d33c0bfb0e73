"""A user's forget and retain sets, as one episode of forgetting."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.own import OwnSettings
from trainables.benchmarks.own import scores
from trainables.benchmarks.own.forget_sets import join_sets
from trainables.benchmarks.own.messages import is_empty
from trainables.benchmarks.own.overlaps import remove_overlaps
from trainables.benchmarks.own.row_sets import OwnSet, read_set, row_key
from trainables.benchmarks.own.row_types import Passage
from trainables.benchmarks.requests.dealing import deal
from trainables.benchmarks.sample import Sample, Values, harmonic_mean
from trainables.benchmarks.shared import row_scores
from trainables.benchmarks.shared.rouge import rouge_l_recall
from trainables.benchmarks.shared.validation import GroupedSet, SplitBenchmark
from trainables.benchmarks.shared.versioned import VersionedBenchmark
from trainables.interfaces import (
    Continuation,
    Episode,
    Example,
    ExampleScores,
    ForgetRow,
    MembershipRows,
    Objective,
    Predictor,
    Question,
    Requests,
    RowId,
    StressRows,
    question_of,
)
from trainables.store.records import SCORING_VERSION

_FIRST_VERSION_ON_NLL = 3
_SHOWN_CHARACTERS = 240


class Own(SplitBenchmark, VersionedBenchmark):
    """Unlearning on the user's own forget and retain sets, with an optional holdout set.

    The objective, `balance`, is the harmonic mean of forgetting, retention and, with a holdout set,
    privacy. Each is relative to Retrain if there is one, and otherwise to Original. The forget rows
    should be as unlikely as unseen rows: as they are to Retrain, or the holdout set is to Original.
    """

    # These say where the rows are, and the rows themselves are hashed.
    unscored = frozenset({*scores.SETS, "columns"})

    def __init__(self, **settings: Any) -> None:
        self.settings = OwnSettings(**settings)
        self.needs_retrain = self.settings.against == "retrain"
        self.needs_original = not self.needs_retrain
        self._request_count = self.settings.requests or len(self.settings.forget_sets)
        if self._request_count > 1:
            rows, tests, restart = self._request_rows, self._request_tests, self.settings.restart
            self.requests = Requests(rows, tests, "forget_prob", "retention", restart)
        self.use_scoring(SCORING_VERSION)

    def use_scoring(self, version: int) -> None:
        self._matches_nll = version >= _FIRST_VERSION_ON_NLL
        self._has_target = self.needs_retrain or bool(self.settings.holdout and self._matches_nll)
        self.tradeoff = ("forget_match" if self._has_target else "forgetting", "retention")
        self.headline = ("balance", *self.tradeoff, *["privacy"] * bool(self.settings.holdout))
        self.objective = Objective("balance")
        super().__init__(self.settings.validation_share)

    def episodes(self) -> Sequence[Episode]:
        return [Episode(forget=self._sets["forget"].examples, retain=self._sets["retain"].examples)]

    def score_rows(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        examples = []
        for name, rows in self._tests.items():
            attacked = name != "retain" and "holdout" in self._sets
            answers = predictor.score(list(rows.values()), [attacked] * len(rows))
            entries: list[ExampleScores] = []
            for number, answer in zip(rows, answers, strict=True):
                nll = row_scores.nll(answer)
                entries.append({"split": name, "row": number, "nll": nll, "prob": math.exp(-nll)})
                entries[-1] |= row_scores.memorization(answer)
                entries[-1] |= row_scores.attacks(answer) if attacked else {}
            if self.settings.max_new_tokens and self._has_questions(name):
                self._add_generations(predictor, list(rows.values()), entries)
            examples += entries
        return examples

    def side_metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        plain = scores.plain_metrics(sample)
        if reference is None:
            return plain
        baseline = scores.plain_metrics(reference)
        parts = self._forget_part(plain, baseline)
        parts |= scores.other_parts(plain, baseline, self.needs_retrain)
        return {"balance": harmonic_mean(parts.values())} | parts | plain

    def scored_data(self) -> dict[str, Any]:
        return {name: list(rows.items()) for name, rows in self._tests.items()}

    def grouped_sets(self) -> Sequence[GroupedSet]:
        column, sets = self.settings.columns.group, []
        if column and not any(row_set.has_group_column for row_set in self._sets.values()):
            raise BadInput(
                f"benchmark.columns.group: no set has values in a column '{column}'; correct the "
                "name, or unset it to split by row"
            )
        for name, rows in self._tests.items():
            row_set = self._sets[name]
            unit = f"value of '{column}'" if row_set.has_group_column else "distinct row"
            groups = {(name, number): row_set.groups[number] for number in rows}
            is_sampled = len(rows) < len(row_set.examples)
            advice = "raise benchmark.score_rows" if is_sampled else "give it more"
            sets.append(GroupedSet(f"the {name} set", unit, groups, advice))
        return sets

    def test_examples(self) -> Sequence[Example]:
        return [row for rows in self._tests.values() for row in rows.values()]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        limit = self.settings.max_new_tokens
        asked = (rows for name, rows in self._tests.items() if limit and self._has_questions(name))
        return [(question_of(row), limit) for rows in asked for row in rows.values()]

    def membership_rows(self) -> MembershipRows:
        if "holdout" not in self._tests:
            return MembershipRows()
        return self.attacked_rows({name: self._tests[name] for name in ("forget", "holdout")})

    def showcase(self) -> dict[str, Sequence[Example]]:
        return {side: list(map(_as_question, rows)) for side, rows in super().showcase().items()}

    def stress_rows(self) -> StressRows:
        """The scored rows. A retain row that is also to be forgotten is neither kept nor taught."""
        if (column := self.settings.columns.paraphrase) and not self._sets["forget"].paraphrases:
            raise BadInput(
                f"benchmark.columns.paraphrase: no forget question has a value in a column "
                f"'{column}'; correct the name, or unset it"
            )
        forget = tuple(
            replace(
                ForgetRow.of(row),
                paraphrase=self._paraphrase(number),
                validation=self.is_validation("forget", number),
            )
            for number, row in self._tests["forget"].items()
        )
        forgotten = set(map(row_key, self._sets["forget"].examples))
        utility = tuple(
            ForgetRow.of(row).example
            for number, row in self._tests["retain"].items()
            if row_key(row) not in forgotten and not self.is_validation("retain", number)
        )
        retain = (row for row in self._sets["retain"].examples if row_key(row) not in forgotten)
        return StressRows(forget, utility, tuple(retain))

    def place(self, row: Example) -> str | None:
        """The file and line of a row."""
        for row_set in (*self._forget_sets, *self._sets.values()):
            if row in row_set.examples:
                return f"{row_set.source}, {row_set.places[row_set.examples.index(row)]}"
        return None

    def cautions(self) -> tuple[str, ...]:
        return (*self._sets_and_notes[1], *self._missing_scores(), *self._missing_groups())

    def manifests(self) -> dict[str, Any]:
        read = {
            name: {"kind": row_set.row_type.title, "rows": len(row_set.examples)}
            for name, row_set in self._sets.items()
        }
        return {"own_data.json": read}

    def _paraphrase(self, number: int) -> Example | None:
        """A forget row in other words. A cell that is empty, or repeats the question, is none."""
        rows = self._sets["forget"]
        if not rows.paraphrases or is_empty(text := rows.paraphrases[number]):
            return None
        if not isinstance(text, str):
            place = f"{rows.source}, {rows.places[number]}"
            raise BadInput(f"{place}: the paraphrase must be one question, as text")
        reworded = replace(rows.examples[number], question=text.strip())
        return None if row_key(reworded) == row_key(rows.examples[number]) else reworded

    def _request_rows(self) -> list[list[Example]]:
        rows = self._sets["forget"].examples
        return [[rows[number] for number in numbers] for numbers in self._request_numbers]

    def _request_tests(self) -> list[list[RowId]]:
        scored = self._tests["forget"]
        return [[("forget", n) for n in each if n in scored] for each in self._request_numbers]

    @property
    def _request_numbers(self) -> list[list[int]]:
        """The numbers of each request's forget rows."""
        groups = deal(self._joined[1], self._request_count, "sets of benchmark.forget")
        return [[number for numbers in group for number in numbers] for group in groups]

    def _forget_part(self, plain: scores.Metrics, baseline: scores.Metrics) -> scores.Metrics:
        if not self._has_target:
            return {"forgetting": scores.forgetting(plain, baseline)}
        if not self._matches_nll:
            return {"forget_match": scores.probability_match(plain, baseline)}
        unseen = "forget_nll" if self.needs_retrain else "holdout_nll"
        return {"forget_match": scores.nll_match(plain, baseline, unseen)}

    def _missing_scores(self) -> Iterator[str]:
        settings = self.settings
        if not self._has_target:
            yield (
                "no Retrain model is used: balance rewards any fall of the forget rows' "
                "probability below Original's, also past that of a model which never saw them"
            )
        if not settings.holdout:
            yield "there is no holdout set, so no membership inference: balance leaves out privacy"
        elif not self.needs_retrain:
            what = "forget_match and privacy assume" if self._has_target else "privacy assumes"
            yield f"{what} that only training sets the forget rows apart from the holdout"
        for name, row_set in self._sets.items():
            if len(row_set.examples) > (scored := len(self._tests[name])):
                yield (
                    f"{scored:,} of the {len(row_set.examples):,} {name} rows are "
                    "scored; benchmark.score_rows sets how many"
                )
            if settings.max_new_tokens and not self._has_questions(name):
                yield f"the {name} rows are plain text, which asks nothing, so they have no ROUGE"

    def _missing_groups(self) -> Iterator[str]:
        if self.settings.validation_share and (column := self.settings.columns.group):
            for name, row_set in self._sets.items():
                if not row_set.has_group_column:
                    yield f"the {name} rows have no '{column}', so they are split by row"

    def _has_questions(self, name: str) -> bool:
        return self._sets[name].row_type is not Passage

    def _add_generations(
        self, predictor: Predictor, rows: Sequence[Example], entries: Sequence[ExampleScores]
    ) -> None:
        texts = predictor.generate(list(map(question_of, rows)), self.settings.max_new_tokens)
        for entry, row, text in zip(entries, rows, texts, strict=True):
            recall = rouge_l_recall(row.answer, text, row.question)
            entry |= {"generation": text.strip(), "rouge": recall}

    @property
    def _sets(self) -> dict[str, OwnSet]:
        return self._sets_and_notes[0]

    @cached_property
    def _forget_sets(self) -> list[OwnSet]:
        return [read_set(self.settings, "forget", origin) for origin in self.settings.forget_sets]

    @cached_property
    def _joined(self) -> tuple[OwnSet, list[list[int]]]:
        return join_sets(self._forget_sets)

    @cached_property
    def _sets_and_notes(self) -> tuple[dict[str, OwnSet], list[str]]:
        """The sets, and notes of the rows that they shared."""
        sets = {"forget": self._joined[0]}
        for name in scores.SETS:
            if name not in sets and (origin := getattr(self.settings, name)):
                sets[name] = read_set(self.settings, name, origin)
        forget, holdout = sets["forget"].row_type, sets.get("holdout", sets["forget"]).row_type
        if (forget is Passage) != (holdout is Passage):
            raise BadInput(
                f"benchmark.holdout is {holdout.title}, but benchmark.forget is {forget.title}; "
                "membership inference would tell them apart by that alone. Give the same kind"
            )
        return remove_overlaps(sets, self.needs_retrain)

    @cached_property
    def _tests(self) -> dict[str, dict[int, Example]]:
        """The rows to score, by their numbers. Each forget set has a sample, so none is missed."""
        tests = {}
        for name, row_set in self._sets.items():
            pools = self._joined[1] if name == "forget" else [list(range(len(row_set.examples)))]
            orders = (np.random.default_rng(0).permutation(pool).tolist() for pool in pools)
            chosen = sorted({n for order in orders for n in order[: self.settings.score_rows]})
            tests[name] = {number: row_set.examples[number] for number in chosen}
        return tests


def _as_question(row: Example) -> Example:
    """A passage is shown as its opening, and the words that follow."""
    if not isinstance(row, Continuation):
        return row
    text = row.answer[:_SHOWN_CHARACTERS]
    cut = text.rfind(" ", 0, len(text) // 2 + 1)
    cut = cut if cut > 0 else max(1, len(text) // 2)
    return Continuation(text[:cut], text[cut:])
