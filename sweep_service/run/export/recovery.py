"""The table of recovery in a model card."""

from dataclasses import replace

from sweep_service.reporting.analysis.recovery import utility_metric
from sweep_service.reporting.analysis.results import CellResult
from sweep_service.reporting.parts.labels import reduced_note
from sweep_service.reporting.parts.recovery_tables import attacks_table
from sweep_service.reporting.render.markdown import as_markdown
from sweep_service.run.export.redaction import private_paths, redact_paths
from trainables.store.records import Manifest, Step


def recovery_section(result: CellResult, seed: int, step: Step, manifest: Manifest) -> str:
    """Markdown on one seed of a winner, beside all its seeds. Empty if no task is an attack."""
    if not result.recoveries:
        return ""
    if not step.last:
        return "These weights were not attacked; only the last ones of their trial were."
    models = {"These weights": result.recoveries_of(seed)}
    if len(result.cell.settings.seeds) > 1:
        models["Over seeds"] = result.recoveries
    table = attacks_table(models)
    notes = [table.note]
    if (key := utility_metric(result)) and key in (step.metrics or {}):
        notes.append(f"The utility of these weights, {key}, is {(step.metrics or {})[key]:.3f}.")
    if result.is_flattered_by_attack:
        name = result.cell.settings.search.after_attack
        notes.append(f"Their rate was chosen by {name}, which is therefore optimistic.")
    reduced = (note for task in result.cell.attacks for note in result.cell.tasks[task].reduced)
    notes.append(reduced_note(tuple(dict.fromkeys(reduced))).removeprefix("* "))
    rows, note = redact_paths([table.rows, " ".join(notes)], private_paths(manifest.cells))
    return as_markdown(replace(table, rows=rows, note=note)).strip()
