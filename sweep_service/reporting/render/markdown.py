"""The report and its tables as Markdown."""

import re
import textwrap
from collections.abc import Sequence

from sweep_service.reporting.parts.charts import Chart
from sweep_service.reporting.parts.tables import Table
from sweep_service.reporting.sections.base import Part
from sweep_service.reporting.sections.outline import Section


def markdown_page(name: str, warnings: Sequence[str], sections: Sequence[Section]) -> str:
    blocks = [f"# {_escape(name)}"]
    if warnings:
        blocks += ["## Warnings", "\n".join(f"- {_escape(note)}" for note in warnings)]
    for section in sections:
        blocks += [f"## {section.title}", _escape(section.scope), _escape(section.note)]
        blocks += map(_part_block, section.parts)
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_markdown(table: Table) -> str:
    rows = [list(map(_escape, row)) for row in (table.header, *table.rows)]
    for row, column in table.bold:
        rows[row + 1][column] = f"**{rows[row + 1][column]}**"
    rows.insert(1, ["--:" if table.is_numeric(i) else ":--" for i in range(len(table.header))])
    lines = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{lines}\n\n{_escape(table.note)}".strip() + "\n"


def _part_block(part: Part) -> str:
    title = _escape(part.title)
    if isinstance(part, Chart):
        return f"### {title}\n\n![{title}](figures/{part.name}.png)\n\n{_escape(part.caption)}"
    if isinstance(part, Table):
        path, body = f"tables/{part.name}.md", as_markdown(part).strip()
    else:
        path, body = part.name, textwrap.indent(part.text.strip(), "    ")
    return f"[{title}]({path})" if part.folded else f"### {title}\n\n{body}"


def _escape(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#!])", r"\\\1", " ".join(text.split()))
