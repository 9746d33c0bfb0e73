import os
from pathlib import Path

import pytest

from sweep_service.tracking.address import QUIET_MLFLOW

os.environ.update(QUIET_MLFLOW, HF_HUB_DISABLE_TELEMETRY="1")
# The models here are too small to gain from threads, and lose a lot on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")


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
    from tests.support.sweeps import run_inline, small_sweep

    sweep = small_sweep("cells.method=[grad_diff,npo]", "seeds=[0,1]", "search.trials=3")
    return run_inline(sweep, tmp_path_factory.mktemp("finished"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Ray starts only if it gets enough of the CPU, so its tests run in turn, beside the others."""
    items.sort(key=lambda item: item.path.parent.name not in ("end_to_end", "chaos"))
    for item in items:
        on_ray = (
            item.path.parent.name in ("end_to_end", "chaos") and "against" not in item.path.stem
        )
        item.add_marker(pytest.mark.xdist_group("ray" if on_ray else item.path.stem))
