import shutil

import pytest
from mlflow import MlflowClient

from sweep_service.tracking.store import DATABASE, sqlite_uri


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Creating MLflow's tables takes seconds, and copying them no time."""
    path = tmp_path_factory.mktemp("empty")
    MlflowClient(sqlite_uri(path))
    return path / DATABASE


@pytest.fixture
def client(empty_database, tmp_path):
    """Of a new store in `tmp_path`, which is also the store of a run folder there."""
    shutil.copy(empty_database, tmp_path)
    return MlflowClient(sqlite_uri(tmp_path))
