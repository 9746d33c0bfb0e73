"""BABILong (arXiv 2406.10149): as published, or built here from bAbI's stories."""

import random
import re
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.long_context import StreamedContextSettings
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.long_context import babi, haystack
from trainables.benchmarks.long_context.suite import Document, Query, Suite
from trainables.data.folders import only_file, row_files, visible_files
from trainables.data.hub import hub_rows
from trainables.data.rows import Text, read_rows
from trainables.interfaces import Example, Prompt
from trainables.store.hashing import digest

if TYPE_CHECKING:
    from trainables.modeling.chat.encoder import ChatEncoder

HUB_ID = "RMT-team/babilong"
_PUBLISHED_ROWS = 100
_PUBLISHED_LENGTHS = {2**i * base: f"{2**i}k" for i in range(10) for base in (1000, 1024)} | {
    count * base: f"{count}M" for count in (1, 10) for base in (10**6, 2**20)
}
_LABELS = dict.fromkeys(("qa1", "qa2", "qa3", "qa4"), babi.ROOMS) | {
    "qa5": ("bill", "fred", "jeff", "mary", "apple", "football", "milk")
}
_INSTRUCTION = "The text holds some simple facts, in order of time. Answer from them, in one word."


class _Row(BaseModel):
    input: Text
    question: Text
    target: Text


class Babilong(Suite):
    published_new_tokens = 20
    hub_id = HUB_ID
    split = "test"
    """Ends the names of bAbI's files."""
    source = "babilong.data"
    """The setting that names the files, for errors."""

    def documents(self, length: int, chat: "ChatEncoder") -> Iterator[Document]:
        """The tasks take turns, so that any first part holds them all."""
        by_task = [
            self._build(task, length, chat) if self._stories else self._read(task, length)
            for task in self.settings.babilong.task_names
        ]
        return filter(None, chain.from_iterable(zip_longest(*by_task)))

    def count(self, length: int, chat: "ChatEncoder") -> int:
        tasks = self.settings.babilong.task_names
        if self._stories:
            return sum(len(self._stories[task][: self._rows]) for task in tasks)
        return sum(len(self._read(task, length)) for task in tasks)

    def data(self) -> Any:
        if self._stories:
            return self._stories, self._filler
        return [key for key, _ in self._parts]

    def reductions(self) -> list[str]:
        notes = super().reductions()
        if self._stories:
            origin = "generated" if self.settings.babilong.data == GENERATED else "bAbI's"
            notes.append(f"{origin} stories hidden in other text, not the published rows")
        rows = min(self._rows, *map(len, self._stories.values()), *(n for _, n in self._parts))
        if rows < _PUBLISHED_ROWS:
            notes.append(f"{rows} of {_PUBLISHED_ROWS} rows a task and length")
        if len(tasks := self.settings.babilong.task_names) < len(_LABELS):
            notes.append(f"only {', '.join(tasks)}")
        return notes

    def is_right(self, query: Query, reply: str) -> bool:
        """The first sentence names the target, and no other label but the question's own."""
        sentence = re.split(r"\.|<context>|<example>", reply.lower())[0]
        return [label for label in query.options if label in sentence] == [query.answer]

    @property
    def _rows(self) -> int:
        return self.settings.rows or _PUBLISHED_ROWS

    @property
    def _seed(self) -> int | str:
        return self.settings.seed

    @cached_property
    def _parts(self) -> list[tuple[str, int]]:
        """The hash and count of each task's rows at each length, which are too long to keep."""
        tasks = () if self._stories else self.settings.babilong.task_names
        parts = (self._read(task, length) for task in tasks for length in self.settings.lengths)
        return [(digest(rows), len(rows)) for rows in parts]

    @cached_property
    def _filler(self) -> list[str]:
        generated = GENERATED if self.settings.babilong.data == GENERATED else None
        return haystack.filler_sentences(self.settings.filler or generated)

    @cached_property
    def _stories(self) -> dict[str, list[babi.Story]]:
        """Empty where the rows are the published ones."""
        data = self.settings.babilong.data
        if data == GENERATED:
            generator = random.Random(self._seed)
            return {"qa1": [babi.invented_story(generator) for _ in range(self._rows)]}
        if not (data and any(Path(data).glob(f"qa*_{self.split}.txt"))):
            return {}
        return {
            task: babi.read_stories(_find(Path(data), f"{task}_*{self.split}.txt", self.source))
            for task in self.settings.babilong.task_names
        }

    def _build(self, task: str, length: int, chat: "ChatEncoder") -> Iterator[Document]:
        """Documents made from bAbI's stories. As in BABILong, too long a story is skipped."""

        def build(row: int, story: babi.Story, count: int) -> Document:
            generator = random.Random(f"{self._seed}/{task}/{length}/{row}")
            depths = [generator.random() for _ in story.facts]
            start = generator.randrange(len(self._filler))
            text = haystack.hide_facts(story.facts, depths, self._filler, start, count)
            return _document(task, text, story.question, story.target)

        tokens = partial(self.tokens, chat=chat)
        builders = (partial(build, row, story) for row, story in enumerate(self._stories[task]))
        documents = (haystack.fill_to_length(builder, tokens, length) for builder in builders)
        return islice(filter(None, documents), self._rows)

    def _read(self, task: str, length: int) -> list[Document]:
        if not (name := _PUBLISHED_LENGTHS.get(length)):
            raise BadInput(
                f"lengths: BABILong is published at 1k, 2k, 4k and so on to 512k, 1M and 10M, not "
                f"at {length}; choose among those, or set babilong.data to bAbI's folder"
            )
        if data := self.settings.babilong.data:
            rows = read_rows(_find(Path(data), f"**/{task}/{name}.*", self.source), _Row)
        else:
            advice = f"Download its files and set {self.source}=FOLDER"
            rows = hub_rows(self.hub_id, _Row, name, task, advice=advice)
        kept = rows[: self.settings.rows]
        return [_document(task, row.input, row.question, row.target) for row in kept]


