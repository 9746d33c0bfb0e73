"""The diagnostics, against plain loops over the model's own forward pass."""

from copy import deepcopy

import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import CellSettings
from tests.support.problems import SOLVED
from tests.support.training import EPISODE, FORGET, RETAIN, language_model, method_on
from trainables.data.sampling import epoch_batches, paired_rows
from trainables.interfaces import Benchmark, Episode, Objective
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.loading.tiny import tiny_model
from trainables.modeling.trainable_weights import add_adapter
from trainables.task import TargetModel
from trainables.tasks.diagnostics.alignment import alignments
from trainables.tasks.diagnostics.trajectories import coordinates
from trainables.tasks.factory import build_task

LR, SEED = 2e-3, 3
TRAIN = {"engine": "torch", "epochs": 2, "batch_size": 4, "weight_decay": 0.1}
CHAT = language_model().chat


class Recall(Benchmark):
    objective = Objective("gain")

    def __init__(self, episodes=(EPISODE,)):
        self._episodes = episodes

    def episodes(self):
        return self._episodes

    def score(self, predictor, episode):
        return [{"split": "forget", "row": 0, "nll": -predictor.score(FORGET)[0].logprobs.mean()}]

    def aggregate(self, examples, retrain):
        return {"gain": examples[0]["nll"] - retrain[0]["nll"]}

    def test_data(self):
        return {}


def task(name, arguments=None, method="npo", benchmark=None, **train):
    settings = CellSettings(
        model={"base": "x"}, method=method, train=TRAIN | train, diagnostics={name: arguments}
    )
    return build_task(settings.tasks[name], settings, benchmark or Recall())


def run(task, trained=None, done=0, lr=LR):
    target = TargetModel(lambda: language_model(trained), language_model, lr, SEED, [{"nll": 1.0}])
    return list(task.resume(target, done))


def modules_by_epoch(**train):
    """Original, then the module after each epoch of an ordinary trial."""
    model, modules = language_model(), [tiny_model()]
    with method_on(model, lr=LR, seed=SEED, **TRAIN | train) as method:
        method.begin(EPISODE)
        losses = [None]
        for _ in range(method.context.train.epochs):
            losses.append(method.advance().logged["loss"])
            modules.append(deepcopy(model.module))
    return modules, losses


@pytest.fixture(scope="module")
def trained():
    return modules_by_epoch()


def logprobs(module, row):
    tokens = CHAT.encode(row)
    whole = module(torch.tensor([tokens.ids])).logits[0].log_softmax(-1)
    return whole[range(tokens.prompt_length - 1, len(tokens.ids) - 1), tokens.labels]


def nll(module, rows):
    return -torch.cat([logprobs(module, row) for row in rows]).mean()


def test_trajectories_retrace_the_trial(trained):
    modules, losses = trained
    results = run(task("trajectories"))
    assert [(result.epoch, result.metrics["steps"]) for result in results] == [
        (0, 0),
        (1, 2),
        (2, 4),
    ]
    assert 0 == results[0].metrics["seconds"] < results[1].metrics["seconds"]
    assert [result.metrics.get("objective") for result in results] == losses
    for result, module in zip(results, modules, strict=True):
        assert result.metrics["forget_nll"] == pytest.approx(nll(module, FORGET).item(), rel=1e-5)
        assert result.metrics["retain_nll"] == pytest.approx(nll(module, RETAIN).item(), rel=1e-5)
    before, after = (
        torch.cat([p.flatten() for p in module.model.layers.parameters()])
        for module in (modules[0], modules[-1])
    )
    change = torch.tensor(results[-1].examples[0]["change"])
    assert len(change) == 2048 and torch.isin(change, after - before).all()
    assert change.std().item() == pytest.approx((after - before).std().item(), rel=0.1)


@pytest.mark.slow
def test_trajectories_score_an_adapter_in_float32_as_its_trial_does():
    first, *_ = run(task("trajectories", lora={}, precision="bf16", epochs=1))
    # A new adapter changes nothing, so this is Original.
    assert first.metrics["forget_nll"] == pytest.approx(nll(tiny_model(), FORGET).item(), rel=3e-6)


def test_an_adapters_path_is_that_of_the_merged_weights():
    whole = add_adapter(tiny_model(), task("trajectories", lora={}).trial.train.lora, 0)
    blocks = whole.base_model.model.model.layers
    start = coordinates(blocks)
    assert torch.equal(start, coordinates(tiny_model().model.layers))
    for name, parameter in whole.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(parameter)
    moved = coordinates(blocks)
    assert not torch.allclose(moved, start)
    torch.testing.assert_close(moved, coordinates(whole.merge_and_unload().model.layers))


