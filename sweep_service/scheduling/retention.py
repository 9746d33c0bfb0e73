"""Which files of a run folder can be removed. Only the holder of its lease may remove them."""

from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from sweep_service.scheduling.search.cell_search import CellSearch
from trainables.store import layout
from trainables.store.folder import RunFolder
from trainables.store.records import History

_RUNNERS_UP = 2


def possible_winners(search: CellSearch) -> set[str]:
    """The trials of a cell that keep their weights once they have completed.

    They are the seeds of the winner, of earlier winners and of the `search.confirm_top` best rates.
    Until the cell is finished, so are those of every rate that the race may yet fall back on first.
    A rate that wins without its weights is trained again.
    """
    ranking = search.ranking
    if not ranking.selection.is_ready:
        return set(ranking.runs)
    sound = [each for each in ranking.candidates if not each.fault]
    top, in_race = (
        ranking.cell.settings.search.confirm_top,
        ranking.races and not search.is_finished,
    )
    kept = sound[: top + _RUNNERS_UP * in_race] if ranking.races else ranking.candidates
    kept = [*kept, *(each for each in sound if in_race and each.repeats)]
    kept += filter(None, [ranking.winner, *ranking.contenders])
    names = {run.trial.id for each in kept for run in each.runs}
    return names | ranking.orphans() | set(ranking.cell.earlier_winners)


def drop_losers_weights(folder: RunFolder, search: CellSearch) -> None:
    """Remove the weights that a cell does not keep, and record that they are gone."""
    kept = possible_winners(search)
    for name, run in search.ranking.runs.items():
        if run.state == "completed" and not (name in kept or run.weights_dropped):
            folder.trial(name).drop_final_weights()


def removable_files(
    folder: RunFolder,
    histories: Mapping[str, History],
    thorough: bool = False,
    searches: Collection[CellSearch] = (),
) -> dict[str, int]:
    """The size of each file that is no longer needed: drafts, old checkpoints and losers' weights.

    A driver that is killed leaves these behind. `thorough` adds what takes time to make again: the
    cache, and the checkpoints of failed and pruned trials. No file of a user's is ever listed,
    since only names that this program writes are matched. `searches` are those of all
    the cells, if the caller has built them from `histories` already.
    """
    searches = searches or [CellSearch(cell, histories.values()) for cell in folder.manifest.cells]
    kept = {name for search in searches for name in possible_winners(search)}
    searching = {search.cell.id for search in searches if not search.is_finished}
    needed_checkpoints = {}
    for name, history in histories.items():
        is_paused = history.outcome and history.outcome.saves_checkpoint
        may_resume = history.state == "failed" or (is_paused and history.trial.cell in searching)
        resumes = not history.outcome or (may_resume and not thorough)
        checkpoint = folder.trial(name).checkpoint() if resumes else None
        # Going on from beyond the stored steps would leave a gap in them.
        if checkpoint and checkpoint.done <= history.done:
            needed_checkpoints[name] = checkpoint.files

    def is_removable(path: str) -> bool:
        top, *rest = PurePosixPath(path).parts
        if any(map(layout.DRAFT.fullmatch, rest)):
            return True
        if top == layout.INPUTS:
            return thorough
        if top == layout.CACHE:
            return thorough and bool(layout.CACHE_FILE.fullmatch("/".join(rest)))
        if top != layout.TRIALS or not rest or rest[0] not in histories:
            return False
        name, subpath = rest[0], "/".join(rest[1:])
        run = histories[name]
        has_lost = run.weights_dropped or (run.outcome is not None and name not in kept)
        if layout.WEIGHTS.fullmatch(subpath):
            return has_lost
        if layout.SNAPSHOT.fullmatch(subpath):
            return has_lost and name not in needed_checkpoints
        if layout.CHECKPOINT_FILE.fullmatch(subpath):
            return subpath.rpartition("/")[0] != needed_checkpoints.get(name)
        if layout.COMMIT.fullmatch(subpath):
            return name not in needed_checkpoints
        return subpath == "pulse"

    places = (layout.TRIALS, layout.TRIAL_INDEX, layout.CACHE, layout.INPUTS)
    sizes = {path: size for place in places for path, size in folder.files.sizes(place).items()}
    # A commit goes before its files, so that an interruption leaves none that points at nothing.
    removable = sorted(filter(is_removable, sizes), key=lambda path: "/commits/" not in path)
    return {path: sizes[path] for path in removable}
