"""The report and its tables as Markdown."""

import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from sweep_service.reporting.parts.charts import Chart
from sweep_service.reporting.parts.tables import Table
from sweep_service.reporting.sections.base import CodeBlock, Part
from sweep_service.reporting.sections.outline import Section


def markdown_page(
    name: str, findings: Sequence[str], warnings: Sequence[str], sections: Sequence[Section]
) -> str:
    blocks = [f"# {_escape(name)}", "## Findings", _list(findings)]
    blocks += (block for each in sections if each.opens for block in _section_blocks(each))
    blocks += ["## Warnings", _list(warnings)] if warnings else []
    blocks += (block for each in sections if not each.opens for block in _section_blocks(each))
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_markdown(table: Table) -> str:
    rows = [list(map(_escape, row)) for row in (table.header, *table.rows)]
    for row, column in table.bold:
        rows[row + 1][column] = f"**{rows[row + 1][column]}**"
    rows.insert(1, ["--:" if table.is_numeric(i) else ":--" for i in range(len(table.header))])
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{lines}\n\n{_escape(table.note)}".strip() + "\n"


def _section_blocks(section: Section) -> Iterator[str]:
    yield from (f"## {section.title}", _escape(section.scope), _escape(section.note))
    for part in section.parts:
        yield _part_block(part)
        if not isinstance(part, CodeBlock):
            yield _list(f"{name}: {meaning}" for name, meaning in part.terms)


def _list(items: Iterable[str]) -> str:
    return "\n".join(f"- {_escape(item)}" for item in items)


def _part_block(part: Part) -> str:
    title = _escape(part.title)
    if isinstance(part, Chart):
        caption = _escape(f"{part.caution} {part.caption}")
        path = f"figures/{part.name}.png"
        body = f"![{title}]({path})\n\n{caption}"
    elif isinstance(part, Table):
        path, body = f"tables/{part.name}.md", as_markdown(part).strip()
    else:
        path, body = part.name, textwrap.indent(part.text.strip(), "    ")
    return f"[{title}]({path})" if part.folded else f"### {title}\n\n{body}"


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#!])", r"\\\1", " ".join(text.split()))
