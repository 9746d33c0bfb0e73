"""Which files in `DIR/report/` are the report's, among any that a user keeps there.

Each report stores an index of its files with their checksums, so the next one can remove exactly
those. Formats 1 and 2 have no index, and one may be damaged; then the report's pages must tell.
"""

import base64
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from search_spaces.errors import BadInput
from trainables.store.checksums import checksum, read_record, write_record
from trainables.store.corruption import CorruptFile
from trainables.store.folder import RunFolder
from trainables.store.records import Record

_INDEX = "report/.written.json"


class _Index(Record):
    files: dict[str, str]
    """Each path within `report/` → its checksum."""
    earlier: dict[str, str]
    """The same for the report before, until its files are gone."""


def list_report_files(folder: RunFolder) -> list[str]:
    """The paths within `report/` that the latest report wrote, and that nobody has changed."""
    index = _read_index(folder)
    return _unchanged(folder, index.files) if index else []


def has_report_index(folder: RunFolder) -> bool:
    return folder.files.exists(_INDEX)


def replace_report(folder: RunFolder, contents: Mapping[str, bytes]) -> None:
    """Write a report's files, and remove the last report's, which would pass for current results.

    A file of the last report that a user has edited stays, unless this report has one of its name.
    A user's own file is never overwritten: if the report needs its name, `BadInput` is raised.
    """
    files, index = folder.files, _read_index(folder)
    earlier = index.earlier | index.files if index else dict(_infer_index(folder))
    may_overwrite = earlier.keys() | (() if index else _likely_report_files(folder))
    for name in contents.keys() - may_overwrite:
        path = f"report/{name}"
        is_taken = files.exists(path) and files.read(path) != contents[name]
        if is_taken or os.path.islink(files.full_path(path)):  # noqa: PTH114
            raise BadInput(
                f"{files.full_path(path)} is not the report's own, and the report needs that name; "
                "rename it, and run `sweep report` again"
            )
    current = {name: checksum(content) for name, content in contents.items()}
    write_record(files, _INDEX, _Index(files=current, earlier=earlier))
    for name, content in contents.items():
        files.write(f"report/{name}", content)
    for name in _unchanged(folder, {k: v for k, v in earlier.items() if k not in current}):
        files.remove(f"report/{name}")
    write_record(files, _INDEX, _Index(files=current, earlier={}))


def _unchanged(folder: RunFolder, checksums: Mapping[str, str]) -> list[str]:
    # Names come from the listing, so that someone else's index can name nothing outside the folder.
    names = (name for name in _list(folder) if name in checksums)
    return [name for name in names if checksum(_read(folder, name)) == checksums[name]]


def _read_index(folder: RunFolder) -> _Index | None:
    with suppress(CorruptFile):
        return read_record(folder.files, _INDEX, _Index)
    return None


def _infer_index(folder: RunFolder) -> Iterator[tuple[str, str]]:
    """Without an index, the files that are surely the report's, since its pages show them."""
    markdown, html = _read(folder, "report.md"), _read(folder, "report.html")
    names = _list(folder)
    tables = {n: _read(folder, n).strip() for n in names if re.fullmatch(r"tables/\w+\.md", n)}
    copies = Counter(tables.values())
    for name in names:
        stem, file_set = name.rpartition(".")[0], []
        is_linked = f"]({name})".encode() in markdown
        if name in tables:
            # Of two equal tables, either may be a user's copy.
            table = tables[name]
            is_shown = table.startswith(b"|") and table in markdown and copies[table] == 1
            # These may quote private rows, so they go even if the pages are lost.
            quotes_rows = re.fullmatch(r"tables/(generations(_\d+)?|exhibit_\w+)", stem)
            if is_shown or is_linked or quotes_rows:
                file_set = [f"{stem}.{extension}" for extension in ("md", "tex", "csv")]
        elif re.fullmatch(r"(figures/|learning_rates)\w*\.png", name):
            # Beside report.md, format 1 has its only figure, and format 2 has a copy of that one.
            is_shown = f"](figures/{name.removeprefix('figures/')})".encode() in markdown
            if is_shown and base64.b64encode(_read(folder, name)) in html:
                file_set = [name, f"{stem}.pdf"] if "/" in name else [name]
            elif is_linked and "/" not in name:
                file_set = [name]
        if set(file_set) <= set(names):
            yield from ((path, checksum(_read(folder, path))) for path in file_set)


def _likely_report_files(folder: RunFolder) -> Iterator[str]:
    """Without an index, the files that may be overwritten, though some of the report's are damaged.

    A report writes each table and figure in several formats, so a lone file that no page shows is
    a user's.
    """
    names, markdown = _list(folder), _read(folder, "report.md")
    stems = Counter(name.rpartition(".")[0] for name in names)
    has_pages = "report.html" in names or "report.json" in names
    for name in names:
        stem = name.rpartition(".")[0]
        is_in_a_set = stems[stem] > 1 or f"]({stem}.png)".encode() in markdown
        if is_in_a_set if "/" in name else has_pages:
            yield name


def _list(folder: RunFolder) -> list[str]:
    return [path.removeprefix("report/") for path in folder.files.sizes("report")]


def _read(folder: RunFolder, name: str) -> bytes:
    try:
        return folder.files.read(f"report/{name}")
    except FileNotFoundError:
        return b""
