"""Each loss and its gradient, against the paper's formula on one unpadded row at a time."""

import math
from contextlib import nullcontext

import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.schema.train import Train
from tests.support.training import EPISODE, FORGET, RETAIN, language_model, method_on, weights_of
from trainables.interfaces import Episode
from trainables.modeling.loading.tiny import tiny_model
from trainables.training.schedule import learning_rates
from trainables.unlearning.tracing import trace_loss

# As many retain rows as forget rows, so that one batch holds them all.
WHOLE = Episode(forget=FORGET, retain=RETAIN[:5])


def read(module, chat, example):
    tokens = chat.encode(example)
    output = module(torch.tensor([tokens.ids]), output_hidden_states=True)
    logits = output.logits[0, tokens.prompt_length - 1 : -1]
    nll = torch.nn.functional.cross_entropy(logits, torch.tensor(tokens.labels), reduction="none")
    return nll, output.hidden_states[1][0, tokens.prompt_length :]


def by_formula(name, module, chat):
    frozen = tiny_model().requires_grad_(False)
    forget, retain = ([read(module, chat, row) for row in rows] for rows in (FORGET, WHOLE.retain))
    retain_nll = torch.cat([nll for nll, _ in retain]).mean()
    if name == "finetune":
        return retain_nll
    if name == "grad_diff":
        return 3 * retain_nll - torch.cat([nll for nll, _ in forget]).mean()
    if name == "npo":
        before = [read(frozen, chat, row)[0].sum() for row in FORGET]
        ratios = [(old - nll.sum()).exp() for (nll, _), old in zip(forget, before, strict=True)]
        return 2 / 0.3 * sum(torch.log(1 + ratio**0.3) for ratio in ratios) / 5 + 3 * retain_nll
    direction = torch.rand(64, generator=torch.Generator().manual_seed(7))
    steered = [(hidden - 4 * direction / direction.norm()).square().mean() for _, hidden in forget]
    before = [read(frozen, chat, row)[1] for row in WHOLE.retain]
    kept = [(hidden - old).square().mean() for (_, hidden), old in zip(retain, before, strict=True)]
    return (sum(steered) + 3 * sum(kept)) / 5


@pytest.mark.parametrize("micro", [None, 2])
@pytest.mark.parametrize(
    "settings",
    [
        {"name": "grad_diff", "alpha": 3},
        {"name": "npo", "alpha": 3, "beta": 0.3},
        {"name": "rmu", "alpha": 3, "block": 0, "steering": 4},
        {"name": "finetune"},
    ],
    ids=lambda settings: settings["name"],
)
def test_a_step_of_sgd_follows_the_formulas_gradient(settings, micro):
    model = language_model()
    train = {"batch_size": 5, "micro_batch_size": micro, "max_grad_norm": None, "weight_decay": 0}
    with method_on(model, settings, "torch.optim:SGD", lr=1, seed=7, **train) as method:
        method.begin(WHOLE)
        trained = {n: p for n, p in model.module.named_parameters() if p.requires_grad}
        torch.manual_seed(0)
        for parameter in trained.values():  # away from the reference, where terms would vanish
            parameter.data += 0.01 * torch.randn_like(parameter)
        expected = by_formula(settings["name"], model.module, model.chat)
        gradients = torch.autograd.grad(expected, list(trained.values()))
        before = weights_of(method)
        assert method.advance().logged["loss"] == pytest.approx(expected.item(), rel=1e-4, abs=1e-5)
    steps = [before[name] - parameter for name, parameter in trained.items()]
    torch.testing.assert_close(steps, list(gradients), rtol=1e-3, atol=2e-4)


def test_npo_starts_at_two_ln_two_over_beta():
    with method_on(language_model(), batch_size=5) as method:
        method.begin(EPISODE)
        assert method.advance().logged["loss_forget"] == pytest.approx(20 * math.log(2), abs=1e-4)


def test_rmu_runs_no_later_block_and_no_head():
    model, ran = language_model(), []
    for module in (model.blocks[1], model.module.lm_head):
        module.register_forward_pre_hook(lambda module, _: ran.append(module))
    with method_on(model, {"name": "rmu", "block": 0}) as method:
        method.begin(EPISODE)
        method.advance()
    assert not ran


def hidden_norms(*blocks):
    return {"name": "tests.support.plugins:hidden_norms", "blocks": list(blocks)}


@pytest.mark.parametrize("block", [2, -3])
def test_a_loss_that_reads_a_missing_block_is_told_which_there_are(block):
    message = f"block {block}, but the model has 2 blocks; choose one from 0 to 1"
    with (
        method_on(language_model(), hidden_norms(block)) as method,
        pytest.raises(BadInput, match=message),
    ):
        method.begin(EPISODE)


def test_a_block_counted_from_the_end_trains_as_it_does_counted_from_the_start():
    weights = []
    for last in (1, -1):
        with method_on(language_model(), hidden_norms(0, last)) as method:
            method.begin(EPISODE)
            method.advance()
            weights.append(weights_of(method))
    assert "model.layers.1.mlp.up_proj.weight" in weights[0]
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_gradients_are_clipped_to_the_limit():
    train = {"batch_size": 5, "max_grad_norm": 0.01, "weight_decay": 0}
    with method_on(language_model(), optimizer="torch.optim:SGD", lr=1, **train) as method:
        method.begin(EPISODE)
        before = weights_of(method)
        method.advance()
        step = torch.cat([(w - before[name]).flatten() for name, w in weights_of(method).items()])
    assert step.norm() == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize(
    ("loss", "complaint"), [("local_mean", "depend on workers"), ("constant", "no gradient")]
)
def test_a_loss_that_would_mislead_is_refused(loss, complaint):
    with (
        method_on(language_model(), f"tests.support.plugins:{loss}", micro_batch_size=1) as method,
        pytest.raises(BadInput, match=complaint),
    ):
        method.begin(EPISODE)
        method.advance()


@pytest.mark.parametrize(
    "term",
    [
        lambda batch: (batch.logprobs - batch.reference_logprobs).square().mean(),
        lambda batch: (batch.hidden(0) - batch.reference_hidden(0)).square().mean(),
        lambda batch: batch.logprobs.exp().mean(),
    ],
    ids=["zero at the start", "of hidden states", "small"],
)
def test_a_local_mean_is_refused_where_the_whole_loss_hides_it(term):
    model = language_model()
    sides = [list(map(model.chat.encode, rows)) for rows in (FORGET, RETAIN)]
    with (
        method_on(model, micro_batch_size=1) as method,
        pytest.raises(BadInput, match=r"'kept'.*depend on workers"),
    ):
        trace_loss(method.context, lambda f, r: {"lost": -f.nll(), "kept": term(r)}, sides)


def test_the_schedule_warms_up_then_falls():
    assert learning_rates(8, 2, Train(epochs=3)) == [4, 8, 8, 6, 4, 2]
    assert learning_rates(8, 2, Train(epochs=2, warmup_epochs=0, schedule="constant")) == [8] * 4


@pytest.mark.parametrize("reduced", [torch.mean, torch.sum])
def test_a_small_local_mean_is_refused_within_a_larger_term_and_a_sum_is_not(reduced):
    model = language_model()
    sides = [list(map(model.chat.encode, rows)) for rows in (FORGET, RETAIN)]
    refusal = pytest.raises(BadInput, match=r"'total'.*depend on workers")
    with (
        method_on(model, micro_batch_size=1) as method,
        refusal if reduced is torch.mean else nullcontext(),
    ):
        trace_loss(method.context, lambda f, r: r.nll() + 1e-3 * reduced(f.logprobs), sides)
