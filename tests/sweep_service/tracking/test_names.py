import pytest

from sweep_service.tracking.entries import legible
from sweep_service.tracking.names import run_name
from tests.support.invented_results import cell, references
from trainables.store.records import History, Manifest, Outcome, Step, Trial

CELL = cell({"method": "npo", "optimizer": "soap"})
SEARCH = Trial(id="a", cell=CELL.id, stage="search", total=2, lr=1e-5)
AGAIN = {"stage": "confirm", "confirms": "a"}


def named(fields, state=None, done=0, subject=None, cells=(CELL,)):
    steps = tuple(Step(done=i + 1) for i in range(done))
    history = History(SEARCH.model_copy(update=fields), 1, steps, state and Outcome(state=state))
    return run_name(Manifest(id="id", name="s", versions={}, cells=cells), CELL, history, subject)


@pytest.mark.parametrize(
    ("arguments", "start"),
    [
        (({}, "completed", 2), "lr=1e-5 seed=0"),
        (({}, "pruned", 1), "lr=1e-5 seed=0, pruned at epoch 1"),
        (({}, "pruned"), "lr=1e-5 seed=0, pruned before it began"),
        (({}, "diverged"), "lr=1e-5 seed=0, diverged"),
        ((AGAIN | {"seed": 1},), "lr=1e-5 seed=1"),
        ((AGAIN,), "lr=1e-5 seed=0, again for its weights"),
        ((AGAIN | {"stops_early": True, "total": 1},), "lr=1e-5 seed=0, up to its best epoch (1)"),
        (({"sampled": {"method.beta": 0.123456}},), "lr=1e-5 beta=0.1235 seed=0"),
        (({"sampled": {"a.beta": 1, "b.beta": "x"}},), "lr=1e-5 a.beta=1 b.beta=x seed=0"),
        (({"task": "relearning"}, None, 0, SEARCH), "relearning on lr=1e-5 seed=0"),
    ],
)
def test_what_tells_trials_apart_comes_before_their_cell(arguments, start):
    assert named(*arguments) == f"{start} · npo × soap"


def test_a_reference_names_a_cell_only_if_the_sweep_has_several():
    original = {"role": "original", "stage": "reference"}
    other = cell({"model": "large"}, references=references(original="large"))
    assert named(original) == "original (reference)"
    assert named(original, cells=(CELL, other)) == "original (reference) · as in npo × soap"


def test_only_a_number_with_an_exponent_loses_digits_and_none_becomes_zero():
    values = [5.999999999e-12, -1.23456e-300, 7.6543e25, 0.0, 1.234567e-6, 0.1 + 0.2, 123456789.25]
    assert list(map(legible, values)) == [6e-12, -1.23e-300, 7.65e25, *values[3:]]
