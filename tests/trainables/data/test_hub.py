"""Loading a data set tells no one its name."""

import json
from functools import partial
from unittest.mock import Mock

import datasets
import pytest

from trainables.data.hub import hub_table
from trainables.tasks.lm_eval.task import _manager


@pytest.fixture
def session(tmp_path, monkeypatch):
    """Stands for the network, with `datasets` at its defaults and rows in the working folder."""
    session = Mock()
    monkeypatch.setattr(datasets.load, "get_session", lambda: session)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / ".cache")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.json").write_text('{"text": "A row."}')
    return session


def test_the_library_by_itself_reports_even_a_local_file(session):
    datasets.load_dataset("json", split="train")
    session.head.assert_called_once()


def test_a_benchmarks_rows_are_not_reported(session):
    assert list(hub_table("json", None, "train")) == [{"text": "A row."}]
    assert not session.mock_calls


@pytest.mark.slow
def test_an_lm_eval_tasks_rows_are_not_reported(session, tmp_path, monkeypatch):
    from lm_eval import tasks

    # Indexing the library's own tasks would take most of the time.
    monkeypatch.setattr(tasks, "TaskManager", partial(tasks.TaskManager, include_defaults=False))
    task = {
        "task": "mine",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": "train.json"},
        "test_split": "train",
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "text",
    }
    (tmp_path / "mine.yaml").write_text(json.dumps(task))
    loaded = _manager(str(tmp_path), "{}").load("mine")["tasks"]["mine"]
    assert list(loaded.eval_docs) == [{"text": "A row."}]
    assert not session.mock_calls
