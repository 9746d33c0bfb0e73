"""Charts as PNG and PDF. Panels are placed by arithmetic: a layout engine doubles the time."""

import io
import json
import math
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from sweep_service.reporting.parts.charts import Chart, Line, Panel

DPI = 150
REGIONS = "regions"
Box = tuple[int, ...]
# Okabe and Ito's colours, which most colour-blind readers tell apart, and three of Paul Tol's.
_COLORS = "#0072B2 #D55E00 #009E73 #CC79A7 #E69F00 #56B4E9 #332288 #999933 #882255 #777777"
_MARKERS = "os^Dv<p"
_NO_LINE = {"ls": "", "ms": 5.5}
STYLES: dict[str, dict[str, Any]] = {
    "cell": {},
    "point": _NO_LINE | {"zorder": 3},
    "hollow": _NO_LINE | {"zorder": 3, "mfc": "white"},
    "link": {"marker": "", "lw": 0.7, "ls": ":"},
    "spread": {"marker": "", "lw": 0.8},
    "level": {"ls": "-."},
    "column": {},
    "seed": {"ls": "", "ms": 3, "alpha": 0.35},
    "original": {"color": "black", "ls": ":", "lw": 1.1, "marker": "P", "ms": 5, "mfc": "white"},
    "retrain": {"color": "black", "ls": "--", "lw": 1.1, "marker": "X", "ms": 5},
    "pruned": _NO_LINE | {"color": "#666666", "marker": "o", "mfc": "none"},
    "unscored": _NO_LINE | {"color": "#666666", "marker": "^", "mfc": "none"},
    "diverged": _NO_LINE | {"color": "#C1121F", "marker": "x", "mew": 1.5},
    "failed": _NO_LINE | {"color": "#C1121F", "marker": "s", "mfc": "none"},
    "unfinished": _NO_LINE | {"color": "#666666", "marker": "|"},
    "winner": _NO_LINE | {"color": "#E69F00", "marker": "*", "ms": 12, "zorder": 3},
    "beyond": {"color": "#C1121F", "ls": "", "marker": "x", "mew": 1.5},
    "start": {"color": "black", "ls": "", "marker": "+", "ms": 7, "zorder": 3},
    "interval": {"marker": "", "lw": 4, "solid_capstyle": "butt"},
    "band": {"color": "#D5D9DE", "marker": "", "lw": 9, "solid_capstyle": "butt", "zorder": 1},
    "mean": _NO_LINE | {"color": "#444444", "marker": "o", "zorder": 3},
    "whisker": {"color": "#444444", "marker": "|", "lw": 0.8},
    "bar": {"marker": "", "lw": 8, "solid_capstyle": "butt"},
    "zero": {"color": "#999999", "marker": "", "lw": 0.8, "zorder": 1},
}
_RC_PARAMS = {
    "text.parse_math": False,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "lines.linewidth": 1.3,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,  # Publishers refuse the default, Type 3.
}
# In inches.
_CHAR_WIDTH, _LINE_HEIGHT = 0.066, 0.145
_MAX_TICKS, _MAX_MARKERS, _MAX_LABEL_CHARS = 8, 25, 60
# The most columns of a heat map whose numbers get three decimals, and that has numbers at all.
_MAX_WIDE_COLUMNS, _MAX_ANNOTATED_COLUMNS = 7, 16


