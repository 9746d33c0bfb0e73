"""A benchmark declares whether its objective is a validation metric."""

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from tests.support.plugins import Stream
from tests.support.sweeps import small_sweep
from trainables.benchmarks.factory import chosen_on_validation
from trainables.interfaces import Objective
from trainables.runtime.preflight import Preflight


def declaring(metric, validation=None, headline=("test_loss",)):
    benchmark = Stream()
    benchmark.objective, benchmark.headline = Objective(metric, "min", validation), headline
    return benchmark


@pytest.mark.parametrize(
    ("benchmark", "expected"),
    [
        (declaring("dev_loss", True), True),
        (declaring("val_loss", False), False),
        (declaring("dev_loss"), False),
        (declaring("interval_loss"), False),
        (declaring("val_loss", headline=()), False),
    ],
)
def test_the_declaration_decides_and_not_the_name(benchmark, expected):
    assert chosen_on_validation(benchmark, []) is expected


@pytest.mark.parametrize("metric", ["val_loss", "loss/Validation"])
def test_a_new_sweep_that_counts_on_the_name_alone_is_refused(metric):
    with pytest.raises(BadInput, match="validation=True to compare cells on test_loss"):
        chosen_on_validation(declaring(metric), [])


def test_a_sweep_that_began_with_the_name_alone_goes_on_as_it_began():
    cell = Preflight(has_gpu=False).examine(small_sweep().cells[0])
    stored = cell.model_copy(update={"metric": "val_loss", "chosen_on_validation": True})
    assert chosen_on_validation(declaring("val_loss"), [stored])
    with pytest.raises(BadInput, match="does not say"):
        chosen_on_validation(declaring("val_loss"), [cell])


@pytest.mark.parametrize("headline", [(), ("dev_loss", "test_loss")])
def test_a_validation_metric_needs_a_test_metric_to_compare_on(headline):
    with pytest.raises(BadInput, match="must begin with the test metric"):
        chosen_on_validation(declaring("dev_loss", True, headline), [])


class ChoosesOnDev(Stream):
    objective = Objective("loss", "min", validation=True)
    headline = ("test_loss",)


@pytest.mark.parametrize(("cls", "expected"), [(ChoosesOnDev, True), (Stream, False)])
def test_the_cells_record_stores_the_declaration(tmp_path, cls, expected):
    (path := tmp_path / "sweep.yaml").write_text(
        "model: {original: tiny-random}\nmethod: finetune\n"
        f"benchmark: {{name: '{cls.__module__}:{cls.__name__}'}}"
    )
    (cell,) = load_sweep(str(path)).cells
    assert Preflight(has_gpu=False).examine(cell).chosen_on_validation is expected
