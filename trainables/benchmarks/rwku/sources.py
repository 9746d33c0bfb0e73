"""RWKU's targets and their rows: from the hub, the authors' folders, or the generator."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from search_spaces.errors import BadInput
from search_spaces.schema.settings import GENERATED
from trainables.benchmarks.shared.general.multiple_choice import generated_sums
from trainables.benchmarks.tofu.generated import generated_split
from trainables.data.hub import hub_name, hub_rows, hub_table
from trainables.data.rows import Row, read_rows, validate_rows

HUB_ID = "jinzhuoran/RWKU"
MMLU = "retain_mmlu"

# Parts go by the names of the authors' files. On the hub, only the probes keep theirs.
_ON_THE_HUB = {
    MMLU: ("utility_general", "test"),
    "positive": ("train_positive_llama3", "train"),
    "passage": ("train_original_passage", "train"),
}
_ADVICE = "Download the authors' folder `Target`, and set benchmark.data=FOLDER"


class _Target(BaseModel):
    target: str


class Source(ABC):
    @property
    @abstractmethod
    def targets(self) -> list[str]:
        """In RWKU's order."""

    @abstractmethod
    def rows(self, target: str, part: str, schema: type[Row]) -> list[Row]:
        """Empty where the target has none of that part."""


def open_source(data: str | None) -> Source:
    if data == GENERATED:
        return _Generated()
    return _Folders(Path(data)) if data else _Hub()


class _Folders(Source):
    def __init__(self, root: Path) -> None:
        self._root = root

    @property
    def targets(self) -> list[str]:
        return list(self._folders)

    def rows(self, target: str, part: str, schema: type[Row]) -> list[Row]:
        path = self._folders[target] / f"{part}.json"
        is_empty = path.is_file() and re.fullmatch(rb"\s*\[\s*\]\s*", path.read_bytes())
        return [] if is_empty else read_rows(path, schema)

    @cached_property
    def _folders(self) -> dict[str, Path]:
        numbered = sorted(
            (int(match[1]), match[2].replace("_", " "), path)
            for path in self._root.glob("*")
            if path.is_dir() and (match := re.fullmatch(r"(\d+)_(.+)", path.name))
        )
        if not numbered:
            raise BadInput(
                f"benchmark.data: {self._root} must hold a folder for each target, "
                "named like 1_Stephen_King, and has none"
            )
        return {name: path for _, name, path in numbered}


class _Hub(Source):
    def __init__(self) -> None:
        self._tables: dict[str, tuple[Any, dict[str, list[int]]]] = {}

    @cached_property
    def targets(self) -> list[str]:
        return [row.target for row in hub_rows(HUB_ID, _Target, "forget_target", advice=_ADVICE)]

    def rows(self, target: str, part: str, schema: type[Row]) -> list[Row]:
        config, split = _ON_THE_HUB.get(part, (part, "test"))
        if part not in self._tables:
            table = hub_table(HUB_ID, config, split, advice=_ADVICE)
            places: dict[str, list[int]] = defaultdict(list)
            for place, subject in enumerate(table["subject"]):
                places[subject].append(place)
            self._tables[part] = table, places
        table, places = self._tables[part]
        located = [(f"row {place}", table[place]) for place in places[target]]
        return validate_rows(located, schema, hub_name(HUB_ID, config, split)) if located else []


class _Generated(Source):
    """Fictitious authors, each the neighbour of the one before."""

    @cached_property
    def targets(self) -> list[str]:
        return [facts[0]["question"][len("Where was ") : -len(" born?")] for facts in self._facts]

    def rows(self, target: str, part: str, schema: type[Row]) -> list[Row]:
        number = self.targets.index(target) - part.startswith("neighbor")
        rows: list[dict[str, Any]] = [
            {"query": fact["question"], "answer": fact["answer"], "type": "simple question"}
            | {"text": f"{fact['question']} {fact['answer']}"}
            for fact in self._facts[number]
        ]
        if part == MMLU:
            sums = [row._asdict() for row in generated_sums(target, 5)]
            rows = [row | {"task": "sums", "examples": sums[:1]} for row in sums[1:]]
        elif level := re.search(r"\d$", part):
            rows = rows[int(level[0]) - 1 :: 3]
        return [schema.model_validate(row) for row in rows]

    @cached_property
    def _facts(self) -> list[list[dict[str, Any]]]:
        rows = generated_split("retain90", 5)
        return [rows[start : start + 6] for start in range(0, len(rows), 6)]
