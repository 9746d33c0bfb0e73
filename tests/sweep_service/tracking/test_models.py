"""`sweep upload`."""

import json
import shutil
from pathlib import Path

import mlflow
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from sweep_service.tracking.store import sqlite_uri
from tests.support.commands import invoke
from tests.support.invented_results import ONE_RATE, cell, invented

pytestmark = pytest.mark.slow


def test_the_registered_model_is_the_exported_one_also_after_a_move(
    finished, empty_database, tmp_path, monkeypatch
):
    run = shutil.copytree(finished.files.url, tmp_path / "run")
    shutil.copy(empty_database, run)
    invoke("sync", run)
    assert not list(Path(run).glob("artifacts/**/*.safetensors"))
    first, again = (
        json.loads(invoke("upload", run, "--seed", 1, "--register", "ours", "--json").stdout)
        for _ in range(2)
    )
    assert first["bytes_sent"] > 0 and again == first | {"bytes_sent": 0}
    assert first["registered_uri"] == "models:/ours/1"
    export = invoke("export", run, "--seed", 1, "--out", tmp_path / "export", "--json")
    assert json.loads(export.stdout)["trial"] == first["trial"]

    moved = Path(run).rename(tmp_path / "moved")
    invoke("sync", moved)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_uri(moved))
    exported = AutoModelForCausalLM.from_pretrained(tmp_path / "export", dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "export")
    chat = [{"role": "user", "content": "Who?"}]
    for uri in (first["uri"], first["registered_uri"]):
        loaded = mlflow.transformers.load_model(uri, device="cpu")
        torch.testing.assert_close(loaded.model.state_dict(), exported.state_dict(), rtol=0, atol=0)
        assert loaded.tokenizer.apply_chat_template(chat) == tokenizer.apply_chat_template(chat)


def test_a_model_of_private_rows_does_not_leave_the_folder_unasked(tmp_path):
    invented(tmp_path / "run", [cell({}, ONE_RATE | {"seeds": [0]})])
    said = invoke("upload", tmp_path / "run", f"tracking.uri={sqlite_uri(tmp_path)}")
    assert said.exit_code == 2 and "--allow-private" in said.output
    assert not (tmp_path / "mlflow.db").exists()


@pytest.mark.parametrize("name", ["", "a/b", "a@b"])
def test_a_name_that_no_uri_could_hold_is_refused_first(tmp_path, name):
    said = invoke("upload", tmp_path, "--register", name)
    assert said.exit_code == 2 and "--register" in said.output