def draw_chart(chart: Chart) -> dict[str, bytes]:
    """Return the images by file extension. A user's matplotlib settings do not affect them.

    Under `REGIONS` is a JSON object that says where in the PNG each of the `legend`'s entries and
    `panels` is, as left, top, width and height in pixels. A narrow page shows those one by one.
    """
    images = {}
    with matplotlib.style.context(["default", _RC_PARAMS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, panels = _build_figure(chart)
        for extension, metadata in (("png", None), ("pdf", {"CreationDate": None})):
            image = io.BytesIO()
            figure.savefig(image, format=extension, dpi=DPI, metadata=metadata)
            images[extension] = image.getvalue()
            if extension == "png":  # The legend's entries lie where they were last drawn.
                regions = {"legend": _legend_boxes(figure), "panels": panels}
                images[REGIONS] = json.dumps(regions).encode()
    return images


def _legend_boxes(figure: Figure) -> list[Box]:
    boxes, renderer = [], RendererAgg(1, 1, DPI)
    for legend in figure.legends:
        for text in legend.get_texts():
            em, extent = float(text.get_fontsize()) * DPI / 72, text.get_window_extent(renderer)
            left = extent.x0 - (legend.handlelength + legend.handletextpad + 0.3) * em
            top = figure.bbox.height - (extent.y0 + extent.y1) / 2 - 0.75 * em
            boxes.append(_box(left, top, extent.x1 + 0.3 * em - left, 1.5 * em))
    return boxes


def _box(*pixels: float) -> Box:
    return tuple(map(round, pixels))


def _build_figure(chart: Chart) -> tuple[Figure, list[Box]]:
    """Lay out the legend, the grid of panels and the note, from the top down. Sizes are inches."""
    panels, columns = chart.panels, min(chart.columns, len(chart.panels))
    left = max(0.72, *(0.35 + _CHAR_WIDTH * _longest(panel.rows) for panel in panels))
    below = max(0.7 if any(p.ticks for p in panels) else 0.5, *map(_column_label_height, panels))
    # The names of a panel's rows take room of their own.
    usual_width = {1: 2.3 if panels[0].rows else 3.4, 2: 2.3}.get(columns, 1.9)
    axes_width = max(usual_width, *map(_heat_map_width, panels))
    usual_height = 1.9 if columns == 1 else 1.5
    axes_height = max(max(0.8, 0.2 * len(p.rows)) if p.rows else usual_height for p in panels)
    title_chars = int((axes_width + 0.3) / _CHAR_WIDTH)
    titles = [textwrap.fill(_shorten(p.title, 3 * title_chars), title_chars) for p in panels]
    above = 0.16 + _LINE_HEIGHT * max(len(title.splitlines()) for title in titles)
    panel_width, panel_height = left + axes_width + 0.2, above + axes_height + below

    labels = list(dict.fromkeys(line.label for p in panels for line in p.lines if line.label))
    legend_texts = [_shorten(label) for label in labels]
    entry_width = 0.55 + _CHAR_WIDTH * max(map(len, legend_texts), default=0)
    width = max(panel_width * columns, entry_width)
    legend_rows = math.ceil(len(labels) / max(1, int(width // entry_width)))
    legend_height = 0.08 + 0.185 * legend_rows
    note = textwrap.fill(chart.note, int(width * 18))
    note_height = 0.05 + 0.12 * len(note.splitlines())
    height = legend_height + panel_height * math.ceil(len(panels) / columns) + note_height

    figure, boxes = Figure(figsize=(width, height), dpi=DPI), []
    handles: dict[str, Any] = {}
    scale, y_label_chars = _color_scale(panels), int(axes_height / _CHAR_WIDTH) + 8
    for index, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        row, column = divmod(index, columns)
        x = column * panel_width + left
        y = height - legend_height - (row + 1) * panel_height + below
        axes = figure.add_axes((x / width, y / height, axes_width / width, axes_height / height))
        place = column * panel_width, legend_height + row * panel_height, panel_width, panel_height
        boxes.append(_box(*(DPI * inches for inches in place)))
        axes.set_title(title)
        axes.set_xlabel(_shorten(panel.x, 44), va="bottom")
        axes.set_ylabel(_shorten(panel.y, y_label_chars), va="top", rotation_mode="anchor")
        axes.xaxis.set_label_coords(0.5, (0.08 - below) / axes_height)
        axes.yaxis.set_label_coords((0.05 - left) / axes_width, 0.5)
        if panel.values:
            _draw_heat_map(axes, panel, scale)
        else:
            handles |= {line.label: _draw_line(axes, line) for line in panel.lines}
            _format_axes(axes, panel)
    _share_y_limits(figure.axes, panels)
    if labels:
        artists = [handles[label] for label in labels]
        per_row = math.ceil(len(labels) / legend_rows)
        options: dict[str, Any] = {"loc": "upper center", "frameon": False, "columnspacing": 1.2}
        figure.legend(artists, legend_texts, ncols=per_row, **options)
    figure.text(0.08 / width, 0.05 / height, note, fontsize=6.5, color="#555555", va="bottom")
    return figure, boxes


def _draw_line(axes: Axes, line: Line) -> Any:
    colors, index = _COLORS.split(), line.color_index or 0
    style: dict[str, Any] = {"marker": _MARKERS[index % len(_MARKERS)], **STYLES[line.style]}
    if line.color_index is not None or "color" not in style:
        style["color"] = colors[index % len(colors)]
    if not line.x:
        style["marker"] = ""
        return axes.axhline(line.y[0], **style)
    if not line.y:
        style |= {"transform": axes.get_xaxis_transform(), "clip_on": False, "zorder": 3}
        return axes.plot(line.x, [0] * len(line.x), **style)[0]
    if line.width:
        spread: dict[str, Any] = {"yerr": line.std or None, "error_kw": {"lw": 0.8}}
        return axes.bar(line.x, line.y, 0.9 * line.width, color=style["color"], **spread)
    if line.std and len(line.x) > 1:
        low, high = np.subtract(line.y, line.std), np.add(line.y, line.std)
        axes.fill_between(line.x, low, high, color=style["color"], alpha=0.14, lw=0)
    elif line.std:
        axes.errorbar(line.x, line.y, line.std, color=style["color"], lw=0.8)
    is_dense = len(line.x) > _MAX_MARKERS and line.style == "cell"
    every = math.ceil(len(line.x) / 10) if is_dense else None
    return axes.plot(line.x, line.y, markevery=every, **style)[0]


def _format_axes(axes: Axes, panel: Panel) -> None:
    if panel.log_x:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    # The default would put a common factor where the title is.
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(lambda value, _: f"{value:g}".replace("-", "−"))
    if panel.ticks:
        ticks = _thin_ticks(sorted(panel.ticks), panel.log_x)
        names = [_shorten(panel.ticks[tick], 11) for tick in ticks]
        axes.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor")
    elif not panel.log_x:
        are_integers = all(float(x).is_integer() for line in panel.lines for x in line.x)
        locator = MaxNLocator(5, integer=are_integers, steps=[1, 2, 5], min_n_ticks=1)
        axes.xaxis.set_major_locator(locator)
    if panel.rows:
        axes.set_yticks(range(len(panel.rows)), list(map(_shorten, panel.rows)))
        axes.set_ylim(len(panel.rows) - 0.4, -0.6)
    else:
        axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 2.5, 5]))
        axes.margins(y=0.1)
        axes.grid(axis="y", color="#E8E8E8", lw=0.5)
        axes.set_axisbelow(True)


def _thin_ticks(ticks: list[float], log: bool) -> list[float]:
    """Drop the ticks whose labels would run into the one before."""
    positions = np.log(ticks) if log else np.array(ticks)
    kept = [0]
    for index, position in enumerate(positions):
        if index and position - positions[kept[-1]] >= np.ptp(positions) / (_MAX_TICKS + 1):
            kept.append(index)
    return [ticks[index] for index in kept]


def _share_y_limits(all_axes: Sequence[Axes], panels: Sequence[Panel]) -> None:
    """Give panels with the same y label the same scale."""
    for label in {panel.y for panel in panels if panel.y and panel.shares_y and not panel.rows}:
        alike = [axes for axes, panel in zip(all_axes, panels, strict=True) if panel.y == label]
        limits = [axes.get_ylim() for axes in alike if np.isfinite(axes.dataLim.intervaly).all()]
        for axes in alike if limits else ():
            # Each panel's own margin may be too small on the common scale, and cut its marks.
            margin = 0.04 * np.ptp(limits) * (len(limits) > 1)
            axes.set_ylim(np.min(limits) - margin, np.max(limits) + margin)


def _color_scale(panels: Sequence[Panel]) -> dict[str, Any]:
    """One scale for all heat maps of a chart. With negative values, it is centred on zero."""
    values = [v for panel in panels for row in panel.values for v in row if v is not None]
    largest = max(map(abs, values), default=0) or 1
    if (smallest := min(values, default=0)) < 0:
        return {"cmap": "RdBu_r", "norm": Normalize(-largest, largest)}
    return {"cmap": "Blues", "norm": Normalize(smallest, largest)}


def _draw_heat_map(axes: Axes, panel: Panel, scale: dict[str, Any]) -> None:
    values = np.array(panel.values, dtype=float)
    rows, columns = (np.arange(size + 1) - 0.5 for size in values.shape)
    mesh = axes.pcolormesh(columns, rows, values, edgecolors="white", lw=0.5, **scale)
    axes.invert_yaxis()
    names = [_shorten(name, 28) for name in panel.columns]
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), names, **slant if _longest(names) > 3 else {})
    axes.set_yticks(range(len(panel.rows)), list(map(_shorten, panel.rows)))
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if len(names) > _MAX_ANNOTATED_COLUMNS:
        axes.figure.colorbar(mesh, ax=axes)
        return
    # Accuracies often differ only by tenths of a percent.
    spec = ".3f" if values.shape[1] <= _MAX_WIDE_COLUMNS else ".2f"
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            dark = sum(mesh.to_rgba(np.array(value))[:3]) < 1.5
            text = format(value, spec if abs(value) < 10 else ".3g").replace("-", "−")
            color = "white" if dark else "black"
            axes.text(column, row, text, ha="center", va="center", fontsize=6.5, color=color)


def _column_label_height(panel: Panel) -> float:
    return 0.4 + 0.6 * _CHAR_WIDTH * min(_longest(panel.columns), 28) if panel.columns else 0


def _heat_map_width(panel: Panel) -> float:
    columns = len(panel.columns)
    return min(columns, _MAX_ANNOTATED_COLUMNS) * (0.42 if columns <= _MAX_WIDE_COLUMNS else 0.36)


def _longest(names: Sequence[str]) -> int:
    return min(max(map(len, names), default=0), _MAX_LABEL_CHARS)


def _shorten(text: str, max_chars: int = _MAX_LABEL_CHARS) -> str:
    """Cut in the middle, since names often differ only at their ends."""
    text = " ".join(text.split())
    half = max_chars // 2
    return text if len(text) <= max_chars else f"{text[:half]}…{text[1 - half :]}"
