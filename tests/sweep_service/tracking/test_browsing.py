"""What `sweep ui` and `sweep sync` make of a folder that was moved, copied or locked."""

import os
import shutil
import socket
import sys
from pathlib import Path

import pytest
from mlflow import MlflowClient

from sweep_service.cli.commands import run
from sweep_service.reporting.report_files import replace_report
from sweep_service.tracking.browsing import prepare_database
from sweep_service.tracking.store import sqlite_uri
from tests.support.commands import invoke
from tests.support.invented_results import ONE_RATE, cell, invented
from tests.support.mlflow_runs import runs_by_key
from trainables.store.folder import RunFolder

pytestmark = pytest.mark.slow


def with_report(path):
    folder = invented(path, [cell({}, ONE_RATE | {"seeds": [0]})])
    replace_report(folder, {"report.html": b"<p>The report</p>"})
    return folder


def report_in(uri):
    """The folder in which the store finds the sweep's report."""
    client = MlflowClient(uri)
    info = runs_by_key(client, "sweep")["sweep"].info
    assert [each.path for each in client.list_artifacts(info.run_id, "report")] == [
        "report/report.html"
    ]
    return info.artifact_uri.removesuffix(f"/artifacts/{info.run_id}/artifacts")


@pytest.fixture
def synced(empty_database, tmp_path):
    with_report(tmp_path / "100% a_b")
    shutil.copy(empty_database, tmp_path / "100% a_b")
    assert invoke("sync", tmp_path / "100% a_b").exit_code == 0
    return tmp_path / "100% a_b"


def test_sync_follows_a_moved_folder_and_leaves_other_experiments(synced, tmp_path):
    elsewhere = f"{synced.as_uri()}/artifacts-of-mine"
    MlflowClient(sqlite_uri(synced)).create_experiment("mine", elsewhere)
    moved = synced.rename(tmp_path / "moved")
    assert invoke("sync", moved).exit_code == 0
    assert report_in(sqlite_uri(moved)) == moved.as_uri() and not synced.exists()
    client = MlflowClient(sqlite_uri(moved))
    assert client.get_experiment_by_name("mine").artifact_location == elsewhere


def test_a_database_elsewhere_follows_a_move_but_no_copy(client, tmp_path):
    uri, first = sqlite_uri(tmp_path), Path(with_report(tmp_path / "first").files.url)
    invoke("sync", first, f"tracking.uri={uri}")
    invoke("sync", shutil.copytree(first, tmp_path / "copy"), f"tracking.uri={uri}")
    assert report_in(uri) == first.as_uri()
    invoke("sync", first.rename(tmp_path / "moved"), f"tracking.uri={uri}")
    assert report_in(uri) == (tmp_path / "moved").as_uri() and not first.exists()


def test_a_moved_folder_that_cannot_be_written_is_shown_with_its_report(
    synced, empty_database, tmp_path, monkeypatch
):
    moved, notes = synced.rename(tmp_path / "moved"), []
    before = {path: path.read_bytes() for path in moved.rglob("*") if path.is_file()}
    shutil.copy(empty_database, tmp_path)
    monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)  # Root may write anyway.
    uri, route = prepare_database(RunFolder(str(moved)), tmp_path, notes.append)
    assert report_in(uri) == tmp_path.as_uri() and "viewStateShareKey" in route
    assert "cannot be written" in notes[0]
    assert before == {path: path.read_bytes() for path in moved.rglob("*") if path.is_file()}


def test_ui_brings_a_store_without_the_views_up_to_date(client, tmp_path):
    uri, route = prepare_database(with_report(tmp_path), tmp_path / "unused", print)
    assert report_in(uri) == tmp_path.as_uri() and "viewStateShareKey" in route


def test_ui_refuses_a_port_that_is_taken(tmp_path):
    with_report(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        said = invoke("ui", tmp_path, "--port", taken.getsockname()[1])
    assert said.exit_code == 2 and "choose another" in said.output and "http" not in said.output


@pytest.mark.parametrize(
    ("program", "hint"),
    [
        ("/code/sweep_service/__main__.py", "/env/python -m sweep_service"),
        ("env/bin/sweep", "env/bin/sweep"),
        ("./sweep", "./sweep"),
    ],
)
def test_the_hint_after_a_run_names_a_command_that_a_shell_finds(program, hint, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(sys, "argv", [program])
    monkeypatch.setattr(sys, "executable", "/env/python")
    assert run._command() == hint
