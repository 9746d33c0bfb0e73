"""All the files of a report, but for its JSON."""

from collections.abc import Iterator, Sequence

from sweep_service.reporting.parts.charts import Chart
from sweep_service.reporting.parts.tables import Table
from sweep_service.reporting.render.figures import REGIONS, draw_chart
from sweep_service.reporting.render.html import Heading, html_page
from sweep_service.reporting.render.latex import as_latex
from sweep_service.reporting.render.markdown import as_markdown, markdown_page
from sweep_service.reporting.render.spreadsheet import as_csv
from sweep_service.reporting.sections.base import Part
from sweep_service.reporting.sections.outline import Section


def render_pages(
    heading: Heading, findings: list[str], warnings: list[str], sections: Sequence[Section]
) -> dict[str, bytes]:
    """The content of each file, by its path within `report/`."""
    files = dict(file for section in sections for part in section.parts for file in _render(part))
    files["report.html"] = html_page(heading, findings, warnings, sections, files).encode()
    files["report.md"] = markdown_page(heading.name, findings, warnings, sections).encode()
    return {path: content for path, content in files.items() if not path.endswith(f".{REGIONS}")}


def _render(part: Part) -> Iterator[tuple[str, bytes]]:
    """The path within `report/` and the content of each of a part's files."""
    if isinstance(part, Table):
        for extension, render in (("md", as_markdown), ("tex", as_latex), ("csv", as_csv)):
            yield f"tables/{part.name}.{extension}", render(part).encode()
    elif isinstance(part, Chart):
        for extension, image in draw_chart(part).items():
            yield f"figures/{part.name}.{extension}", image
    else:
        yield part.name, part.text.encode()
