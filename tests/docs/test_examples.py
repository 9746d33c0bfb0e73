"""What the manual's examples do in a sweep. test_blocks.py checks that every one runs."""

import re
import sys

import pytest
import torch
from safetensors.torch import load_file

from search_spaces.loading.sweep_file import load_sweep
from sweep_service.reporting.analysis.results import Results
from tests.support.manual import ROOT
from tests.support.sweeps import own_trials, run_inline
from trainables.benchmarks.factory import open_benchmark
from trainables.modeling.loading.tiny import tiny_model


def example(page, language, heading=""):
    text = (ROOT / page).read_text()
    return re.search(f"{heading}.*?```{language}\n(.*?)```", text, re.DOTALL)[1]


def test_the_sweep_file(tmp_path):
    (tmp_path / "example.yaml").write_text(example("docs/reference/sweep-file.md", "yaml"))
    cells = load_sweep(str(tmp_path / "example.yaml")).cells
    assert [cell.settings.train.weight_decay for cell in cells] == [0] * 2 + [0.01] * 6


@pytest.fixture
def extended(tmp_path, monkeypatch):
    """Run the example under a heading, on the page's own benchmark; return its last trial."""

    def run(heading, *overrides, dies=lambda trial, step: False):
        headings = dict.fromkeys(["## A benchmark", heading])
        code, keys = (
            "".join(example("docs/extending.md", language, title) for title in headings)
            for language in ("python", "yaml")
        )
        (tmp_path / "my_lab.py").write_text(code)
        (tmp_path / "own.yaml").write_text("model: {original: tiny-random}\n" + keys)
        monkeypatch.syspath_prepend(tmp_path)
        train = "train={engine: torch, epochs: 2, warmup_epochs: 0, checkpoint_minutes: 0}"
        sweep = load_sweep(str(tmp_path / "own.yaml"), [train, "search.lr=1e-3", *overrides])
        folder = run_inline(sweep, tmp_path / "out", dies)
        return list(own_trials(folder).values())[-1]

    yield run
    sys.modules.pop("my_lab", None)


def change(tmp_path, history):
    """Of one matrix."""
    weights = load_file(tmp_path / "out/trials" / history.trial.id / "weights.safetensors")
    return weights["lm_head.weight"] - tiny_model().lm_head.weight.detach()


def test_a_users_own_loss(extended):
    history = extended("## A loss")
    first, last = (step.logged for step in history.steps)
    assert history.trial.id == "unlikelihood-000"
    # The model is close to uniform over 257 tokens.
    assert first["loss_forget"] == pytest.approx(1 / 257, rel=0.3)
    assert last["loss_retain"] < first["loss_retain"] == pytest.approx(2 * 5.55, rel=0.05)


def test_a_users_own_optimizer(extended, tmp_path):
    history = extended("## An optimizer", "train.epochs=1")
    torch.testing.assert_close(change(tmp_path, history).abs(), torch.full((257, 64), 1e-3))


@pytest.mark.slow
def test_a_users_own_method_resumes_with_new_noise(extended, tmp_path):
    settings = "## A method", "train.epochs=4"
    assert extended(*settings, dies=lambda _, step: step.done == 2).state == "running"
    history = extended(*settings)
    noise = change(tmp_path, history) + (1 - 0.99**4) * tiny_model().lm_head.weight.detach()
    assert history.attempts == 2
    assert noise.std() == pytest.approx(1e-3 * sum(0.99 ** (2 * i) for i in range(4)) ** 0.5, 0.02)


def test_a_users_own_benchmark(extended):
    metrics = extended("## A benchmark", "method=grad_diff").metrics
    assert metrics["gap"] == metrics["forget"] - metrics["retain"] > 0


@pytest.mark.slow
def test_the_readmes_own_loss_on_own_data(tmp_path, monkeypatch):
    (tmp_path / "my_lab.py").write_text(example("README.md", "python"))
    (tmp_path / "mine.yaml").write_text(example("README.md", "yaml"))
    (tmp_path / "forget.csv").write_text("question,answer\nThe code?,4711")
    (tmp_path / "retain.csv").write_text("question,answer\nPeru's capital?,Lima")
    monkeypatch.syspath_prepend(tmp_path)
    small = ["model.base=tiny-random", "search={lr: 1e-3, extend: 0}", "seeds=0"]
    small += ["model.finetune.epochs=2", "train={engine: torch, epochs: 2}"]
    results = Results(run_inline(load_sweep(str(tmp_path / "mine.yaml"), small), tmp_path / "out"))
    del sys.modules["my_lab"]
    assert [result.cell.title for result in results.cells] == ["npo", "unlikelihood"]
    original = results.groups[0].references["original"]["forget_prob"]
    assert all(result.metrics["forget_prob"].mean < original for result in results.cells)


def test_the_own_data_page(tmp_path):
    page = "docs/how-to/own-data.md"
    (tmp_path / "own.yaml").write_text(example(page, "yaml"))
    (tmp_path / "forget.csv").write_text(example(page, "csv"))
    (tmp_path / "retain.jsonl").write_text(example(page, "json"))
    settings = load_sweep(str(tmp_path / "own.yaml")).cells[0].settings.benchmark
    episode = open_benchmark(settings).episodes()[0]
    assert [row.answer for row in episode.forget + episode.retain] == ["4711", "Lima."]


def test_the_tests_that_the_testing_page_names_exist():
    named = re.findall(r"`([\w/]+\.py)::(\w+)`", page := (ROOT / "docs/testing.md").read_text())
    assert 0 < len(named) == page.count("::")
    for file, name in named:
        assert f"\ndef {name}(" in (ROOT / "tests" / file).read_text(), (file, name)
