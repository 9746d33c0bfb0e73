"""`sweep export`: choosing a winner's weights, and writing them with a model card."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search_spaces.errors import BadInput, did_you_mean
from search_spaces.schema.documents import is_within
from sweep_service.privacy import redacted_cautions
from sweep_service.reporting.analysis.results import CellResult, Results
from sweep_service.run.export.model_card import model_card
from sweep_service.run.export.recovery import recovery_section
from sweep_service.run.export.redaction import WITHHELD, redact_settings
from trainables.modeling.devices import scores_in_bf16
from trainables.modeling.loading.export_record import ExportRecord
from trainables.modeling.loading.model_files import ADAPTER_CONFIG, model_json
from trainables.rescoring.notices import old_scoring_warnings
from trainables.rescoring.own_balance import earlier_balance_warnings
from trainables.store.files.local import LocalFiles
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, History, Step, Trial

if TYPE_CHECKING:
    from trainables.runtime.export import TrialModel

_BASE_WARNING = "base/ holds Original, which knows all that was unlearned"
_LOCAL_PATH_WARNING = (
    f"{ADAPTER_CONFIG} names Original by its local path, as peft requires; "
    "use --merge for a model that is to be published"
)


@dataclass(frozen=True)
class SelectedWeights:
    """The weights of one seed of a cell's winner, after one step."""

    result: CellResult
    run: History
    step: Step
    weights: str
    """Their path in the run folder."""

    @property
    def name(self) -> str:
        suffix = "" if self.step.last else f"-step{self.step.done}"
        return f"{self.result.cell.versioned_id}-seed{self.run.trial.seed}{suffix}"


def select_weights(
    folder: RunFolder, cell: str | None, seed: int | None, step: int | None
) -> SelectedWeights:
    results = Results(folder).cells
    result = _best_cell(results) if cell is None else _cell_named(results, cell)
    title = result.cell.title
    if not result.cell.ends_in_a_model:
        raise BadInput(
            f"{title} does not end in one ordinary model: its scores come from several models, "
            "or from more than weights, so no export would give them; choose another --cell"
        )
    if not (runs := {run.trial.seed: run for run in result.runs}):
        raise BadInput(f"{title} has no winner with a completed trial; see `sweep status`")
    if seed is not None and seed not in runs:
        raise BadInput(f"--seed: the winner of {title} has completed the seeds {list(runs)} only")
    run = result.runs[0] if seed is None else runs[seed]
    if run.weights_dropped:
        raise BadInput(f"the winner of {title} has yet to be trained again; see `sweep status`")
    saved = folder.trial(run.trial.id)
    if step in (None, run.done):
        return SelectedWeights(result, run, run.steps[-1], saved.weights)
    kept = {s.done: s for s in run.steps if folder.files.exists(saved.snapshot(s.done))}
    if step not in kept:
        steps = sorted({*kept, run.done})
        raise BadInput(f"--step: {title} kept its weights after these steps only: {steps}")
    return SelectedWeights(result, run, kept[step], saved.snapshot(step))


def trial_model(folder: RunFolder, selected: SelectedWeights) -> "TrialModel":
    from trainables.runtime.export import TrialModel  # Imports torch.

    trial = selected.run.trial
    return TrialModel(folder, trial, selected.weights, _export_record(selected.result.cell, trial))


def write_export(
    folder: RunFolder, selected: SelectedWeights, out: str, merge: bool, with_original: bool = False
) -> dict[str, Any]:
    """Write the model or adapter and its card to `out`, which appears whole or not at all."""
    if "://" in out:
        raise BadInput("--out must be a local folder")
    final = Path(LocalFiles(out).url)
    if final.exists() and (not final.is_dir() or any(final.iterdir()) or final == Path.cwd()):
        raise BadInput(f"{final} is in use; remove it, or choose another --out")
    parent = LocalFiles(str(final.parent))
    parent.check_writable()
    cell, trial = selected.result.cell, selected.run.trial
    has_adapter = bool(cell.trial_settings(trial.sampled).train.lora)
    as_adapter = has_adapter and not merge
    if with_original and not as_adapter:
        raise BadInput("--with-original is for an adapter, and this is a whole model; leave it out")
    notes = old_scoring_warnings(folder.manifest) + earlier_balance_warnings(folder.manifest)
    outdated = [note.removesuffix(".") for note in notes]
    cautions = redacted_cautions(cell, quote_rows=False)
    document: dict[str, Any] = {
        "path": str(final),
        "kind": "adapter" if as_adapter else "model",
        "cell": cell.axes,
        "trial": trial.id,
        "lr": trial.lr,
        "seed": trial.seed,
        "step": selected.step.done,
        "metrics": selected.step.metrics or {},
        "no_better_than_original": selected.result.no_better_than_original,
        "warnings": [*outdated, *selected.result.warnings, *cautions, *cell.reduced],
    }
    recovery = recovery_section(selected.result, trial.seed, selected.step, folder.manifest)
    model = trial_model(folder, selected)
    with parent.staging(final.name) as draft:
        if as_adapter:
            sample = model.write_adapter(draft, final, with_original)
            document["warnings"] += [_BASE_WARNING] * with_original
        else:
            sample = model.write_whole(draft)
        card = model_card(folder.manifest, cell, trial, document, sample, with_original, recovery)
        (draft / "README.md").write_text(card, encoding="utf-8")
        base = model_json(str(draft), None, ADAPTER_CONFIG).get("base_model_name_or_path")
    document["warnings"] += [_LOCAL_PATH_WARNING] * Path(base or "").is_absolute()
    return document


def _export_record(cell: CellRecord, trial: Trial) -> ExportRecord:
    settings = cell.trial_settings(trial.sampled)
    # What follows from the `model` section must follow from that of whoever scores the export.
    derived = type(settings.benchmark).model_construct().for_model(settings.model).model_fields_set
    benchmark = {
        key: value
        for key, value in redact_settings(settings).items()
        if is_within(key, "benchmark") and key.split(".")[1] not in derived
    }
    return ExportRecord(
        template=settings.model.template,
        precision="bf16" if scores_in_bf16(settings.train, cell.bf16) else "fp32",
        benchmark={key: value for key, value in benchmark.items() if value != WITHHELD},
        withheld=tuple(key for key, value in benchmark.items() if value == WITHHELD),
    )


def _cell_named(results: list[CellResult], name: str) -> CellResult:
    by_id = {result.cell.id: result for result in results}
    by_name = {result.cell.title: result for result in results} | by_id
    if name not in by_name:
        raise BadInput(f"--cell: {did_you_mean('cell', name, by_id)}")
    return by_name[name]


def _best_cell(results: list[CellResult]) -> CellResult:
    """The cell with the best mean over seeds, among those that have a model to export."""
    exportable = [result for result in results if result.winner and result.cell.ends_in_a_model]
    cells = [result.cell for result in exportable]
    # Cells that forget different topics share Original's scores, but cannot be compared.
    criteria = {cell.criterion for cell in cells}
    if len(criteria) > 1 or len({cell.references["original"].scored_by for cell in cells}) > 1:
        names = ", ".join(cell.id for cell in cells)
        raise BadInput(f"the cells' scores do not compare, so give --cell: one of {names}")
    ranked = [result for result in exportable if result.is_ranked]
    return max(ranked or exportable, key=lambda result: result.rank, default=results[0])
