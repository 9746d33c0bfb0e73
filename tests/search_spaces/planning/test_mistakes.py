import json

import pytest

from search_spaces.loading.sweep_file import load_sweep
from search_spaces.planning.mistakes import seed_warnings
from sweep_service.run.admission.checks import check_cells
from tests.support.commands import invoke
from tests.support.sweeps import small_sweep
from trainables.store.folder import RunFolder


@pytest.mark.parametrize("key", ["benchmark.data", "downstream.long_context.filler"])
def test_plan_refuses_data_that_does_not_exist(tmp_path, key):
    words = "plan", "tofu-1b", f"{key}={tmp_path}/rows", "cells.method=npo"
    result = invoke(*words)
    assert result.exit_code == 2
    assert f"{key}: {tmp_path}/rows does not exist" in result.stderr
    (tmp_path / "rows").mkdir()
    assert invoke(*words).exit_code == 0


@pytest.mark.parametrize("seeds", ["[3]", "0", "1", "[0,1,2]"])
def test_seeds_that_read_as_they_are_meant_get_no_warning(seeds):
    assert seed_warnings(load_sweep("smoke", [f"seeds={seeds}"])) == []


@pytest.mark.slow
def test_plan_and_run_say_that_a_number_is_one_seed(tmp_path):
    said = "`seeds: 3` means the one seed 3, not 3 seeds; write `seeds: [0, 1, 2]`"
    assert said in invoke("plan", "smoke", "seeds=3").stdout
    assert said in json.loads(invoke("plan", "smoke", "seeds=3", "--json").stdout)["warnings"][0]
    checked = check_cells(RunFolder(str(tmp_path)), small_sweep("seeds=3"), has_gpu=False)
    assert any(said in warning for warning in checked.warnings)
