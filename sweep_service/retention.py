"""What a run folder can do without. Only the holder of its lease may remove any of it."""

from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from sweep_service.scheduling.standings import Standings
from trainables.store import layout
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, History


def possible_winners(cell: CellRecord, histories: Iterable[History]) -> set[str]:
    """The trials of a cell that keep their weights once they have completed.

    They are its finalists on every seed, and the other seeds of a rate that has to run again.
    """
    standings = Standings(cell, histories)
    ended = {e.trial.id for e in standings.searches if e.outcome and e.state != "failed"}
    repeats = (each.trial for each in standings.histories if each.trial.confirms)
    return standings.contenders | {each.id for each in repeats if each.confirms not in ended}


def leftovers(
    folder: RunFolder, histories: Mapping[str, History], thorough: bool = False
) -> dict[str, int]:
    """Path → bytes of what a kill left behind: drafts, dead checkpoints and losers' weights.

    `thorough` adds what costs time to make again: the cache, and failed trials' checkpoints.
    Only names that the product writes are ever among them.
    """
    cells = folder.manifest.cells
    kept = {name for cell in cells for name in possible_winners(cell, histories.values())}
    wanted = {}
    for name, history in histories.items():
        resumes = not history.outcome or (history.state == "failed" and not thorough)
        checkpoint = folder.trial(name).checkpoint() if resumes else None
        # Going on from beyond the stored steps would leave a gap in them.
        if checkpoint and checkpoint.done <= history.done:
            wanted[name] = checkpoint.files

    def is_spare(path: str) -> bool:
        top, *rest = PurePosixPath(path).parts
        if any(map(layout.DRAFT.fullmatch, rest)):
            return True
        if top == layout.INPUTS:
            return thorough
        if top == layout.CACHE:
            return thorough and bool(layout.CACHE_FILE.fullmatch("/".join(rest)))
        if top != layout.TRIALS or not rest or rest[0] not in histories:
            return False
        name, within = rest[0], "/".join(rest[1:])
        has_lost = histories[name].outcome is not None and name not in kept
        if layout.WEIGHTS.fullmatch(within):
            return has_lost
        if layout.SNAPSHOT.fullmatch(within):
            return has_lost and name not in wanted
        if layout.CHECKPOINT_FILE.fullmatch(within):
            return within.rpartition("/")[0] != wanted.get(name)
        return within == "pulse" or (bool(layout.COMMIT.fullmatch(within)) and name not in wanted)

    places = (layout.TRIALS, layout.TRIAL_INDEX, layout.CACHE, layout.INPUTS)
    sizes = {path: size for each in places for path, size in folder.files.sizes(each).items()}
    # A commit goes before its files, so that an interruption leaves none that points at nothing.
    spare = sorted(filter(is_spare, sizes), key=lambda path: "/commits/" not in path)
    return {path: sizes[path] for path in spare}
