"""`search.pruning: none`, which runs every trial to its end."""

from sweep_service.scheduling.pruning.asha import AshaPruner
from sweep_service.scheduling.pruning.base import Pruner
from sweep_service.scheduling.pruning.forecast.pruner import ForecastPruner


class NoPruner(Pruner):
    """Stops nothing, but scores at the other rules' rungs, for `sweep replay` to try them."""

    stops_trials = False

    def rungs(self) -> tuple[int, ...]:
        return tuple(sorted({*AshaPruner(self.cell).rungs(), *ForecastPruner(self.cell).rungs()}))
