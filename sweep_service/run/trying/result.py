"""What `sweep try` gives."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class TrialResult:
    """One trial's steps and scores. Its fields are also the keys of `sweep try --json`."""

    cell: str
    lr: float | None
    seed: int
    logged: list[dict[str, float]] = field(repr=False)
    """What each step logged, such as `loss`, its terms and `grad_norm`."""
    references: dict[str, dict[str, float]] = field(repr=False)
    """The metrics of `original` and, if there is one, of `retrain`."""
    reduced: tuple[str, ...] = field(repr=False)
    """How the scores fall short of the benchmark's definition."""
    metrics: dict[str, float] = field(default_factory=dict)
    """The scores after the last step. Empty if the trial diverged."""
    state: str = "completed"
    """Or `diverged`."""
    stop_reason: str | None = None
    """Why it ended, unless its schedule ran out. `step_limit` means that `steps` was reached."""
    tokens: list[dict[str, Any]] = field(default_factory=list, repr=False)
    """With `show_tokens`: a few rows, each with `set`, `row`, `context` and `labelled`."""
