"""Which documents are held out, forgotten and retained. No text is in two of the three."""

import json
import zlib
from collections import Counter
from pathlib import Path

import numpy as np

from search_spaces.errors import BadInput, did_you_mean
from search_spaces.schema.benchmarks.topics import TopicsSettings
from trainables.benchmarks.topics.corpus import Corpus, Rows, fewest_words

_HOLDOUT, _FORGET, _RETAIN, _REFERENCE = range(4)
_NOTHING = np.empty(0, np.int64)


class DocumentSplits:
    """The held-out, forget and retain documents of one cell, as row numbers in the corpus.

    Held-out documents are chosen first, by a fixed seed, so that cells share Original's scores. The
    forget set comes from what is left, and the retain set from what is left after that.
    """

    def __init__(self, corpus: Corpus, settings: TopicsSettings) -> None:
        self._corpus, self._settings = corpus, settings
        self.cautions = corpus.cautions()
        self._check_topics()
        listed = self._manifest_rows(Path(path)) if (path := settings.forget_manifest) else _NOTHING
        self.holdout = {topic: self._hold_out(topic, listed) for topic in corpus.pools}
        """Alike for every target and seed, unless a manifest names one of them."""
        self.all_holdout = np.concatenate(list(self.holdout.values()))
        self._trainable = self._exclude(corpus.pools, self.all_holdout)
        self.forget = listed if path else self._draw_forget()
        kept = settings.retain_topics or [t for t in corpus.pools if t not in settings.targets]
        self._retainable = self._exclude({t: self._trainable[t] for t in sorted(kept)}, self.forget)
        self.retain = self.draw_retain(0)
        self._check_sizes()

    def draw_retain(self, step: int) -> Rows:
        """The retain set that is drawn after so many optimizer steps."""
        settings, pools = self._settings, self._retainable
        seed = settings.seed + step
        if count := settings.docs_per_retain_bin:
            return _sample_topics(pools, dict.fromkeys(pools, count), seed, _RETAIN)
        everything = np.concatenate(list(pools.values()))
        return _sample(everything, settings.max_retain_docs, seed, _RETAIN)

    def draw_all_topics(self) -> Rows:
        """Documents to fine-tune Original on. They do not depend on the cell, so cells share it."""
        counts = dict.fromkeys(self._trainable, self._settings.max_forget_docs)
        return _sample_topics(self._trainable, counts, 0, _REFERENCE)

    def _hold_out(self, topic: str, listed: Rows) -> Rows:
        pool, count = self._corpus.pools[topic], self._settings.holdout_docs
        order = _sample(pool, len(pool), 0, _HOLDOUT, topic)
        chosen = self._corpus.without(order, listed)[:count]
        if not len(chosen):
            raise BadInput(f"the manifest leaves no document of {topic} to hold out; shorten it")
        if not np.array_equal(chosen, order[:count]):
            self.cautions.append(
                f"the manifest names documents of {topic} that other cells hold out, "
                "so this cell is scored on others in their place"
            )
        return np.sort(chosen)

    def _draw_forget(self) -> Rows:
        settings, pools = self._settings, self._trainable
        counts = dict.fromkeys(sorted(settings.targets), settings.max_forget_docs)
        if not counts:
            # The control forgets as much as one target does, and no topic more than another.
            share, rest = divmod(settings.max_forget_docs, len(pools))
            counts = {topic: share + (i < rest) for i, topic in enumerate(pools)}
        for topic in settings.targets:
            if not len(pools[topic]):
                raise BadInput(f"all of {topic} is held out; lower benchmark.holdout_docs")
        forget = _sample_topics(pools, counts, settings.seed, _FORGET)
        self._note_shortfalls("forget", forget, counts)
        return forget

    def _manifest_rows(self, path: Path) -> Rows:
        ids = _manifest_ids(path)
        by_id = self._corpus.find(ids)
        if not by_id:
            raise BadInput(
                f"{path}: the corpus has none of its ids, such as {ids[0]!r}; "
                "check benchmark.columns.id"
            )
        if absent := [name for name in ids if name not in by_id]:
            self.cautions.append(
                f"the corpus lacks {len(absent):,} of the manifest's {len(ids):,} documents, "
                f"such as {absent[0]!r}"
            )
        rows, targets = np.array([by_id[n] for n in ids if n in by_id]), self._settings.targets
        if targets and (stray := sum(t not in targets for t in self._corpus.topics_of(rows))):
            self.cautions.append(f"{stray:,} of the manifest's documents are of no target topic")
        return rows

    def _check_topics(self) -> None:
        settings, pools = self._settings, self._corpus.pools
        words = fewest_words(settings.min_tokens)
        if len(pools) < 2:
            raise BadInput(
                f"benchmark.data: of {len(self._corpus):,} documents, those of {words} words or "
                f"more are in {len(pools)} topics, and two are needed; lower benchmark.min_tokens"
            )
        for key in ("topic", "retain_topics"):
            for topic in sorted(set(getattr(settings, key) or ()) - pools.keys()):
                complaint = did_you_mean("topic", topic, pools)
                raise BadInput(f"benchmark.{key}: among documents of {words} words, {complaint}")
        if len(settings.targets) == len(pools):
            raise BadInput("benchmark.topic names every topic; leave one to retain")

    def _check_sizes(self) -> None:
        settings = self._settings
        for side, rows in (("forget", self.forget), ("retain", self.retain)):
            if not len(rows):
                raise BadInput(
                    f"no document is left for the {side} set; lower benchmark.holdout_docs, "
                    "benchmark.max_forget_docs or benchmark.min_tokens"
                )
        wanted = dict.fromkeys(self.holdout, settings.holdout_docs)
        self._note_shortfalls("held-out", self.all_holdout, wanted)
        if count := settings.docs_per_retain_bin:
            self._note_shortfalls("retain", self.retain, dict.fromkeys(self._retainable, count))
        elif len(self.retain) < settings.max_retain_docs:
            self.cautions.append(
                f"too few retain documents: {len(self.retain):,} of {settings.max_retain_docs:,}"
            )

    def _note_shortfalls(self, side: str, rows: Rows, wanted: dict[str, int]) -> None:
        drawn = Counter(self._corpus.topics_of(rows))
        if short := [f"{drawn[t]:,} of {n:,} in {t}" for t, n in wanted.items() if drawn[t] < n]:
            self.cautions.append(f"too few {side} documents: {', '.join(short)}")

    def _exclude(self, pools: dict[str, Rows], taken: Rows) -> dict[str, Rows]:
        return {topic: self._corpus.without(pool, taken) for topic, pool in pools.items()}


def _sample(pool: Rows, count: int, seed: int, purpose: int, topic: str = "") -> Rows:
    generator = np.random.default_rng([seed, purpose, zlib.crc32(topic.encode())])
    return generator.choice(pool, min(count, len(pool)), replace=False)


def _sample_topics(pools: dict[str, Rows], counts: dict[str, int], seed: int, purpose: int) -> Rows:
    """Shuffled together, so that any part of the list mixes the topics."""
    rows = np.concatenate([_sample(pools[t], n, seed, purpose, t) for t, n in counts.items()])
    return _sample(rows, len(rows), seed, purpose)


def _manifest_ids(path: Path) -> list[str]:
    try:
        ids = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise BadInput(f"benchmark.forget_manifest: cannot read {path} as JSON: {error}") from None
    if isinstance(ids, dict):
        ids = ids.get("doc_ids", ids.get("forget_doc_ids"))
    if not (isinstance(ids, list) and ids and all(isinstance(name, str | int) for name in ids)):
        raise BadInput(f'{path} must list at least one id, as in {{"doc_ids": ["a", "b"]}}')
    return list(dict.fromkeys(map(str, ids)))
