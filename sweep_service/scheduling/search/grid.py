"""`search.extend` for a grid or a list of rates."""

from search_spaces.schema.learning_rates import round_lr
from sweep_service.scheduling.ranking import CellRanking


def extension_rate(ranking: CellRanking) -> float | None:
    """One more rate past the edge at which the search's best trial lies, within the budget."""
    search = ranking.cell.settings.search
    if not search.extensions or len(grid := [lr for lr in search.grid() if lr]) < 2:
        return None
    sound = [each for each in ranking.candidates if not (each.fault and ranking.races)]
    rates = {run.trial.lr or 0.0 for run in ranking.searches}
    if sum(not grid[0] <= lr <= grid[-1] for lr in rates) >= search.extensions:
        return None
    if not sound:
        # Every rate has collapsed or missed a floor, and a lower one may not.
        has_completed = any(run.state == "completed" for run in ranking.searches)
        return round_lr(min(rates) * grid[0] / grid[1]) if has_completed else None
    best, completed = sound[0], (run for run in ranking.searches if run.state == "completed")
    # Among equals the lowest rate wins, which says nothing about where to look.
    tied = sum(ranking.score(run) == best.first_score for run in completed) > 1
    if tied or not (edge := ranking.edge(best.lr)):
        return None
    outer, inner = grid[:2] if edge == "lowest" else grid[:-3:-1]
    lr = round_lr(best.lr * outer / inner)
    return None if lr in rates else lr
