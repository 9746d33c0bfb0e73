"""Which files in `DIR/report/` are the report's, among any that a user keeps there."""

import base64
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress

from search_spaces.errors import BadInput
from trainables.store.checksums import checksum, read_record, write_record
from trainables.store.damage import Damaged
from trainables.store.folder import RunFolder
from trainables.store.records import Record

_LIST = "report/.written.json"


class _Written(Record):
    files: dict[str, str]
    """Each path within `report/` → its checksum."""
    earlier: dict[str, str]
    """The same for the report before, until its files are gone."""


def report_files(folder: RunFolder) -> list[str]:
    """The paths within `report/` that the latest report lists, and that are as it wrote them."""
    written = _written(folder)
    return _unchanged(folder, written.files) if written else []


def replace_report(folder: RunFolder, contents: Mapping[str, bytes]) -> None:
    """Write a report's files, and remove the last one's, which must not pass for results of this.

    One that a user has changed stays, unless this report has a file of its name.
    """
    files, written = folder.files, _written(folder)
    earlier = written.earlier | written.files if written else dict(_unlisted(folder))
    ours = earlier.keys() | (() if written else _in_sets(folder))
    for name in contents.keys() - ours:
        path = f"report/{name}"
        is_taken = files.exists(path) and files.read(path) != contents[name]
        if is_taken or os.path.islink(files.full(path)):  # noqa: PTH114
            raise BadInput(
                f"{files.full(path)} is not the report's own, and the report needs that name; "
                "rename it, and run `sweep report` again"
            )
    now = {name: checksum(content) for name, content in contents.items()}
    write_record(files, _LIST, _Written(files=now, earlier=earlier))
    for name, content in contents.items():
        files.write(f"report/{name}", content)
    for name in _unchanged(folder, {k: v for k, v in earlier.items() if k not in now}):
        files.remove(f"report/{name}")
    write_record(files, _LIST, _Written(files=now, earlier={}))


def _unchanged(folder: RunFolder, checksums: Mapping[str, str]) -> list[str]:
    # From the listing, so that a list in someone else's folder can name nothing outside it.
    names = _names(folder)
    return [e for e in names if e in checksums and checksum(_read(folder, e)) == checksums[e]]


def _written(folder: RunFolder) -> _Written | None:
    with suppress(Damaged):
        return read_record(folder.files, _LIST, _Written)
    return None


def _unlisted(folder: RunFolder) -> Iterator[tuple[str, str]]:
    """The files of a report without a list: the tables and figures that its pages show."""
    markdown, html = _read(folder, "report.md"), _read(folder, "report.html")
    names = _names(folder)
    tables = {e: _read(folder, e).strip() for e in names if re.fullmatch(r"tables/\w+\.md", e)}
    counts = Counter(tables.values())
    for name in names:
        stem, own = name.rpartition(".")[0], []
        if name in tables:
            # Of two that are alike, either may be a user's copy.
            table = tables[name]
            is_shown = table.startswith(b"|") and table in markdown and counts[table] == 1
            # These quote rows, so they go even if the pages are lost.
            quotes = re.fullmatch(r"tables/(generations(_\d+)?|exhibit_\w+)", stem)
            if is_shown or quotes or f"]({name})".encode() in markdown:
                own = [f"{stem}.{ending}" for ending in ("md", "tex", "csv")]
        elif re.fullmatch(r"(figures/|learning_rates)\w*\.png", name):
            is_linked = f"](figures/{name.removeprefix('figures/')})".encode() in markdown
            if is_linked and base64.b64encode(_read(folder, name)) in html:
                own = [name, f"{stem}.pdf"] if "/" in name else [name]
        if set(own) <= set(names):
            yield from ((each, checksum(_read(folder, each))) for each in own)


def _in_sets(folder: RunFolder) -> Iterator[str]:
    """Without a list, the files that may be a report's, if some of its others are damaged.

    It writes each table and figure in several formats, so a lone one that no page shows is not.
    """
    names, markdown = _names(folder), _read(folder, "report.md")
    stems = Counter(name.rpartition(".")[0] for name in names)
    has_pages = "report.html" in names or "report.json" in names
    for name in names:
        stem = name.rpartition(".")[0]
        is_in_a_set = stems[stem] > 1 or f"]({stem}.png)".encode() in markdown
        if is_in_a_set if "/" in name else has_pages:
            yield name


def _names(folder: RunFolder) -> list[str]:
    return [path.removeprefix("report/") for path in folder.files.sizes("report")]


def _read(folder: RunFolder, name: str) -> bytes:
    try:
        return folder.files.read(f"report/{name}")
    except FileNotFoundError:
        return b""
