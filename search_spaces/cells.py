"""Expanding a sweep file into its cells."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from search_spaces.documents import Document, as_list, assigned, check_values, leaves, validated
from search_spaces.errors import BadInput, unknown
from search_spaces.rules import check_keys, matches
from search_spaces.search import MAX_TRIALS, Range
from search_spaces.settings import Settings, respelled
from search_spaces.sweep import CellSettings, Outline, SweepFile, TrialSettings

MAX_CELLS = 1_000
MAX_SWEEP_TRIALS = 100_000
# Each cell is validated anew for every rule of `per_cell`, and every choice in `search.space`.
MAX_VALIDATIONS = 100_000

Label = str | bool | int | float | None


class Cell(Settings):
    id: str
    axes: dict[str, Label]
    settings: CellSettings

    @property
    def title(self) -> str:
        return _title(self.axes) or f"{self.settings.method.name} × {self.settings.optimizer.name}"

    @property
    def planned_trials(self) -> int:
        size, others = self.search_trials, len(self.settings.seeds) - 1
        return size + min(self.settings.search.confirm_top, size) * others

    @property
    def search_trials(self) -> int:
        """Before any extension or second chance. Optuna tries no point twice."""
        search = self.settings.search
        if search.space and (choices := self.search_choices()):
            return min(search.trials, math.prod(map(len, choices.values())))
        return search.size

    def search_choices(self) -> dict[str, Sequence[Any]] | None:
        """What Optuna can draw for `lr` and each key of `space`; None if it cannot run out."""
        search = self.settings.search
        if not (rates := search.drawable_rates()):
            return None
        choices: dict[str, Sequence[Any]] = {"lr": rates}
        for key, values in search.space.items():
            if not isinstance(values, Range):
                choices[key] = tuple(dict.fromkeys(values))
            elif values.high - values.low < MAX_TRIALS and self.is_whole(key, values):
                choices[key] = range(math.ceil(values.low), math.floor(values.high) + 1)
            else:
                return None
        return choices

    def is_whole(self, key: str, values: Range) -> bool:
        """Whether a setting is an integer: by its value or, as that may be unset, by its schema."""
        if type(dict(leaves(self.trial_settings({}).model_dump())).get(key)) is int:
            return True
        if not (values.low.is_integer() and values.high.is_integer()):
            return False
        try:
            self.trial_settings({key: values.low + 0.5})
        except BadInput:
            return True
        return False

    def trial_settings(self, sampled: dict[str, Any]) -> TrialSettings:
        """The cell's settings, with one draw from `search.space` applied."""
        document = self.settings.model_dump(include=set(TrialSettings.model_fields))
        return validated(TrialSettings, assigned(document, sampled))


@dataclass(frozen=True)
class Sweep:
    outline: Outline
    cells: tuple[Cell, ...]
    document: Document
    """The file with the command line's overrides applied."""

    @property
    def max_concurrent(self) -> int | None:
        return self.cells[0].settings.search.max_concurrent


def expand(document: Document) -> Sweep:
    """Validate every cell. A cell takes the file's settings, then `per_cell`, then its axes."""
    _refuse_secrets(document)
    check_values(document)
    outline = validated(Outline, {k: v for k, v in document.items() if k in Outline.model_fields})
    axes = {key: as_list(values) for key, values in leaves(outline.cells)}
    _check_axes(axes)
    combinations = [dict(zip(axes, v, strict=True)) for v in itertools.product(*axes.values())]
    cells, trials = [], 0
    for chosen in combinations:
        cells.append(_cell(document, outline, axes, chosen))
        _check_trials(trials := trials + cells[-1].planned_trials)
    if (spelled := _as_spelled_here(axes, combinations, cells)) != axes:
        return expand(document | {"cells": spelled})
    for chosen in _at_other_exponents(combinations, cells):
        # The file's own `optimizer` section is meant for another optimizer.
        cell = _cell(document | {"optimizer": {}}, outline, axes, chosen)
        if all(cell.settings != other.settings for other in cells):
            cells.append(cell)
            _check_trials(trials := trials + cell.planned_trials)
        if len(cells) > MAX_CELLS:
            raise BadInput(
                f"diagnostics.spectral_exponent takes the sweep over {MAX_CELLS} cells; split it"
            )
    if len({cell.settings.search.max_concurrent for cell in cells}) > 1:
        raise BadInput("search.max_concurrent bounds the whole sweep; give it one value")
    check_keys(outline.per_cell, (cell.settings for cell in cells), axes)
    return Sweep(outline, tuple(cells), document)


def _cell(
    document: Document, outline: Outline, axes: dict[str, list[Any]], chosen: dict[str, Any]
) -> Cell:
    count = math.prod(map(len, axes.values()))
    _check_validations("per_cell", count, len(outline.per_cell))
    # These are validated already, and are the bulk of a large file.
    document = {k: v for k, v in document.items() if k not in ("cells", "per_cell")}
    named = {key: [_label(value) for value in values] for key, values in axes.items()}
    labels = {key: _label(value) for key, value in chosen.items()}
    where = f"\n(in the cell {_title(labels)})" if labels else ""
    own = {key: _without_label(value) for key, value in chosen.items()}
    ruled, unruled = document, assigned(document, own)
    for rule in outline.per_cell:
        if matches(rule, unruled, dict.fromkeys(axes) | labels, named):
            ruled = assigned(ruled, rule.set)
    whole = validated(SweepFile, assigned(ruled, own), where)
    settings = CellSettings(**{key: getattr(whole, key) for key in CellSettings.model_fields})
    cell = Cell(id=_identifier(labels), axes=labels, settings=settings)
    _check_validations("search.space", count, len(settings.search.extremes()))
    _check_space(cell)
    return cell


