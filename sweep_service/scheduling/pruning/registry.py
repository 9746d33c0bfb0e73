"""The table from `search.pruning` to the class of its rule."""

from sweep_service.scheduling.pruning.asha import AshaPruner
from sweep_service.scheduling.pruning.base import Pruner
from sweep_service.scheduling.pruning.forecast.peak_pruner import PeakPruner
from sweep_service.scheduling.pruning.forecast.pruner import ForecastPruner
from sweep_service.scheduling.pruning.none import NoPruner
from trainables.store.records import CellRecord

PRUNERS: dict[str, type[Pruner]] = {
    "forecast": ForecastPruner,
    "asha": AshaPruner,
    "none": NoPruner,
}


def create_pruner(cell: CellRecord) -> Pruner:
    """The cell's rule, or `NoPruner` if its method must not be stopped early."""
    search = cell.settings.search
    rule = PRUNERS[search.pruning] if cell.prunable else NoPruner
    return (PeakPruner if rule is ForecastPruner and search.finds_peak else rule)(cell)
