"""The report as one page: HTML that needs nothing else, and Markdown."""

import base64
import struct
import textwrap
from collections.abc import Mapping, Sequence
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from sweep_service.reporting.charts import Chart
from sweep_service.reporting.contents import Part, Section
from sweep_service.reporting.drawing import DPI
from sweep_service.reporting.results import Results
from sweep_service.reporting.tables import Table, markdown_text

_PIXELS_AN_INCH = 120
_MOST_ROWS = 2000
_TEMPLATES = Environment(
    loader=PackageLoader(__package__, ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def html_page(
    results: Results,
    warnings: Sequence[str],
    contents: Sequence[Section],
    files: Mapping[str, bytes],
) -> str:
    def image(chart: Chart) -> dict[str, object]:
        png = files[f"figures/{chart.name}.png"]
        width, height = (side * _PIXELS_AN_INCH // DPI for side in struct.unpack(">II", png[16:24]))
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        return {"src": source, "width": width, "height": height, "alt": chart.title}

    return _TEMPLATES.get_template("report.html.jinja").render(
        results=results,
        warnings=warnings,
        sections=contents,
        image=image,
        most_rows=_MOST_ROWS,
        kind=lambda part: type(part).__name__,
        cards=lambda table: groupby(table.rows, lambda row: row[:-2]),
    )


def markdown_page(name: str, warnings: Sequence[str], contents: Sequence[Section]) -> str:
    parts = [f"# {markdown_text(name)}"]
    if warnings:
        parts += ["## Warnings", "\n".join(f"- {markdown_text(note)}" for note in warnings)]
    for section in contents:
        parts += [
            f"## {section.title}",
            markdown_text(section.scope),
            markdown_text(section.note),
            *map(_markdown, section.parts),
        ]
    return "\n\n".join(filter(None, parts)) + "\n"


def markdown_table(table: Table) -> str:
    return f"{table.as_markdown()}\n\n{markdown_text(table.note)}".strip() + "\n"


def _markdown(part: Part) -> str:
    title = markdown_text(part.title)
    if isinstance(part, Chart):
        return (
            f"### {title}\n\n![{title}](figures/{part.name}.png)\n\n{markdown_text(part.caption)}"
        )
    if isinstance(part, Table):
        link = f"[{title}](tables/{part.name}.md)"
        return link if part.folded else f"### {title}\n\n{markdown_table(part).strip()}"
    code = textwrap.indent(part.text.strip(), "    ")
    return f"[{title}]({part.name})" if part.folded else f"### {title}\n\n{code}"