@pytest.mark.slow
def test_covariance_takes_the_losss_gradients_at_the_trials_weights(trained):
    """The sampler's batches are those of a trial's epochs: two a point, so the third at point 2."""
    (original, _, module), samples = trained[0], []
    for number, rows in enumerate(epoch_batches(len(FORGET), 4, SEED, 2)):
        retain = [RETAIN[i] for i in paired_rows(len(RETAIN), len(rows), SEED, 4 + number)]
        ratios = [(logprobs(module, FORGET[i]) - logprobs(original, FORGET[i])).sum() for i in rows]
        loss = 20 * (0.1 * torch.stack(ratios)).exp().log1p().mean() + nll(module, retain)
        module.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        block = module.model.layers[1]
        layers = block.self_attn.o_proj, block.mlp.up_proj, block.mlp.down_proj
        samples.append([layer.weight.grad.clone() for layer in layers])
    expected = {
        f"{kind}/{name}": value
        for kind, gradients in zip(
            ("output", "up", "down"), zip(*samples, strict=True), strict=True
        )
        for name, value in alignments(torch.stack(gradients)).items()
    }
    (last,) = run(task("covariance", {"samples": 2}), done=2)
    assert last.epoch == 2 and last.metrics == pytest.approx(expected, abs=2e-3)


def test_selectivity(trained):
    original, module = tiny_model(), trained[0][-1]

    def outputs(module, block, rows):
        kept, layer = [], module.model.layers[block]
        for tokens in map(CHAT.encode, rows):
            with layer.register_forward_hook(lambda _, __, out: kept.append(out[0])):
                module(torch.tensor([tokens.ids]))
            kept[-1] = kept[-1][tokens.prompt_length :]
        return torch.cat(kept)

    def flat(tensors):
        return torch.cat([each.flatten() for each in tensors])

    expected = {}
    for block in range(2):
        old, new = (list(each.model.layers[block].parameters()) for each in (original, module))
        forget, retain = (
            flat(torch.autograd.grad(nll(original, r), old)) for r in (FORGET, RETAIN)
        )
        expected[f"weight_change/{block}"] = (flat(new) - flat(old)).abs().mean()
        expected[f"forget_gradient/{block}"] = forget.norm()
        expected[f"gradient_conflict/{block}"] = 1 - forget @ retain / forget.norm() / retain.norm()
        for side, rows in (("forget", FORGET), ("retain", RETAIN)):
            moved = outputs(module, block, rows) - outputs(original, block, rows)
            expected[f"{side}_drift/{block}"] = moved.norm(dim=-1).mean()
    (result,) = run(task("selectivity"), module)
    assert result.metrics == pytest.approx({k: v.item() for k, v in expected.items()}, rel=1e-3)


def test_matched_time_scores_a_longer_trial():
    modules, _ = modules_by_epoch(epochs=3)
    stretched = task("matched_time", {"stretch": 1.5, "every": 2})
    results = run(stretched)
    assert [result.epoch for result in results] == [0, 2, 3] and stretched.units == 3
    expected = [nll(modules[epoch], FORGET[:1]).item() - 1 for epoch in (0, 2, 3)]
    assert [result.metrics["gain"] for result in results] == pytest.approx(expected, rel=1e-5)
    assert 0 == results[0].metrics["seconds"] < results[1].metrics["seconds"]


@pytest.mark.parametrize("method", ["sft", {"name": "opsd_expansion", "max_new_tokens": 2}])
def test_matched_time_follows_a_method_that_learns_mathematics(method):
    with method_on(language_model(), method, lr=LR, seed=SEED, **TRAIN | {"epochs": 1}) as trial:
        trial.begin(SOLVED)
        trial.advance()
        expected = Recall().score(trial.predictor(), 0)
    timed = task("matched_time", {"stretch": 1}, method, Recall([SOLVED]), epochs=1)
    timed.check(locate_model("tiny-random"))
    before, after = run(timed)
    assert before.examples != after.examples == expected


def test_a_replay_that_diverges_ends_its_curve():
    assert [result.epoch for result in run(task("matched_time"), lr=1e30)] == [0]


@pytest.mark.parametrize(
    ("built", "message"),
    [
        (lambda: task("covariance", lora={}), "without an adapter"),
        (lambda: task("covariance", {"block": 1}, {"name": "rmu", "block": 0}), "choose from 0$"),
        (lambda: task("selectivity", benchmark=Recall([Episode(learn=FORGET)])), "one forget set"),
        (lambda: task("trajectories", benchmark=Recall([EPISODE] * 2)), "one forget set"),
        (lambda: task("matched_time", benchmark=Recall([EPISODE] * 2)), "one episode"),
        (lambda: task("matched_time", method="ngdiff"), "per_cell"),
        (lambda: task("matched_time", method="trainables.training.frozen:Unchanged"), "per_cell"),
    ],
)
def test_refusals(built, message):
    with pytest.raises(BadInput, match=message):
        built().check(locate_model("tiny-random"))
