"""Finding the faults of a sweep's plug-ins, without refusing one that is right."""

import inspect
import time
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

from search_spaces.errors import BadInput
from search_spaces.schema.components import PlugIn
from search_spaces.schema.tasks.base import PlugInTask
from trainables.errors import Diverged
from trainables.interfaces import Benchmark
from trainables.modeling.devices import select_device
from trainables.modeling.loading.pretrained import load_meta_model
from trainables.plugins.imports import load_implementation
from trainables.plugins.tracebacks import is_about_tensors, is_outage, quoted_lines, users_lines
from trainables.runtime.dry_run.child import in_child
from trainables.runtime.dry_run.stages import RunningTask, Scoring, Stage, Training
from trainables.runtime.dry_run.value_reads import ValueReads
from trainables.runtime.dry_run.wrong_names import is_wrong_name, suggestion
from trainables.runtime.failures import error_outcome
from trainables.runtime.local_process import as_only_rank
from trainables.runtime.preflight import existing_weights
from trainables.store.hashing import digest
from trainables.store.records import CellRecord

_QUICK_CPU_SECONDS, _FULL_CPU_SECONDS = 10, 20
_MAX_FULL_PARAMETERS = 200_000_000
# After this, a plug-in is not run again with further arguments.
_SECONDS_FOR_VARIANTS = 20


@dataclass(frozen=True)
class Failure:
    """What a stage raised, in a form that can leave its process."""

    kind: str
    message: str
    lines: list[tuple[str, int]]
    """The user's files and lines that it came through."""
    is_wrong_name: bool
    quotes_no_row: bool
    may_be_accident: bool
    may_depend_on_weights: bool


@dataclass(frozen=True)
class Fault:
    """A plug-in's failure in a dry run. `stage.run()` raises it again, in this process."""

    stage: Stage
    failure: Failure
    is_certain: bool
    """Whether a trial would fail too. Otherwise the stand-in for its model may be to blame."""

    def describe(self, may_quote_rows: bool) -> str:
        failure, names = self.failure, " with ".join(p.name for p in self.stage.plugins)
        shown = may_quote_rows or failure.quotes_no_row
        message = failure.message if shown else "(withheld, since it may quote private rows)"
        lines = quoted_lines(failure.lines or _definitions(self.stage))
        return f"{names} fails in a dry run:\n{lines}\n{failure.kind}: {message}"


def find_faults(
    cells: Sequence[CellRecord],
    benchmark_of: Callable[[CellRecord], Benchmark],
    has_gpu: bool,
    on_this_machine: bool,
) -> Iterator[Fault]:
    """Run each plug-in of the cells, and yield those that fail.

    A plug-in first runs on a narrow model with random weights. A misspelt name or a wrong call
    there is certain. Any other error may be the stand-in's doing, so a model that is small enough
    then runs it in full. It is certain if it comes again at the same line, on the machine and
    device that trials will use, and on weights that are the real ones or cannot have mattered.
    """
    started, seen = time.monotonic(), set()
    for stage in (stage for cell in cells for stage in _stages(cell, benchmark_of(cell))):
        names = digest([plugin.name for plugin in stage.plugins])
        variant = digest(stage.plugins, stage.source.digest, stage.cell.data)
        is_late = time.monotonic() - started > _SECONDS_FOR_VARIANTS
        if variant in seen or (names in seen and is_late):
            continue
        seen |= {names, variant}
        train = stage.cell.settings.train
        is_alike = on_this_machine and select_device(train.device, has_gpu) == "cpu"
        is_drawn = bool(stage.cell.settings.search.space)  # Its trials have other settings.
        if fault := _examine(stage, is_alike and train.workers == 1 and not is_drawn):
            yield fault


def _stages(cell: CellRecord, benchmark: Benchmark) -> Iterator[Stage]:
    settings = cell.settings
    if trained := tuple(s for s in (settings.method, settings.optimizer) if isinstance(s, PlugIn)):
        yield Training(cell, benchmark, trained)
    if isinstance(settings.benchmark, PlugIn):
        yield Scoring(cell, benchmark, (settings.benchmark,))
    for task in settings.tasks.values():
        if isinstance(task, PlugInTask):
            yield RunningTask(cell, benchmark, (task,))


def _examine(stage: Stage, is_like_a_trial: bool) -> Fault | None:
    # Imports the architecture's code once, and not in each child.
    size = load_meta_model(existing_weights(stage.source)).num_parameters()
    quick = in_child(partial(_attempt, stage), _QUICK_CPU_SECONDS)
    if not isinstance(quick, Failure):
        return None
    if quick.is_wrong_name or size > _MAX_FULL_PARAMETERS:
        return Fault(stage, quick, quick.is_wrong_name)
    full_stage = replace(stage, full=True)
    full = in_child(partial(_attempt, full_stage), _FULL_CPU_SECONDS)
    if not isinstance(full, Failure):
        return None if full else Fault(stage, quick, False)
    repeats = (full.kind, full.lines) == (quick.kind, quick.lines) and not full.may_be_accident
    is_real = is_like_a_trial and (stage.has_real_weights or not full.may_depend_on_weights)
    return Fault(full_stage, full, full.is_wrong_name or (repeats and is_real))


def _attempt(stage: Stage) -> Failure | bool:
    """How it failed; True if it ran to its end; False if it shows nothing about the plug-in."""
    packages = {plugin.name.partition(":")[0].partition(".")[0] for plugin in stage.plugins}
    reads = ValueReads(packages)
    one_cpu = stage.cell.settings.train.model_copy(update={"device": "cpu", "cpus_per_worker": 1})
    try:
        with as_only_rank(one_cpu), reads if stage.full else nullcontext():
            stage.run()
    except (Diverged, BdbQuit):
        return False
    except Exception as error:
        outcome = error_outcome(error)
        if outcome.cause in ("memory", "disk"):
            return False
        is_name, lines = is_wrong_name(error, packages), users_lines(error, packages)
        return Failure(
            kind=type(error).__name__,
            message=str(outcome.reason).partition(": ")[2] + (suggestion(error) if is_name else ""),
            lines=lines,
            is_wrong_name=is_name,
            quotes_no_row=is_name or is_about_tensors(error) or _is_our_refusal(error, lines),
            may_be_accident=is_outage(error),
            may_depend_on_weights=reads.could_cause(error, stage.gives_numbers),
        )
    return True


def _is_our_refusal(error: Exception, lines: list[tuple[str, int]]) -> bool:
    """Of what a plug-in returned, such as a loss that is not one number."""
    return isinstance(error, BadInput) and not lines


def _definitions(stage: Stage) -> list[tuple[str, int]]:
    """Where the plug-ins are defined, for an error that came after they had returned."""
    places = []
    for code in map(load_implementation, stage.plugins):
        with suppress(OSError, TypeError):  # It has no source.
            places.append((inspect.getfile(code), inspect.getsourcelines(code)[1]))
    return places
