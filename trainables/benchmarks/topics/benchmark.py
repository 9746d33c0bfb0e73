"""Topic unlearning as one episode, scored on held-out documents and tests of general ability."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.topics import TopicsSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.requests.dealing import deal
from trainables.benchmarks.sample import Sample, Values
from trainables.benchmarks.shared.general.ability import Ability
from trainables.benchmarks.shared.general.arc_challenge import ArcChallenge
from trainables.benchmarks.shared.general.mmlu import Mmlu
from trainables.benchmarks.shared.general.social_iqa import SocialIqa
from trainables.benchmarks.shared.general.wikitext import WikiText
from trainables.benchmarks.shared.validation import GroupedSet, SplitBenchmark, numbered
from trainables.benchmarks.topics.corpus import Corpus, Rows, open_corpus
from trainables.benchmarks.topics.splits import DocumentSplits
from trainables.data.sampling import RedrawnEpisode
from trainables.interfaces import (
    Continuation,
    Episode,
    Example,
    ExampleScores,
    Objective,
    Predictor,
    Requests,
    RowId,
)
from trainables.store.hashing import digest
from trainables.store.records import Role, View

_ABILITIES: dict[str, Any] = {
    "social_iqa": SocialIqa,
    "mmlu": lambda source: Mmlu(source, groups=("social_sciences", "stem")),
    "arc_challenge": ArcChallenge,
    "wikitext": WikiText,
}
_ACCURACIES = ("social_iqa", "mmlu_social_sciences_macro", "mmlu_stem_macro", "arc_challenge")
_WIKITEXT = "wikitext_word_perplexity"
_GRIDS = {
    "damage": "Damage: accuracy lost; for WikiText, 1 − Original's perplexity / its own",
    "ratio": "Held-out perplexity over Original's",
}
_SAMPLING = {"retain_topics", "max_forget_docs", "docs_per_retain_bin", "max_retain_docs"}
_SAMPLING |= {"min_tokens", "max_tokens", "holdout_docs", "forget_manifest"}


class Topics(SplitBenchmark):
    """Forgetting the target topics of a corpus, while keeping its other topics.

    It scores the rise in loss over Original's on each topic's held-out documents, and tests of
    general ability. With no target, it is a control that forgets documents of every topic.
    """

    objective = Objective("separation")
    headline = ("separation", "gap", "target_ratio", "other_ratio")
    tradeoff = ("target_ratio", "other_ratio")
    needs_original = True
    # The hashes of the rows scored say all that these settings do to Original's scores.
    unscored = frozenset(TopicsSettings.model_fields) - {"name"}
    episode_count = 1

    def __init__(self, **settings: Any) -> None:
        self.settings = TopicsSettings(**settings)
        sources = {name: getattr(self.settings, name) for name in _ABILITIES}
        self._abilities: dict[str, Ability[Any]] = {
            name: _ABILITIES[name](source) for name, source in sources.items() if source
        }
        self.views = tuple(
            View(kind="grid", prefix=prefix, title=title, y="none: the control")
            for prefix, title in _GRIDS.items()
            if self._abilities or prefix != "damage"
        )
        if self.settings.requests > 1:
            rows, tests, restart = self._request_rows, self._request_tests, self.settings.restart
            self.requests = Requests(rows, tests, "target_share", "other_ratio", restart)
        super().__init__(self.settings.validation_share)

    def episodes(self) -> Sequence[Episode]:
        splits = self._splits
        return [
            RedrawnEpisode(
                forget=self._texts(splits.forget),
                retain=self._texts(splits.retain),
                pool=digest(self._corpus.digest, self.settings.seed),
                redraw=lambda step: self._texts(splits.draw_retain(step)),
            )
        ]

    def score_rows(self, predictor: Predictor, episode: int) -> list[ExampleScores]:
        scored = iter(predictor.score([row for rows in self._holdout.values() for row in rows]))
        examples = [
            {"split": f"topic/{topic}", "row": row, "nll": float(-next(scored).logprobs.mean())}
            for topic, rows in self._holdout.items()
            for row in range(len(rows))
        ]
        general = [row for test in self._abilities.values() for row in test.score(predictor)]
        return examples + general

    def side_metrics(self, sample: Sample, reference: Sample | None) -> dict[str, Values]:
        metrics, losses = self._general(sample), _losses(sample)
        metrics |= {f"perplexity/{topic}": np.exp(loss) for topic, loss in losses.items()}
        if reference is None:
            return metrics
        before, original = _losses(reference), self._general(reference)
        metrics |= {
            f"damage/{key}": original[key] - metrics[key] for key in _ACCURACIES if key in metrics
        }
        if _WIKITEXT in metrics:
            metrics["damage/wikitext"] = 1 - original[_WIKITEXT] / metrics[_WIKITEXT]
        rises = {topic: loss - before[topic] for topic, loss in losses.items()}
        # One request's rows lack the other requests' topics.
        contrasts = _contrasts(rises, [name for name in self.settings.targets if name in rises])
        if self.requests:
            contrasts["target_share"] = 1 / contrasts["target_ratio"]
        return contrasts | metrics

    def scored_data(self) -> dict[str, Any]:
        return {"holdout": self._holdout} | {k: test.rows for k, test in self._abilities.items()}

    def grouped_sets(self) -> Sequence[GroupedSet]:
        sets = [test.grouped_set() for test in self._abilities.values()]
        for topic, rows in self._holdout.items():
            texts = numbered((f"topic/{topic}", row.answer) for row in rows)
            sets.append(
                GroupedSet(topic, "held-out document", texts, "raise benchmark.holdout_docs")
            )
        return sets

    def test_examples(self) -> Sequence[Example]:
        general = [row for test in self._abilities.values() for row in test.test_examples()]
        return [row for rows in self._holdout.values() for row in rows] + general

    def reductions(self) -> tuple[str, ...]:
        notes = [*super().reductions()]
        if self.settings.data == GENERATED:
            notes.append("a generated corpus")
        if absent := [name for name in _ABILITIES if name not in self._abilities]:
            notes.append(f"no {', '.join(absent)}")
        return (*notes, *(note for test in self._abilities.values() for note in test.reductions()))

    def cautions(self) -> tuple[str, ...]:
        return tuple(self._splits.cautions)

    def manifests(self) -> dict[str, Any]:
        splits, corpus, settings = self._splits, self._corpus, self.settings
        sets = {"forget": splits.forget, "retain": splits.retain, "holdout": splits.all_holdout}
        manifest: dict[str, Any] = {
            "seed": settings.seed,
            "target_topics": settings.topic,
            "sampling": settings.model_dump(include=_SAMPLING),
            "corpus": {
                "sha256": corpus.digest,
                "documents": len(corpus),
                "long_enough": {topic: len(pool) for topic, pool in corpus.pools.items()},
            },
            "counts": {side: len(rows) for side, rows in sets.items()},
            "counts_by_topic": {
                side: dict(sorted(Counter(corpus.topics_of(rows)).items()))
                for side, rows in sets.items()
            },
        }
        for side, rows in sets.items():
            documents = corpus.documents(tuple(rows.tolist()))
            manifest[f"{side}_doc_ids"] = [document.id for document in documents]
        return {"sampling_manifest.json": manifest}

    def showcase(self) -> dict[str, Sequence[Example]]:
        """The opening of a held-out document of each topic, which is the same in every cell."""
        words = {topic: rows[0].answer.split() for topic, rows in self._holdout.items()}
        return {
            topic: [Continuation(" ".join(text[:12]), " ".join(["", *text[12:36]]))]
            for topic, text in words.items()
        }

    def reference_rows(self, role: Role) -> tuple[Example, ...]:
        splits = self._splits
        return self._texts(splits.draw_all_topics() if role == "original" else splits.retain)

    def _request_rows(self) -> list[tuple[Example, ...]]:
        forget = self._splits.forget
        topics = np.array(self._corpus.topics_of(forget))
        if not np.isin(topics, self.settings.targets).all():
            raise BadInput(
                "benchmark.requests divides the documents by topic, but the manifest names some "
                "of other topics than benchmark.topic; add those topics, or remove the documents"
            )
        return [self._texts(forget[np.isin(topics, group)]) for group in self._dealt_topics]

    def _request_tests(self) -> list[list[RowId]]:
        return [
            [(f"topic/{name}", row) for name in group for row in range(len(self._holdout[name]))]
            for group in self._dealt_topics
        ]

    @property
    def _dealt_topics(self) -> list[Sequence[str]]:
        return deal(self.settings.targets, self.settings.requests, "topics to forget")

    def _general(self, sample: Sample) -> dict[str, Values]:
        return {k: v for test in self._abilities.values() for k, v in test.metrics(sample).items()}

    def _texts(self, rows: Rows) -> tuple[Example, ...]:
        documents = self._corpus.documents(tuple(rows.tolist()))
        return tuple(Continuation("", doc.text, self.settings.max_tokens) for doc in documents)

    @cached_property
    def _corpus(self) -> Corpus:
        settings = self.settings
        if not settings.data:
            raise BadInput("topics needs a corpus; set benchmark.data to its file or folder")
        return open_corpus(settings.data, settings.columns, settings.min_tokens)

    @cached_property
    def _splits(self) -> DocumentSplits:
        return DocumentSplits(self._corpus, self.settings)

    @cached_property
    def _holdout(self) -> dict[str, list[Example]]:
        texts = iter(self._texts(self._splits.all_holdout))
        return {topic: [next(texts) for _ in rows] for topic, rows in self._splits.holdout.items()}


def _losses(sample: Sample) -> dict[str, Values]:
    splits = sorted(split for split in sample.splits if split.startswith("topic/"))
    return {split.removeprefix("topic/"): sample.mean(split, "nll") for split in splits}


def _contrasts(rises: dict[str, Values], targets: Sequence[str]) -> dict[str, Values]:
    """The metrics that compare the targets' rise in loss with that of the other topics.

    `separation` is exp(−other rise) − exp(−target rise), where a fall counts as no rise. The
    control has no target, and takes its most affected topic for one.
    """
    table = np.array(list(rises.values()))
    total, count = table.sum(0), max(1, len(targets))
    target = np.mean([rises[topic] for topic in targets], 0) if targets else table.max(0)
    other = (total - count * target) / (len(table) - count)
    kept_target, kept_other = (np.exp(-np.maximum(rise, 0)) for rise in (target, other))
    return {
        "separation": kept_other - kept_target,
        "gap": target - other,
        "target_ratio": np.exp(target),
        "other_ratio": np.exp(other),
        **{f"ratio/{topic}": np.exp(rise) for topic, rise in rises.items()},
        **{f"gap/{t}": rise - (total - rise) / (len(table) - 1) for t, rise in rises.items()},
    }
