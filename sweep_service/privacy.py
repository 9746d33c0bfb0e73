"""What may leave the run folder.

People unlearn secrets. So the user's own rows, answers generated from them, and any message that
might quote either are kept out of the report, MLflow and the log, unless `report.quote_rows` is
set. All is told from the manifest, so it holds for folders of every format.
"""

import re
from typing import Any

from search_spaces.cells import Cell, Sweep
from search_spaces.errors import BadInput
from search_spaces.loading import is_data
from search_spaces.settings import GENERATED, PlugIn
from trainables.store.addresses import scrubbed, scrubbed_text, with_credentials
from trainables.store.folder import RunFolder
from trainables.store.layout import MANIFEST
from trainables.store.records import CellRecord, History, Manifest

# The reasons that are all in the product's own words.
_OWN_WORDS = re.compile(
    r"(a perplexity is not finite: )?(a score|the loss|the gradient's norm) is "
    r"(not finite|nan|-?inf|[-+.e\d]+)|its process died|no sign of progress for train\..*"
    r"|No space left on device|Disk quota exceeded"
)
_KIND_OF_ERROR = re.compile(r"[A-Za-z]*(Error|Exception|BadInput)(?=:)")
# As formats 1 and 2 stored the caution about texts that are cut.
_QUOTED_ROW = re.compile(r", such as the row that (asks|begins) .*", re.DOTALL)


def has_private_rows(cell: Cell) -> bool:
    """False only for a built-in benchmark on its published rows, or on rows that it invents."""
    benchmark = cell.settings.benchmark
    return isinstance(benchmark, PlugIn) or _names_data(benchmark.model_dump(), "benchmark")


def method_has_rows(cell: Cell) -> bool:
    """Whether a plug-in method is given `data` of its own, which its words may then quote."""
    method = cell.settings.method
    return isinstance(method, PlugIn) and bool(method.arguments.get("data"))


def shown_cautions(cell: CellRecord, quote_rows: bool) -> list[str]:
    if quote_rows or not has_private_rows(cell):
        return list(map(scrubbed_text, cell.cautions))
    if not isinstance(cell.settings.benchmark, PlugIn):
        return [_QUOTED_ROW.sub("", note) for note in cell.cautions]
    notes = [scrubbed_text(note) for note in cell.cautions if note in cell.harmless_cautions]
    withheld = f"its benchmark has cautions that may quote rows; read `cautions` in {MANIFEST}"
    return notes + [withheld] * (len(notes) < len(cell.cautions))


def shown_reason(manifest: Manifest, history: History) -> str | None:
    """Why a trial ended or paused; or, if that may quote a private row, where to read it."""
    outcome, trial = history.outcome, history.trial
    if not outcome:
        return history.pause
    reason = outcome.reason and scrubbed_text(outcome.reason)
    if not reason or manifest.report.quote_rows or outcome.state == "pruned":
        return reason
    cell = next(each for each in manifest.cells if each.id == trial.cell)
    # A task or a method may read files of its own.
    reads_files = method_has_rows(cell) or _names_data(cell.settings.model_dump(), "")
    if not (has_private_rows(cell) or reads_files):
        return reason
    if outcome.state == "completed":
        is_plain = not isinstance(cell.settings.method, PlugIn) or re.fullmatch(r"[a-z_]+", reason)
    else:
        is_plain = _OWN_WORDS.fullmatch(reason)
    if is_plain:
        return reason
    kind = "out of memory" if outcome.cause == "memory" else "stopped"
    kind = found[0] if (found := _KIND_OF_ERROR.match(reason)) else kind
    path = f"trials/{trial.id}/outcomes/{history.attempts:04}.json"
    return f"{kind}; its message may quote private rows, and stays in {path}"


def check_addresses(folder: RunFolder | None, sweep: Sweep) -> None:
    """Refuse credentials among the settings, which workers read from the manifest.

    One that an earlier release has stored there already does not stop its sweep.
    """
    stored = folder.manifest.cells if folder and folder.holds_a_sweep else ()
    known = set(with_credentials([cell.settings.model_dump() for cell in stored]))
    given = [cell.settings.model_dump() for cell in sweep.cells]
    given += [] if stored else [{"description": sweep.outline.description}]
    for address in with_credentials(given):
        if address not in known:
            raise BadInput(
                f"of an address among the settings, only {scrubbed(address)} is known to be "
                "harmless; the rest may be a credential, and would be stored in the run folder. "
                "Remove it, or have the plug-in read it from an environment variable"
            )


def _names_data(value: Any, key: str) -> bool:
    if is_data(key):
        return value not in (None, GENERATED)
    inner = value.items() if isinstance(value, dict) else ()
    return any(_names_data(each, f"{key}.{name}".lstrip(".")) for name, each in inner)
