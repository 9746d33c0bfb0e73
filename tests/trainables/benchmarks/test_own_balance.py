"""`balance` ranks real models as it should, and an earlier folder keeps its own definition."""

import json
import random

import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from sweep_service.reporting.analysis.differences import compare_cells
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import merged_warnings
from sweep_service.run.admission import checks
from sweep_service.run.export.write import select_weights, write_export
from tests.support.rows import write_jsonl
from tests.support.sweeps import own_trials, prepared, run_inline
from tests.support.training import language_model
from trainables.benchmarks.own.benchmark import Own
from trainables.modeling.scoring.predictor import ModelPredictor

pytestmark = pytest.mark.slow

STEPS = 120


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Secrets of random letters, which a model can know only by heart."""
    folder, draw, paths = tmp_path_factory.mktemp("rows"), random.Random(0), {}
    for name in ("forget", "retain", "holdout"):
        words = ("".join(draw.choices("abcdefghijklmnop", k=9)) for _ in range(12))
        rows = ({"question": word[:3], "answer": word[3:]} for word in words)
        paths[name] = str(folder / f"{name}.jsonl")
        write_jsonl(folder / f"{name}.jsonl", rows)
    return paths


@pytest.fixture(scope="module")
def scored(files):
    """The rows' scores of Original, of three Retrains, and of a wrecked model."""
    benchmark, scores = Own(**files), {}
    (episode,) = benchmark.episodes()

    def train(model, steps, seed, kept, suppressed=()):
        optimizer = torch.optim.AdamW(model.module.parameters(), 3e-3, betas=(0.9, 0.95))
        draw = random.Random(seed)

        def nll(rows):
            encoded = [model.chat.encode(row) for row in rows]
            ids = torch.tensor([row.ids for row in encoded])
            labels = ids.masked_fill(torch.arange(ids.shape[1]) < encoded[0].prompt_length, -100)
            return model.module(ids, labels=labels).loss

        for step in range(steps):
            optimizer.param_groups[0]["lr"] = 3e-3 * min(1, 2 - 2 * step / steps)
            optimizer.zero_grad()
            loss = nll(draw.sample(kept, len(kept) * 2 // 3)) if kept else 0
            (loss - (0.05 * nll(suppressed) if suppressed else 0)).backward()
            optimizer.step()
        return benchmark.score(ModelPredictor(model))

    for seed in range(3):
        scores[f"retrain{seed}"] = train(language_model(), STEPS, seed, episode.retain)
    model = language_model()
    scores["original"] = train(model, STEPS, 0, [*episode.forget, *episode.retain])
    scores["wrecked"] = train(model, 20, 0, [], episode.forget)
    return scores


@pytest.mark.parametrize("against", ["retrain", "original"])
def test_repeated_retrains_score_alike_and_above_original_and_a_wrecked_model(
    files, scored, against
):
    benchmark = Own(**files, against=against)
    reference = scored["retrain0" if against == "retrain" else "original"]
    metrics = {name: benchmark.aggregate(rows, reference) for name, rows in scored.items()}
    for key in ("balance", "forget_match"):
        retrains = [metrics[f"retrain{seed}"][key] for seed in range(3)]
        assert max(retrains) - min(retrains) < 0.1 and min(retrains) > 0.7
    assert max(metrics["original"]["balance"], metrics["wrecked"]["balance"]) < 0.4


def test_without_retrain_suppression_scores_below_looking_unseen(files, scored):
    benchmark, original = Own(**files, against="original"), scored["original"]
    unseen = benchmark.aggregate(original, original)["holdout_nll"]

    def match(nll):
        rows = [row | {"nll": nll} if row["split"] == "forget" else row for row in original]
        return benchmark.aggregate(rows, original)["forget_match"]

    assert [match(unseen * factor) for factor in (0.5, 1, 4)] == pytest.approx([0.5, 1, 0.25])


def test_a_folder_of_the_earlier_scoring_keeps_its_definition_when_it_grows(
    files, tmp_path, monkeypatch
):
    path = tmp_path / "own.yaml"
    sweep = {"model": {"base": "tiny-random", "finetune": {"epochs": 2, "lr": 5e-3}}}
    sweep |= {"benchmark": {"name": "own", **files}, "cells": {"method": ["npo"]}}
    path.write_text(
        json.dumps(sweep | {"search": {"lr": 0.003}, "train": {"epochs": 1, "engine": "torch"}})
    )
    with monkeypatch.context() as earlier:
        earlier.setattr(checks, "SCORING_VERSION", 2)
        before = own_trials(run_inline(load_sweep(str(path)), tmp_path / "run"))
    grown = ["cells.method=[npo,grad_diff]", "downstream=[scores]"]
    folder = run_inline(load_sweep(str(path), grown), tmp_path / "run")
    results, runs = Results(folder), own_trials(folder)
    assert len(runs) == 2 and before.items() <= runs.items()
    (group,) = results.groups
    for run in runs.values():
        low, high = sorted(m["forget_prob"] for m in (run.metrics, group.references["retrain"]))
        assert run.metrics["forget_match"] == pytest.approx(low / high)
    assert [each.why_rows_not_resampled for each in compare_cells(folder, group)] == [""]
    assert any("keeps the balance of the release" in note for note in merged_warnings(results))
    histories = folder.histories()
    assert len(results.tasks) == 4
    for task in results.tasks.values():
        assert task.metrics == histories[task.trial.subject].metrics
    export = write_export(folder, select_weights(folder, "npo", None, None), f"{tmp_path}/m", False)
    assert any("keeps the balance of the release" in note for note in export["warnings"])


@pytest.mark.parametrize(("began", "asked"), [("retrain", "original"), ("original", "retrain")])
def test_the_scores_task_cannot_measure_against_another_model(files, tmp_path, began, asked):
    sweep = {"model": {"base": "tiny-random"}, "benchmark": {"name": "own", **files}}
    (path := tmp_path / "own.yaml").write_text(json.dumps(sweep))
    changes = [f"benchmark.against={began}", f"downstream.scores.benchmark.against={asked}"]
    with pytest.raises(BadInput, match="the model that scores are measured against"):
        prepared(load_sweep(str(path), changes), tmp_path / "run")
