"""The report as one HTML page that needs no other file."""

import base64
import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined

from sweep_service.reporting.parts.charts import Chart
from sweep_service.reporting.parts.tables import split_interval
from sweep_service.reporting.render.figures import DPI, REGIONS
from sweep_service.reporting.render.table_layout import WIDTHS, table_layouts
from sweep_service.reporting.sections.outline import Section

_CSS_PIXELS_PER_INCH = 120
_MAX_ROWS = 2000
_TEMPLATES = Environment(
    loader=PackageLoader(__package__, ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Heading:
    """What the top of the page says."""

    name: str
    state: str
    cells: int
    trials: int
    quotes_rows: bool
    """Whether the page may quote a user's own rows."""


def html_page(
    heading: Heading,
    findings: list[str],
    warnings: list[str],
    sections: Sequence[Section],
    files: Mapping[str, bytes],
) -> str:
    """`files` holds the report's other files, whose figures the page embeds."""

    def image(chart: Chart) -> dict[str, object]:
        png = files[f"figures/{chart.name}.png"]
        regions = json.loads(files.get(f"figures/{chart.name}.{REGIONS}", b"{}"))
        return {
            "source": f"data:image/png;base64,{base64.b64encode(png).decode()}",
            "whole": (0, 0, *struct.unpack(">II", png[16:24])),  # From the PNG's header.
            "legend": regions.get("legend", ()),
            "panels": regions.get("panels", ()),
        }

    return _TEMPLATES.get_template("report.html.jinja").render(
        heading=heading,
        findings=findings,
        warnings=warnings,
        sections=sections,
        image=image,
        scale=_CSS_PIXELS_PER_INCH / DPI,
        layouts=table_layouts,
        widths=WIDTHS,
        split_interval=split_interval,
        max_rows=_MAX_ROWS,
        kind=lambda part: type(part).__name__,
        cards=lambda table: groupby(table.rows, lambda row: row[:-2]),
    )
