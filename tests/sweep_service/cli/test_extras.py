"""Without an optional package, the message says how to install it."""

import sys
from unittest.mock import patch

import pytest

from search_spaces.errors import BadInput
from sweep_service.tracking.store import describe_error
from tests.support.commands import invoke
from trainables.tasks.lm_eval.task import _manager


@pytest.mark.parametrize(
    ("package", "words"),
    [
        ("s3fs", ("status", "s3://sweeps/x")),
        ("aiohttp_cors", ("logs", "job", "--address", "http://127.0.0.1:1")),
    ],
)
def test_a_command(monkeypatch, package, words):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, "trainables.store.files.s3", raising=False)
    with patch.dict("os.environ"):
        result = invoke(*words)
    assert result.exit_code == 2 and "pip install 'sweep-service[cluster]'" in result.stderr


@pytest.mark.parametrize("package", ["psycopg2", "boto3"])
def test_a_tracking_store(package):
    assert "pip install 'sweep-service[cluster]'" in describe_error(
        ModuleNotFoundError(name=package)
    )


def test_the_harness(monkeypatch):
    for name in ("lm_eval", "lm_eval.tasks"):
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(BadInput, match=r"pip install 'sweep-service\[lm-eval\]'"):
        _manager("no such folder", "{}")
