"""What `sweep logs DIR` shows. It may quote private rows, so it goes to no report and no MLflow."""

import re

from search_spaces.errors import BadInput, did_you_mean
from sweep_service.reporting.parts.tables import Table, format_lr
from trainables.store.folder import RunFolder
from trainables.store.layout import TRIALS
from trainables.store.redaction.secrets import redact
from trainables.store.trial_log import read_logs

# A terminal would act on these, and the folder may be someone else's.
_CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def trials_table(folder: RunFolder) -> Table:
    """Every trial's id, with what tells it from the others."""
    rows = []
    for name, run in folder.histories(brief=True).items():
        trial = run.trial
        model = trial.role.title() if trial.role else folder.cells[trial.cell].title
        what = [redact(model), trial.task or trial.stage, format_lr(trial.lr), str(trial.seed)]
        rows.append([name, *what, run.state])
    return Table(["Trial", "Cell", "Stage", "Rate", "Seed", "State"], rows)


def trial_output(folder: RunFolder, trial_id: str) -> str:
    """What each rank of each attempt printed, and how the attempt ended, with any traceback."""
    folder.manifest  # noqa: B018  It refuses a folder that holds no sweep.
    if trial_id not in (names := folder.files.names(TRIALS)):
        raise BadInput(f"--trial: {did_you_mean('trial', trial_id, names)}")
    logs, outcomes = read_logs(folder.files, trial_id), folder.trial(trial_id).outcomes()
    parts = [] if logs else [f"--- {trial_id} has printed nothing"]
    for attempt in sorted({attempt for attempt, _ in logs} | outcomes.keys()):
        for rank in (rank for number, rank in logs if number == attempt):
            parts += [f"--- attempt {attempt}, rank {rank}", logs[attempt, rank]]
        if outcome := outcomes.get(attempt):
            ending = ": ".join(filter(None, [outcome.state, outcome.reason]))
            parts += [f"--- attempt {attempt} {ending}" if attempt else f"--- {ending}"]
            parts += filter(None, [outcome.traceback])
    text = "".join(part.removesuffix("\n") + "\n" for part in parts)
    return redact(_CONTROLS.sub("", re.sub(r"\r\n?", "\n", text)))
