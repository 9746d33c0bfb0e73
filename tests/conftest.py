import gc
import importlib
import os
import sys
from pathlib import Path

import pytest

from sweep_service.tracking.store import QUIET_MLFLOW

os.environ.update(QUIET_MLFLOW, HF_HUB_DISABLE_TELEMETRY="1")
# No test reads or fills the user's shared cache, or gets another test's results from one.
os.environ["SWEEP_CACHE"] = "off"
# The models here are too small to gain from threads, and lose a lot on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Ray lowers its workers' priority, so the tests that run beside them would starve them.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
# No test cuts the power, and waiting for the disk takes a seventh of a small sweep's time.
os.fsync = lambda descriptor: None
# Importing makes little garbage. `pytest_collection_finish` turns the collector on again.
gc.disable()

EMBEDDED_RAY = ("test_recovery", "test_sweeps")


@pytest.fixture(scope="session")
def shared():
    """Benchmark rows and reference results, which may not be redistributed with the project."""
    path = Path(__file__).resolve().parents[2] / "shared"
    if not (path / "data").is_dir():
        pytest.skip("needs the benchmark rows and reference results in ../shared")
    return path


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A small finished sweep. Copy it before changing it."""
    from tests.support.sweeps import GRID, run_inline, small_sweep

    sweep = small_sweep("cells.method=[grad_diff,npo]", "seeds=[0,1]", *GRID)
    return run_inline(sweep, tmp_path_factory.mktemp("finished"))


@pytest.fixture(scope="module", autouse=True)
def freeze_later_imports():
    """As `pytest_collection_finish`, for what earlier files imported and cached as they ran."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def no_rank():
    """The DeepSpeed engine leaves this set, and trainers would look for other ranks."""
    os.environ.pop("LOCAL_RANK", None)


@pytest.fixture
def write_module(tmp_path, monkeypatch):
    """Write or edit a user's module, which is then imported afresh, as a new process would."""
    folder, names = tmp_path / "lab", set()
    folder.mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget_modules():
        for name in [name for name in sys.modules if name.partition(".")[0] in names]:
            del sys.modules[name]

    def write(name, source):
        path = folder / f"{name.replace('.', '/')}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(source)
        names.add(name.partition(".")[0])
        forget_modules()
        importlib.invalidate_caches()
        return path

    yield write
    forget_modules()


def pytest_collection_finish():
    gc.freeze()  # So that no later collection of garbage searches all that the tests import.
    gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep each file in one process, for its fixtures, and start the longest files first.

    The tests that start an embedded Ray form one group, since each takes every core it finds.
    """
    items.sort(key=lambda item: item.path.parent.name != "end_to_end")
    for item in items:
        embedded = item.path.parent.name == "end_to_end" and item.path.stem in EMBEDDED_RAY
        item.add_marker(pytest.mark.xdist_group("ray" if embedded else item.nodeid.split("::")[0]))
