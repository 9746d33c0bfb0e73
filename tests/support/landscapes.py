"""Made-up scores over the learning rate and the seed, searched by the real scheduler in memory.

`python -m tests.support.landscapes` prints how often a table tells equal cells apart, and how large
a real lead must be for it to be found.
"""

import math
import random
import tempfile

from sweep_service.reporting.analysis.differences import compare_cells
from sweep_service.reporting.analysis.results import CellGroup, CellResult
from sweep_service.scheduling.replay.recordings import RecordedRun
from sweep_service.scheduling.replay.simulation import simulate
from sweep_service.scheduling.search.cell_search import CellSearch
from tests.support.invented_results import cell
from tests.support.scripted_trials import step_of
from trainables.store.folder import RunFolder

LOW, HIGH = 1e-5, 1.28e-3


def doublings(lr):
    return math.log2(lr / LOW)


def bump(centre, width=1.0, height=0.7):
    """A score against the rate's `doublings`."""
    return lambda x: height * math.exp(-(((x - centre) / width) ** 2) / 2)


def cliff(edge, height=0.7):
    """It is still rising at `edge`, where it has its `height`, and is 0 beyond."""
    rise = bump(edge + 1, 1.5)
    return lambda x: height * rise(x) / rise(edge) * (x <= edge)


def searched(score, seeds=(0,), slots=1, axes=None, total=10, **search):
    """A finished cell. `score(x, seed)` is reached along one curve, and is None if it diverges."""
    settings = {"search": {"lr": {"low": LOW, "high": HIGH}} | search, "seeds": seeds}
    record = cell(axes or {"optimizer": "one"}, settings, total=total, headline=("agg",))

    def run_of(trial):
        steps = []
        for done in range(1, total + 1):
            if (value := score(doublings(trial.lr * done / total), trial.seed)) is None:
                break
            steps.append(step_of(trial.lr, done, total, value))
        return RecordedRun(tuple(steps), diverged=len(steps) < total)

    state = CellSearch(record)
    simulate(state, run_of, slots, random.Random(0))
    return CellResult(record, state.ranking.histories)


def epochs(result):
    return sum(run.done + run.repeated_units for run in result.ranking.histories)


def noisy_cell(generator, axes, noise, lead=0.0, smooth=False, **search):
    """Its true peak is 0.7 + `lead`, at a random rate. Noise is fresh for each rate and seed."""
    centre, height = generator.uniform(1, 6), 0.7 + lead
    shapes = [*(bump(centre, width, height) for width in (0.5, 1, 2)), cliff(centre, height)]
    shape = generator.choice(shapes[1:3] if smooth else shapes)

    def score(x, seed):
        return shape(x) + generator.gauss(0, noise)

    return searched(score, (0, 1, 2), axes=axes, **search)


def differences(results):
    with tempfile.TemporaryDirectory() as empty:
        comparisons = compare_cells(RunFolder(empty), CellGroup(results, {}))
        return [pair for comparison in comparisons for pair in comparison.pairs]


def table(generator, methods, noises, lead=0.0, **search):
    """Each method has an optimizer for each of `noises`. The first of them has the `lead`."""
    return [
        noisy_cell(generator, {"method": m, "optimizer": o}, noise, lead * (o == 0), **search)
        for m in range(methods)
        for o, noise in enumerate(noises)
    ]


def false_alarms(tables, methods, noises, **search):
    """The shares of tables that tell equal cells apart: as reported, and by the plain intervals."""
    generator, told, plain = random.Random(0), 0, 0
    for _ in range(tables):
        gaps = [gap for *_, gap in differences(table(generator, methods, noises, **search))]
        told += any(gap.sign for gap in gaps)
        plain += any(gap.t[0] > 0 and gap.bootstrap[0] > 0 for gap in gaps)
    return told / tables, plain / tables


def power(tables, methods, noises, lead, smooth):
    """The share of a leading cell's comparisons in which its lead counts."""
    generator, found = random.Random(0), []
    for _ in range(tables):
        cells = table(generator, methods, noises, lead, smooth=smooth)
        for first, second, gap in differences(cells):
            if 0 in (optimizers := [m.result.cell.axes["optimizer"] for m in (first, second)]):
                found.append(gap.sign == 1 and optimizers[0] == 0)
    return sum(found) / len(found)


if __name__ == "__main__":
    for methods, noises, search in [
        (1, [0.01] * 2, {}),
        (1, [0.002] * 5, {}),
        (1, [0.03] * 5, {}),
        (1, [0.005, 0.005, 0.005, 0.025, 0.025], {}),
        (3, [0.01] * 5, {}),
        (3, [0.01] * 5, {"sampler": "grid"}),
    ]:
        print(methods, noises, search, false_alarms(200, methods, noises, **search), flush=True)
    for tables, methods, noises in [(100, 1, [0.01] * 2), (10, 3, [0.01] * 5)]:
        for smooth in (True, False):
            leads = (0.04, 0.06, 0.08, 0.1, 0.12, 0.16, 0.2, 0.25)
            found = {lead: power(tables, methods, noises, lead, smooth) for lead in leads}
            print(methods, noises, "smooth" if smooth else "mixed", found, flush=True)
