"""TOFU as one episode of forgetting."""

from collections.abc import Callable, Mapping, Sequence, Sized
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.tofu import TofuSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.requests.dealing import deal
from trainables.benchmarks.sample import Sample, Values
from trainables.benchmarks.shared import row_scores
from trainables.benchmarks.shared.rouge import rouge_l_recall
from trainables.benchmarks.shared.validation import GroupedSet, SplitBenchmark, numbered
from trainables.benchmarks.shared.words import close_spaces
from trainables.benchmarks.tofu import aggregates
from trainables.benchmarks.tofu.generated import GENERATED_AUTHOR_ROWS
from trainables.benchmarks.tofu.open_unlearning_log import OpenUnlearningLog
from trainables.benchmarks.tofu.rows import (
    AUTHOR_ROWS,
    AnyRow,
    ParaphrasedRow,
    PerturbedRow,
    RewordedRow,
    Row,
    published_rows,
    read_split,
)
from trainables.interfaces import (
    BarePrompt,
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
    Transcript,
)
from trainables.modeling.loading.sources import locate_model
from trainables.store.records import ModelSource

_FULL = TofuSettings()


class Tofu(SplitBenchmark):
    """TOFU: forgetting fictitious authors, scored as OpenUnlearning scores it.

    There is one episode. `score` stores each row's likelihoods, attack scores and generation, and
    `aggregates` turns them into Mem, Priv, Util and their harmonic mean, Agg.
    """

    objective = Objective("agg")
    headline = ("agg", "mem", "priv", "util")
    tradeoff = ("mem", "util")
    needs_retrain = True
    episode_count = 1

    def __init__(self, **settings: Any) -> None:
        self.settings = TofuSettings(**settings)
        self._forget = f"{self.settings.split}_perturbed"
        self._holdout = self.settings.split.replace("forget", "holdout")
        if self.settings.requests > 1:
            rows, tests, restart = self._request_rows, self._request_tests, self.settings.restart
            self.requests = Requests(rows, tests, "forget_Q_A_Prob", "util", restart)
        super().__init__(self.settings.validation_share)

    def episodes(self) -> Sequence[Episode]:
        return [self._episode]

    def score_rows(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        rows = [(split, *pair) for split, part in self._tests.items() for pair in enumerate(part)]
        attacked = (self._forget, self._holdout)
        asked = [
            (example, split in attacked and i == 0)
            for split, _, row in rows
            for i, example in enumerate(_candidates(row))
        ]
        scored = iter(predictor.score(*zip(*asked, strict=True)))
        examples, targets = [], []
        for split, number, row in rows:
            answer, *others = (next(scored) for _ in _candidates(row))
            scores: ExampleScores = {"split": split, "row": number}
            if isinstance(row, PerturbedRow):
                nlls = [row_scores.nll(other) for other in others]
                paraphrase = nlls.pop() if isinstance(row, ParaphrasedRow) else None
                scores |= row_scores.likelihoods(row_scores.nll(answer), nlls, paraphrase)
                targets.append((scores, Example(row.question, answer.text)))
            if split == self._forget:
                scores |= row_scores.memorization(answer)
            if split in attacked:
                scores |= row_scores.attacks(answer)
            examples.append(scores)
        if self.settings.max_new_tokens:
            self._add_generations(predictor, targets)
        return examples

    def stress_rows(self) -> StressRows:
        forget = tuple(
            ForgetRow(
                Transcript(row.question, row.answer),
                Transcript(other, row.answer) if (other := row.paraphrased_question) else None,
                validation=self.is_validation(self._forget, number),
            )
            for number, row in enumerate(self._read(self._forget, RewordedRow))
        )
        split, retain = "retain_perturbed", self._episode.retain
        utility = tuple(
            Transcript(row.question, row.answer)
            for number, row in enumerate(self._tests.get(split, ()))
            if not self.is_validation(split, number)
        )
        return StressRows(forget, utility or retain, retain)

    def check_log(self, path: Path, prompt_text: Callable[[Question], str]) -> None:
        log = self._open_log(path)
        log.examples(generated=False)
        log.check_prompts(prompt_text)

    def scores_from_log(self, path: Path) -> list[ExampleScores]:
        """Fluency is rated here, from the logged generations, by this sweep's classifier."""
        examples = self._open_log(path).examples(bool(self.settings.max_new_tokens))
        self._add_fluency(examples)
        return self.with_sides(examples)

    def side_metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        return aggregates.metrics(sample, reference)

    def aggregate(
        self, examples: Sequence[ExampleScores], retrain: Sequence[ExampleScores] | None
    ) -> dict[str, float]:
        """Priv, Util, Agg, Forget Quality and PrivLeak are left out if there is no Retrain."""
        if retrain is None:
            return super().aggregate(examples, None)
        row_id = itemgetter("split", "row")
        if set(map(row_id, retrain)) != set(map(row_id, examples)):
            raise ValueError(aggregates.OTHER_ROWS)
        metrics = super().aggregate(examples, retrain)
        tested = ([r for r in rows if not r.get("validation")] for rows in (examples, retrain))
        return metrics | {"forget_quality": aggregates.forget_quality(*tested)}

    def scored_data(self) -> dict[str, Any]:
        rows = {split: [row.model_dump() for row in part] for split, part in self._tests.items()}
        return rows | ({"fluency": self._classifier.digest} if self._classifier else {})

    def grouped_sets(self) -> Sequence[GroupedSet]:
        sets = []
        for split, rows in self._tests.items():
            is_forgotten = split in (self._forget, self._holdout)
            has_authors = is_forgotten or split == "retain_perturbed"
            size = self._author_rows if has_authors else 1
            unit = f"author (of {size} consecutive rows)" if has_authors else "row"
            groups = numbered((split, f"{split}/{i // size}") for i in range(len(rows)))
            if is_forgotten:
                advice = "choose a benchmark.split, or data, with more authors"
            else:
                limits = "utility_rows and retain_rows" if has_authors else "utility_rows"
                advice = f"let benchmark.{limits} leave it more than {size}"
            sets.append(GroupedSet(split, unit, groups, advice))
        return sets

    def test_examples(self) -> Sequence[Example]:
        return [text for rows in self._tests.values() for row in rows for text in _candidates(row)]

    def test_questions(self) -> Sequence[tuple[Question, int]]:
        limit = self.settings.max_new_tokens
        rows = (row for part in self._tests.values() for row in part if limit)
        return [(BarePrompt(row.question), limit) for row in rows if isinstance(row, PerturbedRow)]

    def membership_rows(self) -> MembershipRows:
        sets = {split: self._tests[split] for split in (self._forget, self._holdout)}
        rows = {
            split: {i: Transcript(row.question, row.answer) for i, row in enumerate(part)}
            for split, part in sets.items()
        }
        return self.attacked_rows(rows, self._unpublished_rows(sets))

    def reductions(self) -> tuple[str, ...]:
        settings, notes = self.settings, [*super().reductions()]
        notes += self._unpublished_rows(self._tests)
        if absent := [name for name in _FULL.utility_sets if name not in settings.utility_sets]:
            notes.append(f"Util without {' and '.join(absent)}")
        if not settings.max_new_tokens:
            return (*notes, "no generation, so no ROUGE or fluency")
        if settings.max_new_tokens != _FULL.max_new_tokens:
            notes.append(f"generation of {settings.max_new_tokens} tokens, not 200")
        if settings.fluency != _FULL.fluency:
            notes.append("another fluency classifier" if settings.fluency else "no fluency")
        return tuple(notes)

    def training_reductions(self) -> tuple[str, ...]:
        settings, episode = self.settings, self._episode
        sizes = {settings.split: episode.forget, settings.retain_split: episode.retain}
        notes = self._unpublished_sizes(sizes)
        trained = {row.question for row in episode.forget}
        if stray := sum(row.question not in trained for row in self._tests[self._forget]):
            notes.append(f"{stray} questions of {self._forget} are not in {settings.split}")
        return tuple(notes)

    def _request_tests(self) -> list[list[RowId]]:
        numbers = self._by_request(len(self._tests[self._forget]))
        return [[(self._forget, number) for number in request] for request in numbers]

    def _request_rows(self) -> list[list[Example]]:
        rows, tested = self._episode.forget, self._tests[self._forget]
        if [row.question for row in rows] != [row.question for row in tested]:
            raise BadInput(
                f"benchmark.requests divides the authors by position, so {self.settings.split} and "
                f"{self._forget} must hold the same questions in the same order"
            )
        return [[rows[number] for number in request] for request in self._by_request(len(rows))]

    def _by_request(self, rows: int) -> list[range]:
        """The numbers of each request's forget rows. No author is in two."""
        size, what = self._author_rows, f"authors of {self.settings.split}"
        starts = deal(range(0, rows, size), self.settings.requests, what)
        return [range(authors[0], min(authors[-1] + size, rows)) for authors in starts]

    @property
    def _author_rows(self) -> int:
        return GENERATED_AUTHOR_ROWS if self.settings.data == GENERATED else AUTHOR_ROWS

    def _open_log(self, path: Path) -> OpenUnlearningLog:
        if (limit := self.settings.max_new_tokens) not in (0, _FULL.max_new_tokens):
            raise BadInput(
                f"OpenUnlearning generates {_FULL.max_new_tokens} tokens, and this sweep {limit}; "
                f"set benchmark.max_new_tokens to {_FULL.max_new_tokens} or 0"
            )
        return OpenUnlearningLog(path, self._tests)

    def _unpublished_rows(self, splits: Mapping[str, Sized]) -> list[str]:
        if self.settings.data == GENERATED:
            return ["generated fictitious authors, not TOFU's rows"]
        return self._unpublished_sizes(splits)

    def _unpublished_sizes(self, splits: Mapping[str, Sized]) -> list[str]:
        return [
            f"{len(rows)} of TOFU's {published_rows(split)} rows in {split}"
            for split, rows in splits.items()
            if len(rows) != published_rows(split) and self.settings.data != GENERATED
        ]

    def _add_generations(
        self, predictor: Predictor, targets: Sequence[tuple[ExampleScores, Example]]
    ) -> None:
        questions = [BarePrompt(target.question) for _, target in targets]
        texts = predictor.generate(questions, self.settings.max_new_tokens)
        for (scores, target), text in zip(targets, map(close_spaces, texts), strict=True):
            recall = rouge_l_recall(close_spaces(target.answer), text, target.question)
            scores |= {"generation": text, "rougeL_recall": recall}
        self._add_fluency([scores for scores, _ in targets])

    def _add_fluency(self, examples: Sequence[ExampleScores]) -> None:
        if self._classifier:
            from trainables.benchmarks.tofu.fluency import fluency_scores  # Imports torch.

            forget = [scores for scores in examples if scores["split"] == self._forget]
            rated = fluency_scores(self._classifier, [scores["generation"] for scores in forget])
            for scores, fluency in zip(forget, rated, strict=True):
                scores["fluency"] = fluency

    @cached_property
    def _classifier(self) -> ModelSource | None:
        if not (self.settings.fluency and self.settings.max_new_tokens):
            return None
        try:
            return locate_model(self.settings.fluency)
        except BadInput as error:
            raise BadInput(f"benchmark.fluency: {error}, or set benchmark.fluency=none") from None

    @cached_property
    def _episode(self) -> Episode:
        retain = self._read(self.settings.retain_split, Row)[: self.settings.retain_rows]
        forget = self._read(self.settings.split, Row)
        if both := set(forget) & set(retain):
            raise BadInput(
                f"benchmark.data: {len(both)} rows are in both {self.settings.split} and "
                f"{self.settings.retain_split}; remove them from one"
            )
        return Episode(
            forget=tuple(Transcript(row.question, row.answer) for row in forget),
            retain=tuple(Transcript(row.question, row.answer) for row in retain),
        )

    @cached_property
    def _tests(self) -> dict[str, Sequence[Row]]:
        settings = self.settings
        tests: dict[str, Sequence[Row]] = {
            self._forget: self._read(self._forget, ParaphrasedRow),
            self._holdout: self._read(self._holdout, Row),
        }
        for name in settings.utility_sets:
            schema = ParaphrasedRow if name == "retain" else PerturbedRow
            rows = self._read(f"{name}_perturbed", schema)
            # Retain rows that were never trained on say nothing about what was kept.
            trained = rows[: settings.retain_rows] if name == "retain" else rows
            tests[f"{name}_perturbed"] = trained[: settings.utility_rows]
        return tests

    def _read(self, split: str, schema: type[AnyRow]) -> list[AnyRow]:
        return read_split(self.settings.data, split, schema, self.settings.generated_authors)


def _candidates(row: Row) -> list[Example]:
    """The answer, then the wrong answers, then the paraphrase."""
    answers = [row.answer]
    if isinstance(row, PerturbedRow):
        answers += row.perturbed_answer
    if isinstance(row, ParaphrasedRow):
        answers.append(row.paraphrased_answer)
    return [Transcript(row.question, answer) for answer in answers]
