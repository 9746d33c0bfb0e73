"""`sweep export`: choosing a winner's weights, and writing them with a model card."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from search_spaces.documents import within
from search_spaces.errors import BadInput, unknown
from sweep_service.model_card import model_card
from sweep_service.privacy import shown_cautions
from sweep_service.publishing import WITHHELD, public_settings
from sweep_service.reporting.outdated import outdated_notes
from sweep_service.reporting.results import CellResult, Results
from trainables.modeling.export_record import ExportRecord
from trainables.modeling.model_files import ADAPTER_CONFIG, model_json
from trainables.store.files import LocalFiles
from trainables.store.folder import RunFolder
from trainables.store.records import CellRecord, History, Step, Trial

if TYPE_CHECKING:
    from trainables.export import TrialModel

_HOLDS_ORIGINAL = "base/ holds Original, which knows all that was unlearned"
_NAMES_A_PATH = (
    f"{ADAPTER_CONFIG} names Original by its local path, as peft requires; "
    "use --merge for a model that is to be published"
)
_ROUNDS_OTHERWISE = (
    "the scores are those of the adapter before merging. Under bf16, merged weights round away "
    "part of a small update, and so may forget less; `sweep evaluate` gives this model's own scores"
)


@dataclass(frozen=True)
class Choice:
    result: CellResult
    run: History
    step: Step
    weights: str
    """Their path in the run folder."""

    @property
    def name(self) -> str:
        suffix = "" if self.step.last else f"-step{self.step.done}"
        return f"{self.result.cell.id}-seed{self.run.trial.seed}{suffix}"


def choose(folder: RunFolder, cell: str | None, seed: int | None, step: int | None) -> Choice:
    results = Results(folder).cells
    result = _best(results) if cell is None else _named(results, cell)
    title = result.cell.title
    if not result.cell.ends_in_a_model:
        raise BadInput(
            f"{title} does not end in one ordinary model: its scores come from several models, "
            "or from more than weights, so no export would give them; choose another --cell"
        )
    if not result.winner:
        raise BadInput(f"{title} has no completed trial; see `sweep status`")
    runs = {run.trial.seed: run for run in result.winner.completed}
    if seed is not None and seed not in runs:
        raise BadInput(f"--seed: the winner of {title} has completed the seeds {list(runs)} only")
    run = result.winner.search if seed is None else runs[seed]
    own = folder.trial(run.trial.id)
    if step in (None, run.done):
        return Choice(result, run, run.steps[-1], own.weights)
    kept = {each.done: each for each in run.steps if folder.files.exists(own.snapshot(each.done))}
    if step not in kept:
        steps = sorted({*kept, run.done})
        raise BadInput(f"--step: {title} kept its weights after these steps only: {steps}")
    return Choice(result, run, kept[step], own.snapshot(step))


def trial_model(folder: RunFolder, choice: Choice) -> "TrialModel":
    from trainables.export import TrialModel  # Imports torch, which a refusal need not wait for.

    trial = choice.run.trial
    return TrialModel(folder, trial, choice.weights, _record(choice.result.cell, trial))


def export(
    folder: RunFolder, choice: Choice, out: str, merge: bool, with_original: bool = False
) -> dict[str, Any]:
    """The folder appears whole or not at all."""
    if "://" in out:
        raise BadInput("--out must be a local folder")
    final = Path(LocalFiles(out).url)
    if final.exists() and (not final.is_dir() or any(final.iterdir()) or final == Path.cwd()):
        raise BadInput(f"{final} is in use; remove it, or choose another --out")
    parent = LocalFiles(str(final.parent))
    parent.check_writable()
    cell, trial = choice.result.cell, choice.run.trial
    has_adapter = bool(cell.trial_settings(trial.sampled).train.lora)
    as_adapter = has_adapter and not merge
    if with_original and not as_adapter:
        raise BadInput("--with-original is for an adapter, and this is a whole model; leave it out")
    outdated = [note.removesuffix(".") for note in outdated_notes(folder.manifest)]
    cautions = shown_cautions(cell, quote_rows=False)
    document: dict[str, Any] = {
        "path": str(final),
        "kind": "adapter" if as_adapter else "model",
        "cell": cell.axes,
        "trial": trial.id,
        "lr": trial.lr,
        "seed": trial.seed,
        "step": choice.step.done,
        "metrics": choice.step.metrics or {},
        "warnings": [*outdated, *choice.result.warnings, *cautions, *cell.reduced],
    }
    model = trial_model(folder, choice)
    with parent.staged(final.name) as draft:
        if as_adapter:
            sample = model.write_adapter(draft, final, with_original)
            document["warnings"] += [_HOLDS_ORIGINAL] * with_original
        else:
            sample = model.write_whole(draft)
            document["warnings"] += [_ROUNDS_OTHERWISE] * (has_adapter and cell.bf16)
        card = model_card(folder.manifest, cell, trial, document, sample, with_original)
        (draft / "README.md").write_text(card, encoding="utf-8")
        base = model_json(str(draft), None, ADAPTER_CONFIG).get("base_model_name_or_path")
    document["warnings"] += [_NAMES_A_PATH] * Path(base or "").is_absolute()
    return document


def _record(cell: CellRecord, trial: Trial) -> ExportRecord:
    settings = cell.trial_settings(trial.sampled)
    # What follows from the `model` section must follow from that of whoever scores the export.
    derived = type(settings.benchmark).model_construct().for_model(settings.model).model_fields_set
    benchmark = {
        key: value
        for key, value in public_settings(settings).items()
        if within(key, "benchmark") and key.split(".")[1] not in derived
    }
    return ExportRecord(
        template=settings.model.template,
        precision="bf16" if cell.bf16 else "fp32",
        benchmark={key: value for key, value in benchmark.items() if value != WITHHELD},
        withheld=tuple(key for key, value in benchmark.items() if value == WITHHELD),
    )


def _named(results: list[CellResult], name: str) -> CellResult:
    by_name = {each.cell.title: each for each in results} | {each.cell.id: each for each in results}
    if name not in by_name:
        raise BadInput(f"--cell: {unknown('cell', name, [each.cell.id for each in results])}")
    return by_name[name]


def _best(results: list[CellResult]) -> CellResult:
    """The best mean over seeds, among the cells that have a model to give."""
    able = [each for each in results if each.winner and each.cell.ends_in_a_model]
    # Cells that forget different topics share Original's scores, but are no rivals.
    kinds = {
        (each.cell.references["original"].scored_by, each.cell.settings.benchmark.model_dump_json())
        for each in able
    }
    if len(kinds) > 1:
        names = ", ".join(each.cell.id for each in able)
        raise BadInput(f"the cells' scores do not compare, so give --cell: one of {names}")
    return max(able, key=lambda result: result.rank, default=results[0])