class _TrainingRows(Babilong):
    hub_id = "RMT-team/babilong-train-5k-samples"
    split = "train"
    source = "finetune.data"

    @property
    def _seed(self) -> str:
        return f"train/{self.settings.seed}"


def training_examples(settings: StreamedContextSettings, chat: "ChatEncoder") -> list[Example]:
    """Rows to fine-tune on, each asked as an open-book test is. They are never the test's files."""
    training, tested = settings.finetune, settings.babilong.data
    has_stories = tested == GENERATED or (tested and any(Path(tested).glob("qa*_train.txt")))
    if tested and not (training.data or has_stories):
        raise BadInput(
            f"babilong.data: {tested} holds only test rows; set benchmark.finetune.data to a "
            "folder of training rows"
        )
    tasks = settings.babilong.task_names
    source = settings.babilong.model_copy(update={"data": training.data or tested, "tasks": tasks})
    if source.data == GENERATED and tasks != ("qa1",):
        raise BadInput("benchmark.finetune.data: generated stories are of qa1 only; give a folder")
    if source.data and source.data == tested and not has_stories:
        raise BadInput(
            "benchmark.finetune.data names the test rows; give a folder of training rows"
        )
    changes = {"babilong": source, "rows": training.rows}
    suite = _TrainingRows("babilong", settings.model_copy(update=changes))
    rows = [
        Example(f"{document.text}\n\n{query.prompt.question}", query.answer)
        for document in suite.documents(training.length, chat)
        for query in document.queries
    ]
    if not rows:
        raise BadInput(
            f"benchmark.finetune.length: no story fits {training.length} tokens; raise it"
        )
    return rows


def _find(folder: Path, pattern: str, key: str) -> Path:
    paths = visible_files(folder, pattern)
    files = row_files(paths) or [path for path in paths if path.suffix.lower() == ".txt"]
    return only_file(files, folder, pattern, key)


def _document(task: str, text: str, question: str, target: str) -> Document:
    labels = tuple(label for label in _LABELS[task] if label not in question.lower())
    if (answer := target.strip().lower()) not in labels:
        raise BadInput(
            f"babilong.data: a question of {task} has a target that no reply could match; it "
            f"must be one of {', '.join(_LABELS[task])}, and not be in the question itself"
        )
    prompt = Prompt(f"{_INSTRUCTION}\n{question.strip()}")
    return Document(text.strip(), (Query(prompt, answer, labels, task),))
