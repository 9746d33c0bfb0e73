"""An index of a corpus: a few bytes a document, from one pass over its files."""

import hashlib
import os
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.topics import CorpusColumns, topic_name
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.topics.generated import generated_records
from trainables.benchmarks.topics.shards import Record, find_shards, place_in, records

MAX_TOPICS = 1_000

# Documents, by their number in the whole corpus.
Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Document:
    id: str
    text: str


def fewest_words(min_tokens: int) -> int:
    """A word is taken for 1.35 tokens."""
    return max(1, min_tokens * 100 // 135)


def open_corpus(data: str, columns: CorpusColumns, min_tokens: int) -> "Corpus":
    """A process indexes a corpus once for all its cells and trials, unless a file changes."""
    files = [] if data == GENERATED else find_shards(Path(data))
    stamps = tuple((file, file.stat().st_size, file.stat().st_mtime_ns) for file in files)
    return _index_corpus(stamps, columns, fewest_words(min_tokens))


@lru_cache(maxsize=2)
def _index_corpus(
    stamps: tuple[tuple[Path, int, int], ...], columns: CorpusColumns, words: int
) -> "Corpus":
    return Corpus([file for file, *_ in stamps], columns, words)


class Corpus:
    """An index of a corpus that may be larger than memory. Without files, it is the generated one.

    It keeps each document's place, topic, and 8-byte hashes of its id and text. Texts are read from
    the files again when `documents` asks for them, and are checked against their hashes.
    """

    def __init__(self, files: Sequence[Path], columns: CorpusColumns, words: int) -> None:
        self._files, self._columns = list(files) or [Path(GENERATED)], columns
        self._generated = not files
        # Shards in different folders often have the same name.
        root = os.path.commonpath([file.parent for file in self._files])
        self._shards = {file: file.relative_to(root).as_posix() for file in self._files}
        self._labels: dict[object, int] = {}
        self._names: dict[str, int] = {"": 0}
        self._starts = [0]
        ids, texts, is_long = bytearray(), bytearray(), bytearray()
        places, topics = array("I"), array("H")
        for file in self._files:
            for place, name, label, text in self._records(file):
                try:
                    topic, text = self._topic(label), _check_text(text)
                    texts += _hash(text)
                    ids += _hash(self._identifier(file, place, name))
                except ValueError as error:
                    raise BadInput(f"{place_in(file, place)}: {error}") from None
                places.append(place)
                topics.append(topic)
                is_long.append(len(text.split(None, words - 1)) >= words)
            self._starts.append(len(places))
        self._places, self._topics = np.asarray(places), np.asarray(topics)
        self._ids, self._texts = (np.frombuffer(hashes, np.uint64) for hashes in (ids, texts))
        self.pools = self._pools(np.frombuffer(is_long, np.bool_))
        """Topic → its documents that are long enough, each text once."""
        whole = hashlib.sha256(ids)
        for part in (texts, topics, repr(self._names).encode()):
            whole.update(part)
        self.digest = whole.hexdigest()
        self.documents = lru_cache(maxsize=4)(self._documents)
        """The documents of a tuple of rows, in its order."""

    def __len__(self) -> int:
        return len(self._places)

    def topics_of(self, rows: Rows) -> list[str]:
        names = list(self._names)
        return [names[code] for code in self._topics[rows]]

    def find(self, ids: Sequence[str]) -> dict[str, int]:
        """The row of each id that the corpus has a text for."""
        wanted = {int(np.frombuffer(_hash(name), np.uint64)[0]): name for name in ids}
        rows = np.flatnonzero(np.isin(self._ids, np.array(list(wanted), np.uint64)))
        by_id: dict[str, int] = {}
        for row in rows[self._texts[rows] != np.frombuffer(_hash(""), np.uint64)].tolist():
            name = wanted[int(self._ids[row])]
            if self._texts[by_id.setdefault(name, row)] != self._texts[row]:
                raise BadInput(f"the corpus has two texts with the id {name!r}; give each its own")
        return by_id

    def without(self, rows: Rows, others: Rows) -> Rows:
        """Those of `rows` whose text is not that of any of `others`."""
        return rows[~np.isin(self._texts[rows], self._texts[others])]

    def cautions(self) -> list[str]:
        notes = []
        if unlabelled := int((self._topics == 0).sum()):
            notes.append(f"{unlabelled:,} documents have no topic, and are not sampled")
        if self._repeats:
            notes.append(f"{self._repeats:,} documents repeat an earlier text, and are not sampled")
        for name, code in self._names.items():
            labels = [repr(label) for label, other in self._labels.items() if other == code]
            if name and len(labels) > 1:
                notes.append(f"the labels {', '.join(labels)} count as one topic, {name}")
            if name and name not in self.pools:
                notes.append(f"no document of {name} is long enough to be sampled or scored")
        return notes

    def _pools(self, is_long: NDArray[np.bool_]) -> dict[str, Rows]:
        usable = np.flatnonzero(is_long & (self._topics > 0))
        # A copy of a held-out or forget document must not be trained on as another one.
        rows = usable[np.sort(np.unique(self._texts[usable], return_index=True)[1])]
        self._repeats, topics = len(usable) - len(rows), self._topics[rows]
        pools = {name: rows[topics == code] for name, code in sorted(self._names.items())}
        return {name: pool for name, pool in pools.items() if len(pool)}

    def _topic(self, label: object) -> int:
        if not isinstance(label, str | int | None):
            raise ValueError(f"a topic is a word or a whole number, not a {type(label).__name__}")
        if (code := self._labels.get(label)) is None:
            if len(self._labels) == MAX_TOPICS:
                raise ValueError(f"over {MAX_TOPICS:,} topics; check benchmark.columns.topic")
            name = "" if label is None else topic_name(str(label))
            code = self._labels[label] = self._names.setdefault(name, len(self._names))
        return code

    def _documents(self, rows: tuple[int, ...]) -> tuple[Document, ...]:
        by_file: dict[int, dict[int, int]] = defaultdict(dict)
        for row, after in zip(rows, np.searchsorted(self._starts, rows, "right"), strict=True):
            by_file[after - 1][int(self._places[row])] = row
        by_row = {}
        for number, at in by_file.items():
            file = self._files[number]
            for place, name, _, text in self._records(file, sorted(at)):
                if _hash(_check_text(text)) == self._texts[at[place]].tobytes():
                    by_row[at[place]] = Document(self._identifier(file, place, name), text)
            if not by_row.keys() >= set(at.values()):
                raise BadInput(f"{file} has changed since the sweep read it; put it back")
        return tuple(by_row[row] for row in rows)

    def _records(self, file: Path, only: Sequence[int] | None = None) -> Iterator[Record]:
        if self._generated:
            return (record for record in generated_records() if not only or record[0] in only)
        return records(file, self._columns, only)

    def _identifier(self, file: Path, place: int, name: object) -> str:
        return f"{self._shards[file]}:{place}" if name is None else str(name)


def _check_text(text: object) -> str:
    if not isinstance(text, str | None):
        raise ValueError(f"the text must be text, not a {type(text).__name__}")
    return text if text and not text.isspace() else ""


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:8]
