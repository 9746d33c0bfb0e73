"""Trials from records to records, through the real scheduler."""

import math
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from search_spaces.loading.sweep_file import load_sweep
from tests.support.plugins import Stream
from tests.support.sweeps import own_trials, run_inline, small_sweep
from tests.support.training import checkpointer
from trainables.benchmarks.factory import open_benchmark
from trainables.method import State
from trainables.modeling.loading.tiny import tiny_model
from trainables.store.folder import RunFolder
from trainables.unlearning.descent import Descent


def curves(folder):
    histories = own_trials(folder).items()
    return {name: [(s.done, s.logged, s.metrics) for s in run.steps] for name, run in histories}


def plugin_sweep(tmp_path, method, *overrides, fresh=False):
    (tmp_path / "own.yaml").write_text(
        f"""
        model: {{original: tiny-random}}
        benchmark: {{name: "tests.support.plugins:Stream", fresh: {fresh}}}
        method: "{method}"
        search: {{lr: 0.01}}
        train: {{epochs: 4, engine: torch, checkpoint_minutes: 0}}
        """
    )
    return load_sweep(str(tmp_path / "own.yaml"), overrides)


def test_every_metric_can_be_recomputed_from_the_stored_examples(finished):
    for history in own_trials(finished).values():
        cell = finished.cells[history.trial.cell]
        retrain = finished.trial(cell.references["retrain"].scored_by).examples()
        for step in history.steps:
            examples = finished.trial(history.trial.id).examples(step)
            assert (
                open_benchmark(cell.settings.benchmark).aggregate(examples, retrain) == step.metrics
            )


def test_a_built_reference_is_an_ordinary_model(finished):
    built = finished.trial(finished.manifest.cells[0].references["original"].model.built_by)
    module = AutoModelForCausalLM.from_pretrained(finished.files.full_path(built.model))
    assert not torch.equal(module.lm_head.weight, tiny_model().lm_head.weight)


def test_only_the_winners_keep_their_weights(finished):
    kept = [
        name for name in own_trials(finished) if finished.files.exists(finished.trial(name).weights)
    ]
    assert len(kept) == 2 * 2  # cells × seeds
    assert "lm_head.weight" in load_file(finished.files.full_path(finished.trial(kept[0]).weights))


def test_the_frozen_reference_is_computed_once_for_all_trials(finished):
    assert len(finished.files.names("cache")) == 1


@pytest.mark.slow
def test_a_trial_does_not_depend_on_the_trials_before_it(finished, tmp_path):
    last = [run for run in own_trials(finished).values() if run.trial.stage == "search"][-1]
    method = finished.cells[last.trial.cell].axes["method"]
    alone = run_inline(
        small_sweep(f"cells.method={method}", f"search.lr={last.trial.lr}"), tmp_path
    )
    assert list(curves(alone).values()) == [curves(finished)[last.trial.id]]


@pytest.mark.slow
def test_a_diverged_trial_is_labelled_and_keeps_no_weights(tmp_path):
    sweep = small_sweep("search.lr=[1e-3,1e30]", "cells.optimizer=soap", "train.max_grad_norm=null")
    states = {run.trial.lr: run for run in own_trials(run_inline(sweep, tmp_path)).values()}
    assert (states[1e-3].state, states[1e30].state) == ("completed", "diverged")
    assert not (tmp_path / "trials" / states[1e30].trial.id / "weights.safetensors").exists()


@pytest.mark.parametrize(
    ("part", "result"),
    [("score", [{"split": "a", "row": 0, "nll": math.nan}]), ("aggregate", {"loss": math.nan})],
)
def test_a_score_that_is_not_a_number_ends_the_trial_as_diverged(
    tmp_path, monkeypatch, part, result
):
    # Only once the references have been scored.
    def spoil(trial, step):
        if not trial.role:
            monkeypatch.setattr(Stream, part, lambda *_: result)

    folder = run_inline(plugin_sweep(tmp_path, "finetune"), tmp_path / "out", spoil)
    (history,) = own_trials(folder).values()
    assert (history.state, history.outcome.reason) == ("diverged", "a score is not finite")
    assert history.done < 4


def test_a_checkpoint_loads_only_into_the_same_sharding(tmp_path):
    folder = RunFolder(str(tmp_path))
    stage = {n: checkpointer(folder, "t", zero_stage=n) for n in (0, 2)}
    stage[0].save(1, 1, State({"w": torch.ones(1)}, {"step": 3}))
    assert (stage[0].latest().rank_state, stage[2].latest()) == ({"step": 3}, None)


@pytest.mark.slow
@pytest.mark.parametrize("fresh", [False, True])
def test_episodes_follow_each_other_or_start_afresh(tmp_path, fresh):
    folder = run_inline(plugin_sweep(tmp_path, "finetune", fresh=fresh), tmp_path / "out")
    (history,) = own_trials(folder).values()
    nll = {
        (row["split"], row["row"]): row["nll"] for row in folder.trial(history.trial.id).examples()
    }
    assert (history.done, history.trial.total) == (8, 8)
    assert nll["after0", 0] < nll["after0", 1] and nll["after1", 1] < nll["after0", 1]
    # Without the first lesson, its bytes are no likelier than the 257 of a random model.
    assert (nll["after1", 0] > 4.8) == fresh


@pytest.fixture(scope="module", params=["finetune", "tests.support.plugins:Jitter"])
def uninterrupted(request, tmp_path_factory):
    """A method's name, and its curves from a run that was never killed."""
    path = tmp_path_factory.mktemp("uninterrupted")
    return request.param, curves(run_inline(plugin_sweep(path, request.param), path / "out"))


@pytest.mark.slow
@pytest.mark.parametrize("killed_at", [2, 4, 5])
def test_a_trial_resumes_exactly_in_any_episode(tmp_path, uninterrupted, killed_at):
    method, expected = uninterrupted
    sweep = plugin_sweep(tmp_path, method)
    run_inline(
        sweep, tmp_path / "cut", lambda trial, step: step.done == killed_at and not trial.role
    )
    resumed = run_inline(sweep, tmp_path / "cut")
    assert curves(resumed) == expected
    (history,) = own_trials(resumed).values()
    assert history.attempts == 2
    assert history.outcome.reason == (None if method == "finetune" else "shaken enough")


@pytest.mark.slow
@pytest.mark.parametrize("episodes", [1, 2])
def test_a_replay_that_stops_sooner_than_the_stored_steps_completes(
    tmp_path, monkeypatch, episodes
):
    """As on a GPU, whose rounding may differ from one attempt to the next."""
    sweep = plugin_sweep(tmp_path, "finetune", "train.checkpoint_minutes=99")
    both, advance = Stream.episodes, Descent.advance
    monkeypatch.setattr(Stream, "episodes", lambda stream: list(both(stream))[:episodes])
    run_inline(sweep, tmp_path / "out", lambda trial, step: step.done == 4 * episodes - 1)

    def stops_at_once(method):
        return replace(advance(method), stop_reason="enough")

    monkeypatch.setattr(Descent, "advance", stops_at_once)
    (history,) = own_trials(run_inline(sweep, tmp_path / "out")).values()
    (expected,) = own_trials(run_inline(sweep, tmp_path / "fresh")).values()
    assert (history.state, history.done) == ("completed", episodes)
    assert history.metrics == expected.metrics
