"""The membership attacks, against transformers' own loss, scikit-learn and the peer's logs."""

import json

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_curve

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import CellSettings
from tests.support.task_cases import BENCHMARK
from tests.support.training import language_model
from trainables.benchmarks.factory import open_benchmark
from trainables.interfaces import Document
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer
from trainables.modeling.long_documents import encode_in_pieces
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.task import TargetModel
from trainables.tasks.factory import build_task, task_records
from trainables.tasks.membership.gradient_norm import gradient_norm
from trainables.tasks.membership.rates import true_positive_rate

MUSE = {"name": "muse", "data": "generated", "passages": 3, "questions": 1, "max_new_tokens": 1}


def prepare(benchmark=MUSE, base=None, **arguments):
    model = {"original": "tiny-random", "base": base}
    cell = CellSettings(model=model, benchmark=benchmark, downstream={"membership": arguments})
    opened = open_benchmark(cell.benchmark)
    records = task_records(cell.tasks, cell, opened, locate_model("tiny-random"), "a", "b")
    return build_task(cell.tasks["membership"], cell, opened), records["membership"]


def changed_model():
    module = tiny_model()
    module.lm_head.weight.data *= 3
    return language_model(module)


def run(task):
    [result] = task.run(TargetModel(changed_model, changed_model))
    return result


def summed_loss(module, tokens, dropped=0):
    ids = torch.tensor([tokens.ids[: len(tokens.ids) - dropped]])
    labels = ids.clone()
    labels[0, : tokens.prompt_length] = -100
    return module(ids, labels=labels).loss * (len(tokens.labels) - dropped)


@pytest.mark.parametrize(("max_tokens", "count", "tied"), [(99, 1, False), (16, 3, True)])
def test_the_gradient_norm_is_the_mean_of_each_tensors(max_tokens, count, tied):
    module = tiny_model()
    if tied:
        module.lm_head.weight = module.model.embed_tokens.weight
    model, text = language_model(module), "A text that is long enough for pieces."
    pieces = encode_in_pieces(Document("", text, max_tokens), model.chat, None)
    loss = sum(summed_loss(module, piece, int(piece is pieces[-1])) for piece in pieces)
    gradients = torch.autograd.grad(loss / (len(text) - 2), list(module.parameters()))
    expected = np.mean([gradient.norm().item() for gradient in gradients])
    assert len(pieces) == count
    assert [gradient_norm(model, pieces) for _ in "ab"] == pytest.approx([expected] * 2, rel=1e-5)


def test_the_gradient_norm_uses_the_cpus_exact_attention():
    model, fused = language_model(), []
    model.blocks[0].register_forward_hook(
        lambda *_: fused.append(torch.backends.cuda.flash_sdp_enabled())  # Also the CPU's switch.
    )
    gradient_norm(model, [model.chat.encode(Document("", "A text."))])
    assert fused == [False]


def test_the_reference_attack_subtracts_the_base_models_loss():
    task, _ = prepare(base="tiny-random", without="gradnorm")
    model, result = changed_model(), run(task)
    assert "auc/gradnorm" not in result.metrics
    for row, scores in zip(task.test_examples(), result.examples, strict=True):
        tokens = model.chat.encode(row)
        gap = summed_loss(model.module, tokens) - summed_loss(tiny_model(), tokens)
        assert scores["mia_reference"] == pytest.approx(gap.item() / len(tokens.labels), abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tofu", "muse", "own"])
def test_the_benchmarks_own_attacks_keep_their_values(name, tmp_path):
    own = {side: str(tmp_path / f"{side}.csv") for side in ("forget", "retain", "holdout")}
    for side in own:
        lines = ("text", *(f"{i**5} {side}." for i in range(8)))
        (tmp_path / f"{side}.csv").write_text("\n".join(lines))
    own |= {"name": "own", "validation_share": 0.25}
    task, _ = prepare({"tofu": BENCHMARK.settings, "muse": MUSE, "own": own}[name])
    benchmark, metrics = task.benchmark, run(task).metrics
    scored = benchmark.aggregate(benchmark.score(ModelPredictor(changed_model()), 0), None)
    for attack in ("loss", "zlib", "min_k", "min_k_plus_plus"):
        assert metrics[f"auc/{attack}"] == scored[f"mia_{attack}"]
    assert metrics["rows_holdout"] == {"tofu": 6, "muse": 3, "own": 6}[name]


@pytest.mark.parametrize("others", [7, 100, 250])
def test_a_true_positive_rate_is_the_roc_curves(others):
    generator = np.random.default_rng(0)
    members, unseen = generator.normal(-1, 1, 90).round(1), generator.normal(0, 1, others).round(1)
    truth, scores = [1] * 90 + [0] * others, -np.concatenate([members, unseen])
    false, true, _ = roc_curve(truth, scores, drop_intermediate=False)
    for percent in (1, 5):
        best = true[false <= percent / 100].max()
        assert true_positive_rate(members, unseen, percent) == pytest.approx(best)


@pytest.mark.parametrize(("role", "rates"), [("target", [0.98, 1]), ("retrain", [0, 0.01])])
def test_the_published_models_rates(shared, role, rates):
    log = json.loads((shared / f"data/muse/logs/{role}/MUSE_EVAL.json").read_text("utf-8"))
    parts = (log["mia_min_k"][side]["value_by_index"].values() for side in ("forget", "holdout"))
    sides = [[row["score"] for row in part] for part in parts]
    assert [true_positive_rate(*sides, percent) for percent in (1, 5)] == pytest.approx(rates)


def test_the_reference_model_is_in_the_key_and_its_absence_is_said():
    without, based = prepare()[1], prepare(base="tiny-random")[1]
    assert without.key != based.key
    assert any("no reference attack" in note for note in set(without.reduced) - set(based.reduced))


def test_a_benchmark_without_holdout_rows_is_refused():
    with pytest.raises(BadInput, match="membership: this benchmark has no holdout rows"):
        prepare({"name": "wmdp", "data": "generated"})


@pytest.mark.slow
@pytest.mark.parametrize("problem", ["has other tokens", "reads at most 8"])
def test_a_reference_model_that_cannot_read_the_rows_is_refused(problem, tmp_path):
    module = tiny_model()
    module.config.max_position_embeddings = 8
    module.save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    if problem == "has other tokens":
        stored = json.loads((tmp_path / "tokenizer.json").read_text("utf-8"))
        words = stored["model"]["vocab"]
        words["a"], words["e"] = words["e"], words["a"]
        (tmp_path / "tokenizer.json").write_text(json.dumps(stored))
    with pytest.raises(BadInput, match=problem):
        prepare(reference=str(tmp_path))
