"""What `sweep try` prints. It uses `print`, so that its lines stay in order with a plug-in's."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from sweep_service.reporting.parts.labels import reduced_note
from sweep_service.reporting.parts.tables import ABSENT, format_lr
from sweep_service.run.trying.result import TrialResult
from trainables.store.records import CellRecord, Trial

_print = partial(print, flush=True)
_MAX_TOKENS = 200


class TrialPrinter:
    """Prints a trial as it goes: which it is, each step, and its scores beside the references'."""

    def __init__(self, cells_in_sweep: int) -> None:
        self._cells = cells_in_sweep

    def note(self, text: str) -> None:
        _print(text)

    def begin(self, cell: CellRecord, warnings: Sequence[str]) -> None:
        (lr,), (seed,) = cell.settings.search.grid(), cell.settings.seeds
        rate = f", rate {format_lr(lr)}" if lr else ""
        others = f" (one of {self._cells} cells; --cell chooses)" if self._cells > 1 else ""
        _print(f"Trying {cell.title}{rate}, seed {seed}{others}")
        for warning in warnings:
            _print(f"Warning: {warning}.")

    def tokens(self, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            _print("Each labelled token is in ⟦brackets⟧. Losses and scores count only those.")
        for row in rows:
            context = _shortened(list(map(_visible, row["context"])))
            labelled = _shortened([f"⟦{_visible(token)}⟧" for token in row["labelled"]])
            _print(f"  {row['set']} {row['row']}: {context}{labelled}")

    def reference(self, trial: Trial) -> None:
        verb = "Fine-tuning" if trial.stage == "finetune" else "Scoring"
        _print(f"{verb} {str(trial.role).title()}…")

    def step(self, number: int, logged: dict[str, float]) -> None:
        values = (f"{name} {value:<9.4g}" for name, value in logged.items())
        _print(f"step {number:<4}", *values)

    def scores(self, cell: CellRecord, result: TrialResult) -> None:
        if result.state == "diverged":
            _print(f"Diverged after {len(result.logged)} steps: {result.stop_reason}.")
            return
        title = f"After step {len(result.logged)}" if result.stop_reason else "This trial"
        columns = {role.title(): metrics for role, metrics in result.references.items()}
        columns[title] = result.metrics
        names = [n for n in dict.fromkeys([*cell.headline, cell.metric]) if n in result.metrics]
        rows = [["Metric*" if cell.reduced else "Metric", *columns]]
        for name in names:
            rows.append(
                [name, *(f"{m[name]:.4g}" if name in m else ABSENT for m in columns.values())]
            )
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        _print()
        for label, *entries in rows:
            _print(label.ljust(widths[0]), *map(str.rjust, entries, widths[1:]), sep="  ")
        if cell.reduced:
            _print(reduced_note(cell.reduced))


def _visible(token: str) -> str:
    """Line ends and a terminal's control characters are shown, and not obeyed."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in token)


def _shortened(tokens: list[str]) -> str:
    if len(tokens) <= _MAX_TOKENS:
        return "".join(tokens)
    half, gap = _MAX_TOKENS // 2, f" … {len(tokens) - _MAX_TOKENS} tokens … "
    return "".join([*tokens[:half], gap, *tokens[-half:]])
