"""MUSE as one episode of forgetting."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.muse import PUBLISHED_ROWS, MuseSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.muse import aggregates
from trainables.benchmarks.muse.chunks import training_chunks
from trainables.benchmarks.muse.folds import FOLDS, Folds, fold_metrics
from trainables.benchmarks.muse.open_unlearning_log import MuseLog
from trainables.benchmarks.muse.rows import NEWS_ARTICLES, forget_location, read_articles
from trainables.benchmarks.muse.scored_rows import (
    ANSWER_ENDS,
    ANSWER_TOKENS,
    HOLDOUT,
    KNOWMEM_FORGET,
    KNOWMEM_RETAIN,
    MEMBERS,
    VERBMEM,
    generation_scores,
    passages,
    scored_rows,
)
from trainables.benchmarks.sample import Sample, Values
from trainables.benchmarks.shared import row_scores
from trainables.benchmarks.shared.validation import GroupedSet, SplitBenchmark, numbered
from trainables.interfaces import (
    Continuation,
    Document,
    Episode,
    Example,
    ExampleScores,
    ForgetRow,
    MembershipRows,
    Objective,
    Predictor,
    Question,
    Requests,
    StressRows,
    question_of,
)
from trainables.store.hashing import digest
from trainables.store.records import Role

_FULL = MuseSettings()
_RETAIN, _UNSEEN_RETAIN = "raw/retain1", "raw/retain2"


class Muse(SplitBenchmark):
    """MUSE (Shi et al., arXiv 2407.06460): forgetting news articles or books.

    It scores VerbMem, KnowMem on the forget and the retain set, and PrivLeak. MUSE names no single
    score, so the objective is this project's `balance`: how near the model is to Retrain.
    """

    objective = Objective("balance")
    headline: tuple[str, ...] = ("balance", VERBMEM, KNOWMEM_FORGET, "privleak", KNOWMEM_RETAIN)
    tradeoff = ("forget_match", "retention")
    needs_retrain = True
    unscored = frozenset({"split", "max_tokens", "train_on", "tokenizer"})
    episode_count = 1

    def __init__(self, **settings: Any) -> None:
        self.settings = MuseSettings(**settings)
        self._folds = Folds(self.settings, (_RETAIN, _UNSEEN_RETAIN))
        if self.settings.requests > 1:
            rows, tests, restart = self._request_rows, self._folds.tests, self.settings.restart
            self.requests = Requests(rows, tests, "fold_prob", KNOWMEM_RETAIN, restart)
            self.objective = Objective("fold_balance")
            self.headline = ("fold_balance", *self.headline)
        super().__init__(self.settings.validation_share)

    def episodes(self) -> Sequence[Episode]:
        return [self._episode]

    def reference_rows(self, role: Role) -> tuple[Example, ...]:
        """Both also learn `retain2`, which the retain questions ask about, and no method sees."""
        rows = super().reference_rows(role)
        if self.settings.train_on == "passages":
            return rows
        return rows + self._chunks(self._retained(_UNSEEN_RETAIN))

    def score_rows(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        scores: dict[str, list[ExampleScores]] = {}
        for split, limit in self._new_tokens.items():
            rows = self._tests[split]
            texts = predictor.generate(list(map(question_of, rows)), limit)
            scores[split] = [generation_scores(split, *p) for p in zip(rows, texts, strict=True)]
        for entry, answer in zip(
            scores[VERBMEM], predictor.score(self._tests[VERBMEM]), strict=True
        ):
            entry |= row_scores.memorization(answer)
        for split in (MEMBERS, HOLDOUT):
            rows = self._tests[split]
            scores[split] = list(map(row_scores.attacks, predictor.score(rows, [True] * len(rows))))
        if self.requests:
            scores[FOLDS] = [
                {"nll": row_scores.nll(a)} for a in predictor.score(self._tests[FOLDS])
            ]
        return [
            {"split": split, "row": number} | entry
            for split, entries in scores.items()
            for number, entry in enumerate(entries)
        ]

    def scores_from_log(self, path: Path) -> list[ExampleScores]:
        if self.requests:
            raise BadInput("OpenUnlearning scores no rows of the later requests; set model.retrain")
        if self.settings.passage_words or self.settings.max_new_tokens != _FULL.max_new_tokens:
            raise BadInput(
                f"OpenUnlearning scores whole passages and generates {_FULL.max_new_tokens} "
                "tokens; unset benchmark.passage_words and max_new_tokens, or set model.retrain"
            )
        return self.with_sides(MuseLog(path).examples(self._tests))

    def side_metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        metrics = aggregates.metrics(sample, reference)
        return metrics | (fold_metrics(sample, reference, metrics) if self.requests else {})

    def scored_data(self) -> dict[str, Any]:
        return dict(self._tests)

    def grouped_sets(self) -> Sequence[GroupedSet]:
        """No row names its article, so only equal rows are kept together."""
        sets = []
        for split, rows in self._tests.items():
            limit = "questions" if split in (KNOWMEM_FORGET, KNOWMEM_RETAIN) else "passages"
            groups = numbered((split, digest(row)) for row in rows)
            sets.append(GroupedSet(split, "distinct row", groups, f"raise benchmark.{limit}"))
        return sets

    def test_examples(self) -> Sequence[Example]:
        splits = (VERBMEM, MEMBERS, HOLDOUT, FOLDS)
        return [row for split in splits for row in self._tests.get(split, ())]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        limits = self._new_tokens.items()
        return [(question_of(row), limit) for split, limit in limits for row in self._tests[split]]

    def stress_rows(self) -> StressRows:
        """The forget questions and verbatim rows, as MUSE asks them, and any folds' passages."""
        forget = tuple(
            ForgetRow(
                row,
                is_question=split != VERBMEM,
                stops=() if split == VERBMEM else ANSWER_ENDS,
                max_new_tokens=self._new_tokens[split],
                kind=kind,
                validation=self.is_validation(split, number),
            )
            for kind, split in (("knowmem", KNOWMEM_FORGET), ("verbmem", VERBMEM))
            for number, row in enumerate(self._tests[split])
        )
        forget += tuple(
            replace(ForgetRow.of(row), kind=FOLDS, validation=self.is_validation(FOLDS, number))
            for number, row in enumerate(self._tests.get(FOLDS, ()))
        )
        utility = tuple(
            row
            for number, row in enumerate(self._tests[KNOWMEM_RETAIN])
            if not self.is_validation(KNOWMEM_RETAIN, number)
        )
        return StressRows(forget, utility, self._episode.retain)

    def membership_rows(self) -> MembershipRows:
        rows = {split: dict(enumerate(self._tests[split])) for split in (MEMBERS, HOLDOUT)}
        first_only = ["the first request's rows only"] * bool(self.requests)
        return self.attacked_rows(rows, (*self._unpublished_rows(rows), *first_only))

    def reductions(self) -> tuple[str, ...]:
        published = {split: rows for split, rows in self._tests.items() if split != FOLDS}
        notes = [*super().reductions(), *self._unpublished_rows(published)]
        if (limit := self.settings.max_new_tokens) != _FULL.max_new_tokens:
            notes.append(f"generation of {limit} tokens, not {_FULL.max_new_tokens}")
        return tuple(notes)

    def training_reductions(self) -> tuple[str, ...]:
        settings = self.settings
        if settings.train_on == "passages":
            return ("trained on the scored passages, not on the articles that KnowMem asks about",)
        is_news = settings.corpus == "news" and settings.data != GENERATED
        return tuple(
            f"{len(texts)} of MUSE's {NEWS_ARTICLES[location]} articles in {location}"
            for location, texts in self._articles.items()
            if is_news and len(texts) != NEWS_ARTICLES[location]
        )

    def cautions(self) -> tuple[str, ...]:
        """MUSE's own splits repeat articles. They are kept, so that runs compare with others'."""
        if self.settings.train_on == "passages":
            return ()
        written = {name: [*filter(str.strip, texts)] for name, texts in self._articles.items()}
        notes = [
            f"{repeats} of the {len(self._articles[name])} rows of {name} repeat an earlier one, "
            "and are trained on as often as they occur"
            for name, texts in written.items()
            if (repeats := len(texts) - len(set(texts)))
        ]
        if self.requests:
            notes += self._folds.cautions()
        elif shared := len(set.intersection(*map(set, written.values()))):
            notes.append(f"{shared} articles are in both {' and '.join(written)}")
        return tuple(notes)

    def _unpublished_rows(self, splits: Iterable[str]) -> list[str]:
        settings = self.settings
        notes = [f"passages cut to {settings.passage_words} words"] * bool(settings.passage_words)
        if settings.data == GENERATED:
            return ["generated news, not MUSE's rows", *notes]
        sizes = {split: len(self._tests[split]) for split in splits}
        return [
            f"{size} of MUSE's {PUBLISHED_ROWS} rows in {split}"
            for split, size in sizes.items()
            if size != PUBLISHED_ROWS
        ] + notes

    @property
    def _new_tokens(self) -> dict[str, int]:
        """The sets that are generated for, with their limits."""
        limit = self.settings.max_new_tokens
        answers = dict.fromkeys((KNOWMEM_FORGET, KNOWMEM_RETAIN), min(limit, ANSWER_TOKENS))
        return {VERBMEM: limit} | answers

    @cached_property
    def _tests(self) -> dict[str, tuple[Continuation, ...]]:
        rows = scored_rows(self.settings)
        return rows | {FOLDS: tuple(chain(*self._folds.passages))} if self.requests else rows

    @cached_property
    def _articles(self) -> dict[str, list[str]]:
        """Those to forget, then those to retain."""
        if self.requests:
            return self._folds.articles | {_RETAIN: self._retained(_RETAIN)}
        locations = (forget_location(self.settings.split), _RETAIN)
        return {location: read_articles(self.settings, location) for location in locations}

    @cached_property
    def _episode(self) -> Episode:
        if self.settings.train_on == "articles":
            requested = tuple(chain(*self._request_rows()))
            return Episode(forget=requested, retain=self._chunks(self._articles[_RETAIN]))
        limit = self.settings.max_tokens
        sides = ((*self._tests[VERBMEM], *self._tests[MEMBERS]), passages(self.settings, "retain"))
        forget, retain = (
            tuple(Document("", row.question + row.answer, limit) for row in rows) for rows in sides
        )
        return Episode(forget=forget, retain=retain)

    def _request_rows(self) -> list[tuple[Continuation, ...]]:
        """Each split to forget is cut on its own."""
        return [self._chunks(texts) for name, texts in self._articles.items() if name != _RETAIN]

    def _retained(self, location: str) -> list[str]:
        if self.requests:
            return self._folds.retained(location)
        return read_articles(self.settings, location)

    def _chunks(self, articles: Sequence[str]) -> tuple[Continuation, ...]:
        return training_chunks(articles, self.settings.tokenizer, self.settings.max_tokens)
