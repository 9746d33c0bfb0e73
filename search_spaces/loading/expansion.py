"""Expanding a sweep file into its cells."""

import hashlib
import itertools
import json
import math
import re
from typing import Any

from search_spaces.errors import BadInput, BadSetting, did_you_mean
from search_spaces.loading.cells import Cell, Label, Sweep, cell_title
from search_spaces.loading.plugin_source import path_reader
from search_spaces.loading.published import check_published
from search_spaces.loading.report_figures import check_figures
from search_spaces.loading.rules import apply_rules, check_keys
from search_spaces.schema.comparisons import check_comparisons
from search_spaces.schema.documents import (
    Document,
    as_list,
    check_values,
    dotted_items,
    validate,
)
from search_spaces.schema.find_paths import PathArguments
from search_spaces.schema.settings import ExtraCells, match_spelling
from search_spaces.schema.sweep import CellSettings, SweepFile, SweepSettings

MAX_CELLS = 1_000
MAX_SWEEP_TRIALS = 100_000
# Each cell is validated anew for every rule of `per_cell`, and every choice in `search.space`.
MAX_VALIDATIONS = 100_000
_SECRET_KEY = re.compile(
    r"(?i)((api|access|secret)_?key|password|secret|(hf|auth|api|access)_token)$"
)
# By dotted key: all the values of each axis, and one cell's value on each.
_Axes = dict[str, list[Any]]
_Point = dict[str, Any]


def expand(document: Document, path_arguments: PathArguments | None = None) -> Sweep:
    """Validate a sweep file, and make a cell of every combination of its axes' values."""
    path_arguments = path_arguments or path_reader()
    _refuse_secrets(document)
    check_values(document)
    sweep_level = {k: v for k, v in document.items() if k in SweepSettings.model_fields}
    settings = validate(SweepSettings, sweep_level)
    axes = {key: as_list(values) for key, values in dotted_items(settings.cells)}
    _check_axes(axes)
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    cells, trials = [], 0
    for point in points:
        cells.append(_build_cell(document, settings, axes, point))
        _check_trials(trials := trials + cells[-1].planned_trials)
    if (canonical := _canonical_axes(axes, points, cells)) != axes:
        return expand(document | {"cells": canonical}, path_arguments)
    for key, section, point in _extra_points(points, cells):
        # The file's own settings in this section are meant for the other cells.
        cell = _build_cell(document | {section: {}}, settings, axes, point)
        if all(cell.settings != other.settings for other in cells):
            cells.append(cell)
            _check_trials(trials := trials + cell.planned_trials)
        if len(cells) > MAX_CELLS:
            raise BadSetting(f"{key} takes the sweep over {MAX_CELLS} cells; split it", key)
    if len({cell.settings.search.max_concurrent for cell in cells}) > 1:
        key = "search.max_concurrent"
        raise BadSetting(f"{key} bounds the whole sweep; give it one value", key)
    check_keys(settings.per_cell, (cell.settings for cell in cells), axes)
    check_comparisons(settings.report.compare, [cell.axes for cell in cells])
    check_figures(settings.report.figures, cells)
    check_published(settings.report.published)
    return Sweep(settings, tuple(_with_plugin_paths(c, path_arguments) for c in cells), document)


def _with_plugin_paths(cell: Cell, path_arguments: PathArguments) -> Cell:
    declared = {}
    for plugin in cell.settings.plugins:
        if paths := {k: v for k, v in (path_arguments(plugin.name) or {}).items() if v}:
            declared[plugin.name] = paths
    return cell.model_copy(update={"plugin_paths": declared}).as_new()


def _build_cell(document: Document, sweep: SweepSettings, axes: _Axes, point: _Point) -> Cell:
    """A cell takes the file's settings, then the `per_cell` rules that match, then its `point`."""
    count = math.prod(map(len, axes.values()))
    _check_validations("per_cell", count, len(sweep.per_cell))
    # These are validated already, and are the bulk of a large file.
    document = {k: v for k, v in document.items() if k not in ("cells", "per_cell")}
    axis_labels = {key: list(map(_label, values)) for key, values in axes.items()}
    labels = {key: _label(value) for key, value in point.items()}
    values = {key: _without_label(value) for key, value in point.items()}
    every_label = dict.fromkeys(axes) | labels
    document = apply_rules(sweep.per_cell, document, values, every_label, axis_labels)
    note = f"(in the cell {cell_title(labels)})" if labels else ""
    whole = validate(SweepFile, document, note)
    settings = CellSettings(**{key: getattr(whole, key) for key in CellSettings.model_fields})
    cell = Cell(id=_cell_id(labels), axes=labels, settings=settings)
    _check_validations("search.space", count, len(settings.search.extreme_draws()))
    _check_space(cell)
    return cell


