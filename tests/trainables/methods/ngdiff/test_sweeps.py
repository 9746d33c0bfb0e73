"""NGDiff in whole sweeps: why it stops, how it resumes, and what its cells share."""

import json
import math
import re
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from safetensors.torch import load_file

from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.methods.ngdiff import MmluGuardSettings
from search_spaces.schema.optimizers.registry import OPTIMIZERS
from tests.support.sweeps import own_trials, run_inline, small_sweep
from tests.support.training import language_model
from trainables.benchmarks.factory import open_benchmark
from trainables.interfaces import TokenScores
from trainables.methods.ngdiff.batches import fixed_sample
from trainables.methods.ngdiff.stopping import MmluGuard, shuffle_labels

SMALL = (
    "model.original=tiny-random",
    "benchmark={max_tokens: 24, holdout_docs: 2, max_forget_docs: 6, docs_per_retain_bin: 2}",
    *(f"benchmark.{name}=null" for name in ("social_iqa", "mmlu", "arc_challenge", "wikitext")),
    "cells.benchmark.topic=[health]",
    "method.guard=null",
    "train.lora.targets=[v_proj]",
    "method.ppl_stop=false",
    "method.ppl_rows=2",
    "method.max_steps=6",
    "method.resample_interval=2",
    "method.auto_lr_every=2",
    "train.engine=torch",
)


def run(path, *overrides, **dies):
    return run_inline(load_sweep("ngdiff-smoke", [*SMALL, *overrides]), path, **dies)


def only(folder):
    (history,) = own_trials(folder).values()
    return history


def result(folder):
    history = only(folder)
    weights = load_file(folder.files.full_path(folder.trial(history.trial.id).weights))
    curve = [(step.done, step.logged, step.metrics) for step in history.steps]
    return curve, {name: weight.tolist() for name, weight in weights.items()}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run(tmp_path_factory.mktemp("whole"), "method.save_steps=2")


@pytest.mark.slow
def test_it_stops_at_the_ceiling_and_keeps_every_snapshot(whole):
    history = only(whole)
    assert (history.state, history.outcome.reason, history.done) == ("completed", "max_steps", 6)
    snapshots = whole.files.names(f"trials/{history.trial.id}/snapshots")
    assert snapshots == ["000002.safetensors", "000004.safetensors"]
    # Every ten micro-steps, of which a step has two, and at the end.
    assert [step.done for step in history.steps if "retain_ppl" in step.logged] == [5, 6]


@pytest.mark.slow
def test_a_killed_run_resumes_exactly_across_a_resampling(whole, tmp_path):
    saving = "train.checkpoint_minutes=0"
    # It goes on from step 1, before a redraw, then from step 3, between two.
    for last in (2, 4):
        killed = run(tmp_path, saving, dies=lambda _, step: step.done == last)  # noqa: B023
        assert killed.trial(only(killed).trial.id).checkpoint().done == last - 1
    assert result(run(tmp_path, saving)) == result(whole)
    assert only(killed).attempts == 3


@pytest.mark.slow
def test_the_resampling_changes_what_is_trained(whole, tmp_path):
    fixed, redrawn = result(run(tmp_path, "method.resample_interval=null"))[0], result(whole)[0]
    assert [a == b for a, b in zip(fixed, redrawn, strict=True)] == [True] * 2 + [False] * 4


@pytest.mark.slow
def test_a_wall_time_stop_resumes(whole, tmp_path):
    for done in (1, 2):
        paused = only(run(tmp_path, "train.max_minutes=1e-9"))
        assert (paused.state, paused.pause, paused.done) == ("paused", "walltime_checkpoint", done)
    assert result(run(tmp_path)) == result(whole)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["segments", "chunks"])
def test_it_stops_at_the_untouched_models_perplexity_on_shuffled_text(tmp_path, mode):
    stopping = "method.ppl_stop=true", "method.ppl_every=2", f"method.ppl_shuffle_mode={mode}"
    folder = run(tmp_path, *stopping, "search.lr=1e-4", "method.max_steps=40")
    history, model = only(folder), language_model()
    forget = open_benchmark(folder.manifest.cells[0].settings.benchmark).episodes()[0].forget
    generator = np.random.default_rng(0)
    rows = [
        shuffle_labels(model.chat.encode(r), mode, 10, generator) for r in fixed_sample(forget, 2)
    ]
    losses = [model.module(ids := torch.tensor([r.ids]), labels=ids).loss.item() for r in rows]
    threshold = math.exp(np.mean(losses))

    assert (history.outcome.reason, bool(history.metrics)) == ("ppl_stop", True)
    *earlier, last = (step.logged for step in history.steps)
    assert last["ppl_threshold"] == pytest.approx(threshold, rel=1e-5)
    assert max([0, *(logged["forget_ppl"] for logged in earlier)]) < threshold <= last["forget_ppl"]