def _as_spelled_here(
    axes: dict[str, list[Any]], combinations: list[dict[str, Any]], cells: list[Cell]
) -> dict[str, list[Any]]:
    """The axes with `GradDiff` as `grad_diff`, so that a cell has one name however it is typed."""

    def spelled(value: Any, key: str, resolved: dict[str, Any]) -> Any:
        if isinstance(value, dict):
            return {k: spelled(v, f"{key}.{k}", resolved) for k, v in value.items()}
        own = resolved.get(key, resolved.get(f"{key}.name"))
        return respelled(value, [own]) if isinstance(own, str) else value

    def settings_with(key: str, value: Any) -> dict[str, Any]:
        cell = next(
            c for c, chosen in zip(cells, combinations, strict=True) if chosen[key] is value
        )
        return dict(leaves(cell.settings.model_dump()))

    return {
        key: [spelled(value, key, settings_with(key, value)) for value in values]
        for key, values in axes.items()
    }


def _at_other_exponents(
    combinations: list[dict[str, Any]], cells: list[Cell]
) -> list[dict[str, Any]]:
    """The axes of the cells that `diagnostics.spectral_exponent` adds."""
    added: list[dict[str, Any]] = []
    for chosen, cell in zip(combinations, cells, strict=True):
        wanted = cell.settings.diagnostics.spectral_exponent
        others = {key: value for key, value in chosen.items() if not key.startswith("optimizer.")}
        for p in wanted.exponents if wanted else ():
            if (axes := others | {"optimizer": {"name": "spectral", "p": p}}) not in added:
                added.append(axes)
    return added


def _refuse_secrets(value: Any) -> None:
    """First of all, since other complaints quote what they find."""
    for key in value if isinstance(value, dict) else ():
        if re.search(
            r"(?i)((api|access|secret)_?key|password|secret|(hf|auth|api|access)_token)$", str(key)
        ):
            raise BadInput(
                f"{key} would be stored in the run folder and MLflow; "
                "remove it, and have the plug-in read it from an environment variable"
            )
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _refuse_secrets(inner)


def _check_axes(axes: dict[str, list[Any]]) -> None:
    if (count := math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise BadInput(
            f"cells: {count} combinations, but the limit is {MAX_CELLS}; split the sweep"
        )
    for key, values in axes.items():
        if (section := key.split(".")[0]) not in CellSettings.model_fields:
            raise BadInput(f"cells: {unknown('axis', section, CellSettings.model_fields)}")
        if not values:
            raise BadInput(f"cells.{key}: the list is empty; give a value or remove the axis")
        if len({_label(value) for value in values}) < len(values):
            raise BadInput(f"cells.{key}: a value is repeated; remove it or give it a `label`")


def _check_trials(count: int) -> None:
    if count > MAX_SWEEP_TRIALS:
        raise BadInput(
            f"the cells have over {MAX_SWEEP_TRIALS:,} trials in all; "
            "lower search.trials, or split the sweep"
        )


def _check_validations(key: str, cells: int, entries: int) -> None:
    if cells * entries > MAX_VALIDATIONS:
        raise BadInput(
            f"{key}: {entries:,} entries for each of {cells:,} cells are over the limit of "
            f"{MAX_VALIDATIONS:,} in all; split the sweep"
        )


def _check_space(cell: Cell) -> None:
    """Try the extremes of each search dimension now, not in the trial that draws them."""
    for draw in cell.settings.search.extremes():
        try:
            cell.trial_settings(draw)
        except BadInput as error:
            raise BadInput(f"search.space: {error}\n(in the cell {cell.title})") from None


def _without_label(value: Any) -> Any:
    return {k: v for k, v in value.items() if k != "label"} if isinstance(value, dict) else value


def _label(value: Any) -> Label:
    if isinstance(value, list):
        return json.dumps(value)
    if not isinstance(value, dict):
        return value
    if "label" in value:
        return str(value["label"])
    details = ", ".join(f"{key}={leaf}" for key, leaf in leaves(value) if key != "name")
    if "name" not in value:
        return details
    return f"{value['name']}({details})" if details else str(value["name"])


def _title(axes: dict[str, Label]) -> str:
    return " × ".join(
        value if isinstance(value, str) else f"{key.rpartition('.')[2]}={value}"
        for key, value in axes.items()
    )


def _identifier(axes: dict[str, Label]) -> str:
    """A safe folder name that depends on this cell's axes alone."""
    words = [str(value) for value in axes.values()] or ["cell"]
    if all(re.fullmatch(r"[a-z0-9_]{1,20}", word) for word in words):
        return "-".join(words)
    slug = re.sub(r"[^a-z0-9_]+", "-", " ".join(words).lower())[:60].strip("-")
    return f"{slug or 'cell'}-{hashlib.sha256(json.dumps(axes).encode()).hexdigest()[:8]}"