def _canonical_axes(axes: _Axes, points: list[_Point], cells: list[Cell]) -> _Axes:
    """The axes with `GradDiff` as `grad_diff`, so that a cell has one name however it is typed."""

    def canonical(value: Any, key: str, validated: dict[str, Any]) -> Any:
        if isinstance(value, dict):
            return {k: canonical(v, f"{key}.{k}", validated) for k, v in value.items()}
        name = validated.get(key, validated.get(f"{key}.name"))
        return match_spelling(value, [name]) if isinstance(name, str) else value

    def settings_with(key: str, value: Any) -> dict[str, Any]:
        cell = next(c for c, point in zip(cells, points, strict=True) if point[key] is value)
        return dict(dotted_items(cell.settings.model_dump()))

    return {
        key: [canonical(value, key, settings_with(key, value)) for value in values]
        for key, values in axes.items()
    }


def _extra_points(points: list[_Point], cells: list[Cell]) -> list[tuple[str, str, _Point]]:
    """The cells that diagnostics add: the diagnostic's key, the section it varies, the point."""
    added = []
    for point, cell in zip(points, cells, strict=True):
        for name, diagnostic in cell.settings.diagnostics:
            if not isinstance(diagnostic, ExtraCells):
                continue
            section = diagnostic.section
            others = {k: v for k, v in point.items() if not k.startswith(f"{section}.")}
            for value in diagnostic.values():
                extra = (f"diagnostics.{name}", section, others | {section: value})
                if extra not in added:
                    added.append(extra)
    return added


def _refuse_secrets(value: Any, path: str = "") -> None:
    """This check comes first, since the other errors quote the values that they find."""
    if isinstance(value, list):
        for item in value:
            _refuse_secrets(item, path)
    for key, inner in value.items() if isinstance(value, dict) else ():
        if _SECRET_KEY.search(str(key)):
            raise BadSetting(
                f"{key} would be stored in the run folder and MLflow; "
                "remove it, and have the plug-in read it from an environment variable",
                f"{path}{key}",
            )
        _refuse_secrets(inner, f"{path}{key}.")


def _check_axes(axes: _Axes) -> None:
    if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
        problem = f"{count} combinations, but the limit is {MAX_CELLS}; split the sweep"
        raise BadSetting(f"cells: {problem}", "cells")
    for axis, values in axes.items():
        key, sections = f"cells.{axis}", CellSettings.model_fields
        if (section := axis.split(".")[0]) not in sections:
            raise BadSetting(f"cells: {did_you_mean('axis', section, sections)}", key)
        if not values:
            raise BadSetting(f"{key}: the list is empty; give a value or remove the axis", key)
        if len(set(map(_label, values))) < len(values):
            raise BadSetting(f"{key}: a value is repeated; remove it or give it a `label`", key)


def _check_trials(count: int) -> None:
    if count > MAX_SWEEP_TRIALS:
        raise BadInput(
            f"the cells have over {MAX_SWEEP_TRIALS:,} trials in all; "
            "lower search.trials, or split the sweep"
        )


def _check_validations(key: str, cells: int, entries: int) -> None:
    if cells * entries > MAX_VALIDATIONS:
        raise BadSetting(
            f"{key}: {entries:,} entries for each of {cells:,} cells are over the limit of "
            f"{MAX_VALIDATIONS:,} in all; split the sweep",
            key,
        )


def _check_space(cell: Cell) -> None:
    """Try the extremes of each search dimension now, not in the trial that draws them."""
    for draw in cell.settings.search.extreme_draws():
        try:
            cell.trial_settings(draw)
        except BadInput as error:
            message = f"search.space: {error}\n(in the cell {cell.title})"
            raise BadSetting(message, f"search.space.{next(iter(draw))}") from None


def _without_label(value: Any) -> Any:
    return {k: v for k, v in value.items() if k != "label"} if isinstance(value, dict) else value


def _label(value: Any) -> Label:
    """What a value on an axis is called: its `label`, or else such as `npo(beta=0.5)`."""
    if isinstance(value, list):
        return json.dumps(value)
    if not isinstance(value, dict):
        return value
    if "label" in value:
        return str(value["label"])
    details = ", ".join(f"{key}={leaf}" for key, leaf in dotted_items(value) if key != "name")
    if "name" not in value:
        return details
    return f"{value['name']}({details})" if details else str(value["name"])


def _cell_id(axes: dict[str, Label]) -> str:
    """A safe folder name that depends on this cell's axes alone."""
    words = [str(value) for value in axes.values()] or ["cell"]
    if all(re.fullmatch(r"[a-z0-9_]{1,20}", word) for word in words):
        return "-".join(words)
    slug = re.sub(r"[^a-z0-9_]+", "-", " ".join(words).lower())[:60].strip("-")
    return f"{slug or 'cell'}-{hashlib.sha256(json.dumps(axes).encode()).hexdigest()[:8]}"