@pytest.mark.slow
def test_it_stops_when_mmlu_falls(tmp_path):
    """The questions are those that the untouched model gets right, and a high rate wrecks it."""
    model, questions = language_model(), tmp_path / "validation.jsonl"
    row = {"question": "?", "choices": [*"wxyz"], "subject": "anatomy"}
    questions.write_text(json.dumps(row | {"answer": 0}))
    (asked,) = MmluGuard(MmluGuardSettings(data=str(questions))).mmlu.rows
    logits = model.module(
        torch.tensor([model.chat.tokenizer(f"{asked.context} ").input_ids])
    ).logits
    letters = model.chat.tokenizer.convert_tokens_to_ids([*"ABCD"])
    questions.write_text(json.dumps(row | {"answer": int(logits[0, -1, letters].argmax())}))

    guard = f"method.guard={{data: {questions}, every: 2, share: 0.9}}"
    history = only(run(tmp_path / "out", guard, "search.lr=0.1", "method.max_steps=40"))
    (stop,) = history.steps[-1].exhibits["stop"]
    assert history.outcome.reason == stop["reason"] == "mmlu_stop"
    assert [stop[f"mmlu_{key}"] for key in ("baseline", "threshold", "accuracy")] == [1, 0.9, 0]
    assert history.done < 40


@pytest.mark.parametrize(("right", "stops"), [(9, False), (8, True)])
def test_the_guard_allows_exactly_its_share(right, stops):
    guard = MmluGuard(MmluGuardSettings(data="generated"))

    class Predictor:
        def score(self, _):
            return [
                TokenScores("", np.array([float((option == row.answer) == (i < right))]), None)
                for i, row in enumerate(guard.mmlu.rows)
                for option in range(4)
            ]

    assert guard.check(Predictor(), baseline=10 / 20).stops == stops


@pytest.mark.slow
def test_originals_results_do_not_depend_on_the_cell_that_scored_them(tmp_path):
    def original(topics):
        folder = run(tmp_path / topics, f"cells.benchmark.topic=[{topics}]", "method.max_steps=1")
        (name,) = {cell.references["original"].scored_by for cell in folder.manifest.cells}
        step = folder.trial(name).history().steps[-1]
        return name, folder.trial(name).examples(), step.metrics, step.exhibits

    assert original("health") == original("none,politics")


@pytest.mark.slow
def test_it_forgets_on_tofu_with_every_optimizer(tmp_path):
    names = [optimizer.model_fields["name"].default for optimizer in OPTIMIZERS]
    cells = "cells.method=[ngdiff]", f"cells.optimizer=[{','.join(names)}]"
    method = (
        "method={micro_step_size: 2, max_steps: 3, auto_lr_every: 2, ppl_rows: 1, ppl_stop: false}"
    )
    models = "model={original: tiny-random, retrain: tiny-random}"
    sweep = small_sweep(*cells, method, models, "train.score_every=null", "search.lr=1e-3")
    folder = run_inline(sweep, tmp_path)
    original = folder.trial(folder.manifest.cells[0].references["original"].scored_by).history()
    histories = own_trials(folder).values()
    assert [history.outcome.reason for history in histories] == ["max_steps"] * len(names)
    for history in histories:
        assert history.metrics["forget_Q_A_Prob"] < original.metrics["forget_Q_A_Prob"], (
            history.trial.id
        )


def test_the_manual_maps_every_key_of_the_reference_to_the_presets_value(shared):
    page = (Path(__file__).parents[4] / "docs/methods/ngdiff.md").read_text()
    rows = re.findall(r"^\| `(\S+)` \| `(\S+)` \| `(.+?)` \|", page.partition("## Keys")[2], re.M)
    note = (shared / "methods/ngdiff.md").read_text()
    assert [row[0] for row in rows] == re.findall(r"^\|([a-z][\w.]+)\|", note, re.M)
    (cell,) = load_sweep("ngdiff-olmo", ["cells.benchmark.topic=[entertainment]"]).cells
    for _, key, value in rows:
        actual = reduce(dict.__getitem__, key.split("."), cell.settings.model_dump(mode="json"))
        assert yaml.safe_load(value) in (actual, *(actual if isinstance(actual, list) else ())), key
