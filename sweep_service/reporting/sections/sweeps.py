"""What a report on several sweeps says of the sweeps themselves."""

import json
from collections.abc import Iterator, Sequence

from search_spaces.loading.published import deciding_settings
from sweep_service.reporting.analysis.results import CellResult
from sweep_service.reporting.analysis.several_sweeps import NamedSweep
from sweep_service.reporting.parts.tables import ABSENT, Table, format_count
from sweep_service.reporting.sections.base import GroupContext
from trainables.store.redaction.urls import scrub, scrub_text

_SEARCH = {"lr", "trials", "sampler", "pruning"}


def sweep_parts(sweeps: Sequence[NamedSweep]) -> Iterator[Table]:
    rows = []
    for sweep in sweeps:
        results = sweep.results
        place = [scrub_text(results.folder.files.url), results.manifest.id]
        state = results.outcome or "unfinished"
        rows.append([sweep.name, state, format_count(len(results.cells)), *place])
    note = "Each sweep's own report has its tasks, generations, compute and full settings."
    yield Table(["Sweep", "State", "Cells", "Folder", "Id"], rows, note, "sweeps", "Sweeps")


def setting_parts(context: GroupContext) -> Iterator[Table]:
    """The settings in which the group's cells differ, since two of one name need not be alike."""
    settings = {result: _settings(result) for result in context.group.cells}
    keys = dict.fromkeys(key for each in settings.values() for key in each)
    varying = [k for k in keys if len({each[k] for each in settings.values() if k in each}) > 1]
    varying = [key for key in varying if key not in ("method.name", "optimizer.name")]
    rows = [
        [result.cell.title, *(each.get(key, ABSENT) for key in varying)]
        for result, each in settings.items()
        if varying
    ]
    note = "A lead may come from these, and not from the method or the optimizer."
    yield Table(["Cell", *varying], rows, note, "settings", "Settings that differ")


def _settings(result: CellResult) -> dict[str, str]:
    cell = result.cell
    sampled = result.winner.search.trial.sampled if result.winner else {}
    values = deciding_settings(cell.settings, sampled) | {"seeds": cell.settings.seeds}
    values |= {
        f"search.{k}": v for k, v in cell.settings.search.model_dump(include=_SEARCH).items()
    }
    values |= {f"code of {name}": digest[:8] for name, digest in cell.code.items()}
    return {k: v if isinstance(v, str) else json.dumps(v) for k, v in scrub(values).items()}
