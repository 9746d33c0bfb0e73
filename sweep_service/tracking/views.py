"""A sweep's saved views of MLflow's table of runs, and the addresses of its pages."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal
from urllib.parse import quote

from search_spaces.schema.sweep import Tracking
from sweep_service.tracking import mlflow_compat
from sweep_service.tracking.entries import milliseconds
from trainables.store.checksums import read_record, write_record
from trainables.store.corruption import CorruptFile
from trainables.store.folder import RunFolder
from trainables.store.records import Manifest, Record
from trainables.store.redaction.urls import strip_credentials

ViewName = Literal["cells", "trials"]

ORDER_TAG, CELLS_TAG = "sweep.order", "sweep.listed"
"""The sweep's run and its cells' have both: their place in the view of cells, and `true`."""
_SERVER_FILE = "mlflow-server.json"


class _OnServer(Record):
    """Which experiment a server has the sweep in, so that `sweep ui` need not ask it."""

    uri: str
    experiment: str
    experiment_id: str


def view_tags(manifest: Manifest) -> Iterator[tuple[str, str]]:
    """The experiment's tags that hold the two views."""
    ours, created = f"tags.`sweep.id` = '{manifest.id}'", milliseconds(manifest.created)
    # MLflow pins the names, so wider ones would push the results off the screen of a laptop.
    longest = max((len(cell.title) for cell in manifest.cells), default=0)
    metric = max((len(cell.compared_metric) for cell in manifest.cells), default=0)
    searched = 120 * max((len(cell.settings.search.space) for cell in manifest.cells), default=0)
    results = {"result.score": 145 + 7 * metric, "result.rank": 100}
    results |= {"result.settings": 130 + searched, "result.note": 240}
    yield mlflow_compat.saved_view(
        _view_key(manifest, "cells"),
        f"Cells of {manifest.name} ({manifest.id[:6]})",
        created,
        search=f"{ours} and tags.`{CELLS_TAG}` = 'true'",
        order_by=ORDER_TAG,
        name_width=min(140 + 7 * max(longest, len(manifest.name)), 340),
        tag_widths=results,
    )
    yield mlflow_compat.saved_view(
        _view_key(manifest, "trials"),
        f"Trials of {manifest.name} ({manifest.id[:6]})",
        created,
        search=f"{ours} and tags.level = 'trial'",
        order_by="cell",
        name_width=min(400 + searched + 7 * longest, 500),
        tag_widths={"stop_reason": 640},
    )


def has_views(tags: dict[str, str], manifest: Manifest) -> bool:
    return all(key in tags for key, _ in view_tags(manifest))


def view_route(experiment_id: str, manifest: Manifest, name: ViewName = "cells") -> str:
    return mlflow_compat.runs_route(experiment_id, _view_key(manifest, name))


def run_route(experiment_id: str, run_id: str) -> str:
    return f"#/experiments/{quote(experiment_id, safe='')}/runs/{quote(run_id, safe='')}"


def remember_experiment(folder: RunFolder, tracking: Tracking, experiment_id: str) -> None:
    """Note the experiment's id in the folder, if `tracking` names the sweep's own server."""
    own = _on_server(folder, folder.manifest.tracking, experiment_id)
    if own.uri.startswith("http") and own == _on_server(folder, tracking, experiment_id):
        with suppress(OSError):  # A folder that cannot be written can still be sent.
            write_record(folder.files, _SERVER_FILE, own)


def address_on_server(folder: RunFolder) -> str | None:
    """The sweep's page on its tracking server; None if the folder does not know it."""
    if not folder.files.exists(_SERVER_FILE):
        return None
    with suppress(CorruptFile):
        known = read_record(folder.files, _SERVER_FILE, _OnServer)
        if known == _on_server(folder, folder.manifest.tracking, known.experiment_id):
            return f"{known.uri}/{view_route(known.experiment_id, folder.manifest)}"
    return None


def _on_server(folder: RunFolder, tracking: Tracking, experiment_id: str) -> _OnServer:
    uri = strip_credentials(tracking.uri or "").rstrip("/")
    name = tracking.experiment or folder.manifest.name
    return _OnServer(uri=uri, experiment=name, experiment_id=experiment_id)


def _view_key(manifest: Manifest, name: ViewName) -> str:
    return f"{name}-{manifest.id[:12]}"
