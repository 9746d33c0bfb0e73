"""What a trial's run is called. MLflow cuts a name's end, so what tells trials apart is first."""

from sweep_service.reporting.parts.tables import format_lr
from trainables.store.records import CellRecord, History, Manifest, Trial
from trainables.store.redaction.urls import scrub


def run_name(manifest: Manifest, cell: CellRecord, history: History, subject: Trial | None) -> str:
    """Such as `lr=1e-5 beta=0.1 seed=0, pruned at epoch 2 · npo × soap`.

    `subject` is the trial whose model a task is run on.
    """
    trial = history.trial
    if subject:
        model = trial.role or searched_settings(subject, with_seed=True)
        name = f"{trial.task} on {model}"
    elif trial.role:
        name = f"{trial.role} ({trial.stage})"
    else:
        name = describe_trial(cell, trial)
    if history.state in ("pruned", "diverged", "failed"):
        name += f", {describe_state(cell, history)}"
    if trial.role:
        references = (each.references.get(trial.role) for each in manifest.cells)
        is_only_one = len({reference.scored_by for reference in references if reference}) < 2
        return name if is_only_one else f"{name} · as in {scrub(cell.title)}"
    return f"{name} · {scrub(cell.title)}"


def searched_settings(trial: Trial, with_seed: bool = False) -> str:
    """The rate and the draw from `search.space`, such as `lr=1e-5 beta=0.1`."""
    last_parts = [key.rpartition(".")[2] for key in trial.sampled]
    words = [f"lr={format_lr(trial.lr)}"] if trial.lr else []
    for short, (key, value) in zip(last_parts, scrub(trial.sampled).items(), strict=True):
        name = short if last_parts.count(short) == 1 and short not in ("lr", "seed") else key
        words.append(f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}")
    return " ".join(words + [f"seed={trial.seed}"] * with_seed)


def describe_trial(cell: CellRecord, trial: Trial) -> str:
    return searched_settings(trial, with_seed=True) + _why_repeated(cell, trial)


def describe_state(cell: CellRecord, history: History) -> str:
    if history.state != "pruned":
        return history.state
    return f"pruned at {cell.unit} {history.done}" if history.done else "pruned before it began"


def _why_repeated(cell: CellRecord, trial: Trial) -> str:
    """Why a rate is trained twice on one seed."""
    if trial.stops_early:
        return f", up to its best {cell.unit} ({trial.total})"
    is_again = trial.seed == cell.settings.seeds[0] or trial.id.endswith("-again")
    return ", again for its weights" if trial.confirms and is_again else ""
