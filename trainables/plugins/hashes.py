"""The hash of a plug-in's code, by which a run folder tells whether it was edited."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path

from search_spaces.schema.components import Component, PlugIn
from trainables.plugins.declarations import earlier_sources
from trainables.plugins.imports import imported_files, load_implementation, plugin_files
from trainables.plugins.reach import reach_hash
from trainables.store.hashing import digest
from trainables.store.records import CellRecord

_MAX_EARLIER_SOURCES = 10_000


class CodeHashes:
    """Hashes plug-ins for a run folder that holds the `stored` cells.

    A hash covers the code that the plug-in can reach. Formats 1 to 4 hashed whole files instead,
    and their keys hold that hash. It stays in use for as long as it reaches the same code.
    """

    def __init__(self, stored: Sequence[CellRecord] = ()) -> None:
        self._stored = {pair for cell in stored for pair in cell.code.items()}
        self._task_keys = {task.key for cell in stored for task in cell.tasks.values()}
        self._kept = {name: pair for cell in stored for name, pair in cell.kept_hashes.items()}

    def of(self, *components: Component) -> dict[str, str]:
        """By import path, for those of `components` that are plug-ins."""
        plugins = (settings for settings in components if isinstance(settings, PlugIn))
        return {p.name: self._hash(p, self._stored.__contains__) for p in plugins}

    def task_key(self, task: PlugIn, key: Callable[[dict[str, str]], str]) -> str:
        """The `key` of a task's hash. A folder stores only that key, and not the hash."""
        code = self._hash(task, lambda pair: key(dict([pair])) in self._task_keys)
        return key({task.name: code})

    def kept(self, plugins: Sequence[PlugIn]) -> dict[str, tuple[str, str]]:
        """`CellRecord.kept_hashes`, once these plug-ins have been hashed."""
        return {p.name: self._kept[p.name] for p in plugins if p.name in self._kept}

    def _hash(self, plugin: PlugIn, is_stored: Callable[[tuple[str, str]], bool]) -> str:
        name = plugin.name
        defined_in = getattr(load_implementation(plugin), "__module__", "")
        reached = reach_hash(name, plugin_files(plugin), defined_in)
        may_be_older = (self._stored or self._task_keys) and not is_stored((name, reached))
        if may_be_older and name not in self._kept:
            candidates = _whole_file_hashes(imported_files(plugin))
            if whole := next((each for each in candidates if is_stored((name, each))), None):
                self._kept[name] = (reached, whole)
        then, whole = self._kept.get(name, (reached, reached))
        return whole if then == reached else reached


def _whole_file_hashes(files: dict[str, Path]) -> Iterator[str]:
    """Of the files as they are, and as they may have been before their paths were declared."""

    def file_hashes(file: Path) -> list[str]:
        sources = dict.fromkeys(earlier_sources(file.read_bytes()))
        return [digest({file.name: hashlib.sha256(each).hexdigest()}) for each in sources]

    for hashes in islice(product(*map(file_hashes, files.values())), _MAX_EARLIER_SOURCES):
        yield digest(dict(zip(files, hashes, strict=True)))
