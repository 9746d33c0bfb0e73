"""What may leave the run folder.

People unlearn secrets. So the user's own rows, answers generated from them, and any message that
might quote either are kept out of the report, MLflow and the log, unless `report.quote_rows` is
set. Everything here is decided from the manifest, so it holds for folders of every format.
"""

import re
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.loading.cells import Cell, Sweep
from search_spaces.schema.components import PlugIn
from search_spaces.schema.find_paths import is_data
from search_spaces.schema.settings import GENERATED
from search_spaces.schema.tasks.registry import is_built_in_task
from trainables.store.folder import RunFolder
from trainables.store.layout import MANIFEST
from trainables.store.records import CellRecord, History, Manifest
from trainables.store.redaction.urls import find_credentials, scrub, scrub_text

# The reasons that this program words in full, and so quote nothing.
_FIXED_REASONS = re.compile(
    r"(a perplexity is not finite: )?(a score|the loss|the gradient's norm) is "
    r"(not finite|nan|-?inf|[-+.e\d]+)|its process died|no sign of progress for train\..*"
    r"|No space left on device|Disk quota exceeded"
)
_ERROR_TYPE = re.compile(r"[A-Za-z]*(Error|Exception|BadInput)(?=:)")
# As formats 1 and 2 stored the caution about texts that are cut.
_QUOTED_ROW = re.compile(r", such as the row that (asks|begins) .*", re.DOTALL)


def has_private_rows(cell: Cell) -> bool:
    """False only for a built-in benchmark on its published rows, or on rows that it invents."""
    benchmark = cell.settings.benchmark
    return isinstance(benchmark, PlugIn) or _names_data(benchmark.model_dump(), "benchmark")


def method_has_private_rows(cell: Cell) -> bool:
    """Whether a plug-in method is given `data` or a path, which its words may then quote."""
    method = cell.settings.method
    has_data = isinstance(method, PlugIn) and bool(method.arguments.get("data"))
    return has_data or method.name in cell.plugin_paths


def redacted_cautions(cell: CellRecord, quote_rows: bool) -> list[str]:
    """The warnings that checking the cell gave, less any text that may quote a private row."""
    if quote_rows or not has_private_rows(cell):
        return list(map(scrub_text, cell.cautions))
    if not isinstance(cell.settings.benchmark, PlugIn):
        return [_QUOTED_ROW.sub("", note) for note in cell.cautions]
    notes = [scrub_text(note) for note in cell.cautions if note in cell.harmless_cautions]
    withheld = f"its benchmark has cautions that may quote rows; read `cautions` in {MANIFEST}"
    return notes + [withheld] * (len(notes) < len(cell.cautions))


def redacted_reason(manifest: Manifest, history: History) -> str | None:
    """Why a trial ended or paused. If that may quote a private row, where to read it instead."""
    reason, place = _safe_reason(manifest, history), history.outcome and history.outcome.place
    return f"{reason} (at {place})" if reason and place else reason


def _safe_reason(manifest: Manifest, history: History) -> str | None:
    outcome, trial = history.outcome, history.trial
    if not outcome:
        return history.pause
    reason = outcome.reason and scrub_text(outcome.reason)
    if not reason or manifest.report.quote_rows or outcome.state == "pruned":
        return reason
    cell = next(cell for cell in manifest.cells if cell.id == trial.cell)
    # A task or a method may read files of its own.
    reads_files = method_has_private_rows(cell) or _names_data(cell.settings.model_dump(), "")
    is_plugin_task = trial.task and not is_built_in_task(trial.task)
    if not (has_private_rows(cell) or reads_files or cell.plugin_paths or is_plugin_task):
        return reason
    if outcome.state == "completed":
        is_plugin = is_plugin_task or isinstance(cell.settings.method, PlugIn)
        is_safe = not is_plugin or re.fullmatch(r"[a-z_]+", reason)
    else:
        is_safe = _FIXED_REASONS.fullmatch(reason)
    if is_safe:
        return reason
    summary = "out of memory" if outcome.cause == "memory" else "stopped"
    summary = match[0] if (match := _ERROR_TYPE.match(reason)) else summary
    path = f"trials/{trial.id}/outcomes/{history.attempts:04}.json"
    return f"{summary}; its message may quote private rows, and stays in {path}"


def check_no_credentials(folder: RunFolder | None, sweep: Sweep) -> None:
    """Refuse credentials among the settings, which workers read from the manifest.

    One that an earlier release has stored there already does not stop its sweep.
    """
    stored = folder.manifest.cells if folder and folder.has_sweep else ()
    known = set(find_credentials([cell.settings.model_dump() for cell in stored]))
    values = [cell.settings.model_dump() for cell in sweep.cells]
    values += [] if stored else [{"description": sweep.settings.description}]
    for address in find_credentials(values):
        if address not in known:
            raise BadInput(
                f"of an address among the settings, only {scrub(address)} is known to be "
                "harmless; the rest may be a credential, and would be stored in the run folder. "
                "Remove it, or have the plug-in read it from an environment variable"
            )


def _names_data(value: Any, key: str) -> bool:
    if is_data(key):
        return value not in (None, GENERATED)
    inner = value.items() if isinstance(value, dict) else ()
    return any(_names_data(item, f"{key}.{name}".lstrip(".")) for name, item in inner)
