"""A file that is edited while a sweep runs changes no trial."""

import importlib
import sys

import pytest

from search_spaces.errors import BadInput, ChangedInput
from search_spaces.loading.sweep_file import load_sweep
from sweep_service.cluster import bundle
from sweep_service.run.frozen_inputs import check_unedited, frozen_inputs, read_plugins
from tests.support.sweeps import own_trials, prepared, run_inline, small_sweep
from trainables.runtime.inputs.copies import InputCopies
from trainables.store.files.local import LocalFiles
from trainables.tasks import long_context

SWEEP_FILE = """
model: {base: tiny-random, finetune: {epochs: 1}}
benchmark: {name: own, forget: forget.csv, retain: retain.csv}
search: {lr: [2e-3, 4e-3], pruning: none}
train: {epochs: 1, engine: torch}
"""


@pytest.fixture
def sweep(tmp_path):
    (tmp_path / "forget.csv").write_text("question,answer\nCode?,4711\nKey?,Mat\n")
    (tmp_path / "retain.csv").write_text("question,answer\nPeru?,Lima\n")
    (tmp_path / "sweep.yaml").write_text(SWEEP_FILE)
    return load_sweep(str(tmp_path / "sweep.yaml"))


def editing(path):
    return lambda *_: not path.write_text("question,answer\nItaly?,Rome\n")


@pytest.mark.slow
def test_trials_read_the_rows_that_were_hashed(sweep, tmp_path):
    calm = own_trials(run_inline(sweep, tmp_path / "calm"))
    with frozen_inputs(prepared(sweep, tmp_path / "out").files, sweep, {}):
        folder = run_inline(sweep, tmp_path / "out", editing(tmp_path / "forget.csv"))
    assert [e.metrics for e in own_trials(folder).values()] == [e.metrics for e in calm.values()]
    assert not folder.files.exists(".running-inputs")


def test_rows_too_large_to_copy_stop_the_trials_by_name(sweep, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle, "MAX_CARRIED_BYTES", 10)
    frozen = frozen_inputs(prepared(sweep, tmp_path / "out").files, sweep, {})
    with frozen, pytest.raises(ChangedInput, match=r"retain\.csv has changed"):
        run_inline(sweep, tmp_path / "out", editing(tmp_path / "retain.csv"))


@pytest.mark.slow
def test_a_tasks_own_rows_are_checked_too(tmp_path):
    filler = tmp_path / "filler.txt"
    filler.write_text("The grass is green. The sky is blue. " * 200)
    task = f"{{benchmarks: [mk_niah_1], lengths: [512], rows: 1, filler: '{filler}'}}"
    models = ("model.original=tiny-random", "model.retrain=tiny-random")
    sweep = small_sweep(*models, "train.epochs=1", f"downstream={{long_context: {task}}}")

    def edit(trial, step):
        filler.write_text("It rains. " * 900)
        long_context._open_suites.cache_clear()  # As in a rank, which has not read it before.

    with pytest.raises(ChangedInput, match=r"filler\.txt has changed.*long_context"):
        run_inline(sweep, tmp_path / "out", edit)


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    package = tmp_path / "frozen_lab"
    package.mkdir()
    (package / "__init__.py").touch()
    (package / "loss.py").write_text("def loss():\n    from .weight import W\n    return W, 1\n")
    (package / "weight.py").write_text("W = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    yield package
    unload("frozen_lab")


def unload(package):
    for name in [name for name in sys.modules if name.partition(".")[0] == package]:
        del sys.modules[name]


def test_a_rank_imports_the_code_that_was_hashed(plugin, tmp_path):
    sweep, files = small_sweep("cells.method=frozen_lab.loss:loss"), LocalFiles(str(tmp_path / "o"))
    with frozen_inputs(files, sweep, read_plugins(sweep)):
        (plugin / "loss.py").write_text("def loss():\n    return 'edited'\n")
        (plugin / "weight.py").unlink()
        unload("frozen_lab")
        InputCopies.load(files).serve_imports()
        module = importlib.import_module("frozen_lab.loss")
        assert (module.loss(), module.__file__) == ((1, 1), str(plugin / "loss.py"))


def test_an_edit_between_reading_and_hashing_is_refused(plugin):
    modules = read_plugins(small_sweep("cells.method=frozen_lab.loss:loss"))
    check_unedited(modules)
    (plugin / "weight.py").write_text("W = 2\n")
    with pytest.raises(BadInput, match=r"weight\.py was edited"):
        check_unedited(modules)
