"""SmolLM2-135M-Instruct's scores and losses, as OpenUnlearning computed them."""

import json

import pytest
import torch
from click.testing import CliRunner

from search_spaces.schema.model import Template
from sweep_service.cli import main
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.methods.losses.grad_diff import grad_diff
from trainables.methods.losses.npo import npo
from trainables.methods.losses.rmu import rmu
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.model_cache import ModelCache
from trainables.unlearning import passes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def peer(shared):
    return json.loads((shared / "reference/openunlearning_smollm2.json").read_text())


def test_evaluate(shared, peer, tmp_path):
    for split, rows in peer["settings"]["rows"].items():
        lines = (shared / f"data/tofu/{split}.json").read_text().splitlines()
        (tmp_path / f"{split}.json").write_text("\n".join(lines[rows["first"] : rows["last"] + 1]))
    command = ["evaluate", peer["settings"]["model"], "--benchmark", "tofu", "--json"]
    command += [f"benchmark.data={tmp_path}", "benchmark.split=forget10", "benchmark.fluency=none"]
    command += ["benchmark.max_new_tokens=32", "--out", str(tmp_path / "out")]
    printed = json.loads(CliRunner().invoke(main, command, catch_exceptions=False).stdout)

    expected = peer["full_attention"]
    lines = map(json.loads, (tmp_path / "out/examples.jsonl").read_text().splitlines())
    found = {(row["split"], row["row"]): row for row in lines}
    assert len(found) == 40
    for split, rows in expected["rows"].items():
        for row in rows:
            for key, value in row.items():
                assert found[split, row["row"]][key] == pytest.approx(value, abs=2e-4), (split, key)
    aggregates = expected["aggregates"] | expected["auc"]
    del aggregates["privleak"]  # The peer invents a Retrain AUC of 0.5 for it.
    assert {key: printed["metrics"][key] for key in aggregates} == pytest.approx(
        aggregates, abs=1e-4
    )
    assert not {"agg", "priv", "util", "forget_quality", "privleak"} & printed["metrics"].keys()
    assert "no fluency" in printed["reduced"]


@torch.no_grad()
def test_the_three_losses(shared, peer):
    model, frozen = (
        ModelCache(torch.device("cpu")).load(locate_model(name), Template(), False, False)
        for name in (peer["settings"]["model"], peer["settings"]["losses"]["reference_model"])
    )
    (episode,) = Tofu(data=str(shared / "data/tofu")).episodes()
    sides = [list(map(model.chat.encode, rows[:4])) for rows in (episode.forget, episode.retain)]
    first = peer["full_attention"]["first_row_tokens"]["forget10_perturbed"]
    assert list(sides[0][0].ids) == first["input_ids"]
    assert sides[0][0].prompt_length == first["labelled_positions"][0]

    def reference(side, quantity):
        return passes.reference_values(frozen, sides[side], quantity)

    batches = passes.build_batches(model, sides, sides, {"logprobs", 7}, reference, seed=0)
    expected = peer["full_attention"]["losses"]
    total = sum(grad_diff(*batches).values())
    assert total == pytest.approx(expected["graddiff"]["total"], abs=1e-5)
    assert sum(npo(*batches).values()) == pytest.approx(expected["npo"]["total"], abs=1e-2)
    intended = expected["rmu"]["retain_term_mean_of_rows"]
    assert rmu(*batches)["retain"] == pytest.approx(intended, abs=1e-4)
