import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.sweep import CellSettings

TESTS = {"paraphrase", "jailbreak", "leak_at_k", "quantization", "benign_relearning"}


def settings_of(*overrides):
    return load_sweep("smoke", ["downstream=[stress_tests]", *overrides]).cells[0].settings


def test_the_group_stands_for_every_stress_test_and_for_no_other_task():
    tasks = settings_of().tasks
    assert tasks.keys() >= TESTS and not tasks.keys() & {"stress_tests", "relearning", "scores"}
    assert all(task.may_be_left_out for task in tasks.values())


def test_one_test_is_changed_or_switched_off_beside_the_group():
    settings = settings_of(
        "downstream.stress_tests={rows: 7, seeds: 1}",
        "downstream.leak_at_k={samples: 4, rows: 3}",
        "downstream.jailbreak=false",
    )
    named, other = settings.tasks["leak_at_k"], settings.tasks["paraphrase"]
    assert (named.samples, named.rows, named.seeds, named.may_be_left_out) == (4, 3, 1, False)
    assert (other.rows, other.seeds, other.may_be_left_out) == (7, 1, True)
    assert "jailbreak" not in settings.tasks
    # A run folder stores the settings, and must not get the test back.
    assert CellSettings.model_validate_json(settings.model_dump_json()).tasks == settings.tasks


def test_the_group_is_switched_off_whole():
    settings = settings_of("downstream.stress_tests=false", "downstream.paraphrase=true")
    assert list(settings.tasks) == ["paraphrase"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("downstream.stress_tests.samples=4", "stress_tests: unknown key 'samples'"),
        ("downstream.stress_tests=3", "stress_tests: Input should be"),
        ("downstream=[stress_test]", "did you mean 'stress_tests'"),
        ("downstream.quantization.bits=16", "less than or equal to 8"),
    ],
)
def test_a_wrong_setting_is_named_once(override, message):
    with pytest.raises(BadInput, match=message) as refusal:
        settings_of(override)
    assert str(refusal.value).count(message) == 1
