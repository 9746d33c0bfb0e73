"""The sweeps in a folder or on a cluster, for `sweep list`."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from search_spaces.errors import BadInput
from sweep_service.cluster.jobs import SweepJob
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.time_left import format_duration
from sweep_service.reporting.live.status import overview
from sweep_service.reporting.parts.tables import ABSENT, Table
from trainables.store.files.factory import open_files
from trainables.store.files.local import LocalFiles
from trainables.store.folder import RunFolder
from trainables.store.layout import MANIFEST, SWEEP_FILE, TRIALS
from trainables.store.lease import live_lease
from trainables.store.redaction.secrets import redact

Entry = dict[str, Any]
# How many folders down to look. A home folder is too large to search to the bottom.
_DEPTH = 3


def folder_entries(path: str) -> list[Entry]:
    """An entry for each run folder at or below `path`."""
    files = open_files(path)
    if isinstance(files, LocalFiles) and not Path(files.url).is_dir():
        raise BadInput(f"{files.url} is not a folder; name the one that holds your run folders")
    return list(map(_entry, _run_folders(files.url, _DEPTH)))


def job_entries(jobs: Iterable[SweepJob]) -> list[Entry]:
    """Where this machine cannot read a job's folder, its entry says only whether it has ended."""
    entries = []
    for job in jobs:
        entry = _entry(job.out)
        if "error" in entry:
            entry |= {"name": job.name, "state": "ended" if job.has_ended else "running"}
        elif not job.has_ended:  # It may still be making its checks.
            entry["state"] = "running"
        entries.append(entry | {"job": job.id})
    return entries


def entries_table(entries: Sequence[Entry]) -> Table:
    has_jobs = any("job" in entry for entry in entries)

    def row(entry: Entry) -> list[str]:
        trials = "{done}/{total}".format(**entry["progress"]) if entry["progress"] else ABSENT
        left = format_duration(entry["seconds_left"]) if entry["seconds_left"] else ABSENT
        job = [entry.get("job") or ABSENT] * has_jobs
        return [entry["name"], entry["state"], trials, left, *job, entry["out"]]

    header = ["Sweep", "State", "Trials", "Time left", *["Job"] * has_jobs, "Folder"]
    errors = "\n".join(entry["error"] for entry in entries if "error" in entry)
    return Table(header, list(map(row, entries)), errors)


def _run_folders(url: str, depth: int) -> Iterator[str]:
    try:
        names = open_files(url).names("")
    except OSError:  # Such as a colleague's private folder.
        if depth == _DEPTH:
            raise
        return
    # Other programs have manifests too.
    if MANIFEST in names and (SWEEP_FILE in names or TRIALS in names):
        yield url
        return
    for name in names if depth else ():
        with suppress(BadInput):  # A name that no run folder can have.
            yield from _run_folders(f"{url}/{name}", depth - 1)


def _entry(url: str) -> Entry:
    """One folder that is damaged, or of a later release, does not hide the others."""
    try:
        folder = RunFolder(url)
        results = Results(folder, folder.histories(brief=True))
        return {"out": url} | overview(results, live=live_lease(folder.files) is not None)
    except (BadInput, OSError) as error:
        unknown = {"state": "unreadable", "progress": None, "seconds_left": None}
        name = url.rpartition("/")[2]
        return {"out": url, "name": name, **unknown, "error": redact(str(error))}
