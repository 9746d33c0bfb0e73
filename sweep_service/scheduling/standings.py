"""Who leads a cell. Scheduling and reports both ask here, so they cannot disagree."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from statistics import fmean

from sweep_service.scheduling.curves import signed_score
from trainables.store.records import CellRecord, History, Trial

LOST = ("diverged", "failed")


def setting_of(trial: Trial) -> Hashable:
    """Equal for trials of a cell that train alike, given the same seed."""
    return trial.lr, *sorted(trial.sampled.items())


@dataclass(frozen=True)
class Finalist:
    """A completed search trial, with its repeats on the other seeds."""

    search: History
    repeats: tuple[History, ...]

    @property
    def runs(self) -> tuple[History, ...]:
        return (self.search, *self.repeats)

    @property
    def completed(self) -> list[History]:
        return [run for run in self.runs if run.state == "completed"]

    @property
    def lost(self) -> list[History]:
        """The seeds that ended without a final score."""
        return [run for run in self.runs if run.state in LOST]


class Standings:
    def __init__(self, cell: CellRecord, histories: Iterable[History]) -> None:
        self.cell = cell
        own = [each for each in histories if each.trial.cell == cell.id and each.trial.competes]
        self.histories = own
        self.searches = [each for each in own if each.trial.stage == "search"]
        completed = [each for each in self.searches if each.state == "completed"]
        # Among equals, the gentler rate.
        completed.sort(key=lambda each: (-self.score(each), each.trial.lr or 0.0))
        # A stored study may hold a point twice, and its double must not take the runner-up's place.
        top: dict[Hashable, History] = {}
        for each in completed:
            if len(top) == cell.settings.search.confirm_top:
                break
            top.setdefault(setting_of(each.trial), each)
        self.finalists = [
            Finalist(best, tuple(each for each in own if each.trial.confirms == best.trial.id))
            for best in top.values()
        ]

    def score(self, history: History) -> float:
        return signed_score(self.cell, history.metrics)

    @property
    def contenders(self) -> set[str]:
        """The trials whose weights are kept: with one more seed, any finalist could win."""
        return {run.trial.id for finalist in self.finalists for run in finalist.runs}

    @property
    def winner(self) -> Finalist | None:
        """The best mean over seeds, among the finalists that lost the fewest and completed most."""

        def rank(each: Finalist) -> tuple[int, int, float]:
            return -len(each.lost), len(each.completed), fmean(map(self.score, each.completed))

        return max(self.finalists, key=rank, default=None)

    def edge(self, lr: float | None) -> str | None:
        """`lowest` or `highest`, if `lr` is that among several rates tried."""
        rates = {each.trial.lr for each in self.searches if each.trial.lr}
        if len(rates) < 2:
            return None
        return {min(rates): "lowest", max(rates): "highest"}.get(lr or 0.0)
