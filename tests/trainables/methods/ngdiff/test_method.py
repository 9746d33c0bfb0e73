"""NGDiff's update, its batches and its learning rate."""

import copy
import math
from collections import Counter

import numpy as np
import pytest
import torch
from torch import nn

from search_spaces.errors import BadInput
from search_spaces.schema.methods.ngdiff import NgDiffSettings
from search_spaces.schema.train import Train
from tests.support.training import EPISODE, language_model, method_on, weights_of
from trainables.data.sampling import RedrawnEpisode
from trainables.interfaces import Episode, Example
from trainables.methods.ngdiff.auto_lr import line_minimiser, next_rate
from trainables.methods.ngdiff.batches import FORGET, RETAIN, MicroStepSampler, fixed_sample
from trainables.methods.ngdiff.dropout import AdapterDropout
from trainables.methods.ngdiff.stopping import shuffle_labels
from trainables.methods.ngdiff.update import normalised_difference
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.loading.tiny import tiny_model

SMALL = {"name": "ngdiff", "micro_step_size": 2, "max_steps": 9, "ppl_stop": False, "ppl_rows": 2}
SGD = {"optimizer": "torch.optim:SGD", "weight_decay": 0}


def gradient_pairs():
    """At any angle, with norms up to a million apart."""
    generator = np.random.default_rng(0)
    for _ in range(200):
        retain, noise = generator.normal(size=(2, generator.integers(2, 300)))
        forget = generator.normal() * retain + 10 ** generator.uniform(-3, 1) * noise
        yield (torch.tensor(g * 10 ** generator.uniform(-1, 5)) for g in (retain, forget))


def test_it_descends_the_retain_loss_and_ascends_the_forget_loss():
    for retain, forget in gradient_pairs():
        actual = normalised_difference(retain, forget)
        apart = 1 - float(torch.cosine_similarity(retain, forget, 0))
        assert actual @ retain / retain.norm() == pytest.approx(apart, abs=1e-5)
        assert actual @ forget / forget.norm() == pytest.approx(-apart, abs=1e-5)
        assert actual.norm() <= 2


def test_rescaling_either_loss_changes_nothing():
    generator = np.random.default_rng(1)
    for retain, forget in gradient_pairs():
        first, second = 10 ** generator.uniform(0, 6, 2)
        actual = normalised_difference(first * retain, second * forget)
        assert (actual - normalised_difference(retain, forget)).norm() < 1e-5


def test_a_vanished_gradient_adds_nothing():
    actual = normalised_difference(torch.tensor([3.0, 4.0]), torch.zeros(2))
    assert actual.tolist() == pytest.approx([0.6, 0.8])


def loss_of(module, examples, by_row=True):
    """By transformers' own loss, a row at a time."""
    rows = list(map(language_model(module).chat.encode, examples))
    losses = [
        module(
            torch.tensor([row.ids]),
            labels=torch.tensor([(-100,) * row.prompt_length + row.labels]),
        ).loss
        for row in rows
    ]
    weights = torch.tensor([1.0 if by_row else len(row.labels) for row in rows])
    return (torch.stack(losses) * weights).sum() / weights.sum()


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


@pytest.mark.parametrize(("by_row", "limit"), [(True, None), (False, 0.1)])
def test_steps_equal_a_plain_loop_that_normalises_each_micro_step(by_row, limit):
    cooldown = {"cooldown": True, "cooldown_every": 1, "cooldown_micro_steps": 1}
    settings = SMALL | cooldown | {"length_normalized_loss": by_row}
    batches, module = MicroStepSampler(NgDiffSettings(**settings), EPISODE, 4, seed=0), tiny_model()
    start, parameters = flat(module.parameters()), list(module.parameters())
    for step in range(2):
        total = torch.zeros_like(start)
        for micro_step in batches.of_step(step):
            for side, rows in micro_step.sides.items():
                gradient = flat(torch.autograd.grad(loss_of(module, rows, by_row), parameters))
                total += gradient / gradient.norm() / 2 * (1 if side == RETAIN else -1)
        total *= min(1, (limit or math.inf) / total.norm())
        nn.utils.vector_to_parameters(flat(parameters) - 0.1 * total, parameters)

    model = language_model()
    with method_on(model, settings, lr=0.1, max_grad_norm=limit, **SGD) as method:
        method.begin(EPISODE)
        method.advance(), method.advance()
    error = flat(model.module.parameters()) - flat(parameters)
    assert error.norm() < 2e-4 * (flat(parameters) - start).norm()


def numbered(name, count):
    return tuple(Example(name, str(i)) for i in range(count))


def test_a_cooldown_starts_at_each_positive_multiple_and_counts_micro_steps():
    settings = NgDiffSettings(
        micro_step_size=2, cooldown=True, cooldown_every=3, cooldown_micro_steps=3
    )
    batches = MicroStepSampler(settings, EPISODE, 4, seed=0)
    micro_steps = [micro_step for step in range(9) for micro_step in batches.of_step(step)]
    assert [e.number for e in micro_steps if FORGET not in e.sides] == [6, 7, 8, 12, 13, 14]


def test_a_small_forget_set_meets_every_retain_row_in_whole_steps():
    episode = Episode(forget=numbered("f", 3), retain=numbered("r", 60))
    batches = MicroStepSampler(NgDiffSettings(micro_step_size=2), episode, 4, seed=0)
    micro_steps = [micro_step for step in range(15) for micro_step in batches.of_step(step)]
    forget, retain = ([r for e in micro_steps for r in e.sides[s]] for s in (FORGET, RETAIN))
    assert Counter(forget) == dict.fromkeys(episode.forget, 20)
    assert Counter(retain) == Counter(episode.retain)
    assert tuple(retain) != episode.retain


def test_the_retain_set_is_redrawn_at_each_interval():
    episode = RedrawnEpisode(
        forget=numbered("f", 3),
        retain=numbered("0", 9),
        pool="",
        redraw=lambda step: numbered(str(step), 9),
    )
    batches = MicroStepSampler(NgDiffSettings(resample_interval=3), episode, 4, seed=0)
    drawn = [batches.of_step(step)[0].sides[RETAIN][0].question for step in range(7)]
    assert "".join(drawn) == "0003336"


def fitted(loss, start, direction, lr, spacing):
    weights = start - lr * direction
    stepped = weights.clone()
    actual = line_minimiser([weights], [start], lr, spacing, lambda: float(loss(weights)))
    assert torch.equal(weights, stepped)
    return actual


@pytest.mark.parametrize("seed", range(20))
def test_auto_lr_finds_the_exact_minimiser_of_a_quadratic(seed):
    generator = np.random.default_rng(seed)
    root, (start, scales) = (torch.tensor(generator.normal(size=(n, 6))) for n in (6, 2))
    hessian = root @ root.T
    gradient = hessian @ start
    direction = scales.abs() * gradient
    lr, spacing = 10 ** generator.uniform(-3, 0, 2)
    actual = fitted(lambda w: w @ hessian @ w / 2, start, direction, lr, spacing)
    exact = gradient @ direction / (direction @ hessian @ direction)
    assert actual == pytest.approx(float(exact), rel=1e-8)


@pytest.mark.parametrize(
    "loss",
    [lambda w: -((w - 2) ** 2), lambda w: (w - 2) ** 2, lambda w: w, lambda w: (w - 0.9).log()],
    ids=["concave", "rising", "straight", "not finite"],
)
def test_auto_lr_keeps_the_rate_without_a_minimum_ahead(loss):
    one = torch.ones((), dtype=torch.float64)
    assert next_rate(0.25, fitted(loss, one, one, 0.25, 0.25), (1e-7, 1)) == 0.25


@pytest.mark.parametrize(
    ("lr", "minimiser", "expected"),
    [
        (1e-5, 1.5e-5, 1.05e-5),
        (1e-5, 1, 1.1e-5),
        (1e-5, 1e-9, 0.95e-5),
        (0.95e-3, 1, 1e-3),
        (1.01e-7, 1e-9, 1e-7),
        (1e-2, 1, 1e-2),
        (1e-2, 1e-9, 0.95e-2),
    ],
)
def test_the_rate_is_clipped_smoothed_and_bounded(lr, minimiser, expected):
    assert next_rate(lr, minimiser, (1e-7, 1e-3)) == pytest.approx(expected)


@pytest.mark.parametrize("optimizer", ["adamw", "soap"])
def test_a_fit_leaves_weights_and_optimizer_state_untouched(optimizer):
    def after_two_steps(auto_lr):
        settings = SMALL | {"auto_lr": auto_lr, "auto_lr_every": 2, "lr_bounds": (1e-7, 1)}
        with method_on(language_model(), settings, optimizer, lr=3e-3) as method:
            # Rows unlike the retain rows, so that the step lowers their loss and the fit holds.
            method.begin(Episode(forget=(Example("?", "ZQ" * 9),), retain=EPISODE.retain))
            method.advance(), method.advance()
            state = copy.deepcopy(method.state())
            return state.weights, state.rank_state["optimizer"]["state"], method.advance().logged

    (*with_fit, then), (*without, otherwise) = map(after_two_steps, (True, False))
    torch.testing.assert_close(with_fit, without, rtol=0, atol=0)
    assert then["lr"] != otherwise["lr"] == 3e-3


def test_the_fitted_rate_is_the_retain_losss_vertex_and_lasts():
    lr, settings = 1.0, SMALL | {"auto_lr_every": 2, "lr_bounds": (1e-7, 10)}
    with method_on(model := language_model(), settings, lr=lr, **SGD) as method:
        method.begin(EPISODE)
        method.advance()
        before = flat(model.module.parameters())
        method.advance()
        step = flat(model.module.parameters()) - before
        rates = [method.advance().logged["lr"] for _ in range(2)]
    module, losses = tiny_model(), []
    for sign in (-1, 0, 1):
        nn.utils.vector_to_parameters(before + sign * step, module.parameters())
        losses.append(loss_of(module, fixed_sample(EPISODE.retain, 2)).item())
    a, b, _ = np.polyfit([-lr, 0, lr], losses, 2)
    assert lr / 2 < (vertex := -b / (2 * a)) < 2 * lr
    assert rates == pytest.approx([0.9 * lr + 0.1 * vertex] * 2, rel=1e-5)


def test_dropout_keeps_the_mean_and_is_off_outside_training():
    model, ones = language_model(), torch.ones(2, 400, 64)
    with method_on(model, SMALL, lora={}):
        dropout = AdapterDropout(model, 0.2)
        layer = model.blocks[0].self_attn.q_proj.lora_A["default"]
        layer.forward = lambda inputs: inputs
        dropout.rows = [((0,), 400), ((1,), 400)]
        with dropout.applied():
            first, second = layer(ones)
        assert not torch.equal(first, second)
        assert first.unique().tolist() == [0, 1.25]
        assert first.mean() == pytest.approx(1, abs=0.01)
        assert torch.equal(layer(ones), ones)


@pytest.mark.parametrize(
    ("targets", "rows_in_a_pass"), [(None, 4), (["q_proj", "lm_head"], 1)], ids=["blocks", "head"]
)
def test_rows_share_a_pass_under_the_dropout_that_each_gets_alone(targets, rows_in_a_pass):
    def trained(**train):
        model, sizes = language_model(), set()
        settings = SMALL | {"lora_dropout": 0.5, "micro_step_size": 4}
        with method_on(
            model, settings, lr=0.1, lora={"targets": targets}, **SGD, **train
        ) as method:
            method.begin(EPISODE)
            model.blocks[0].register_forward_hook(lambda _, __, out: sizes.add(len(out)))
            method.advance(), method.advance()
            return flat(weights_of(method).values()), sizes

    (together, sizes), (alone, one) = trained(), trained(micro_batch_size=1)
    assert (sizes, one) == ({rows_in_a_pass}, {1})
    torch.testing.assert_close(together, alone)


def test_a_short_row_is_not_padded_to_a_far_longer_one():
    with method_on(model := language_model(), SMALL, lora={}):
        sequences = [(1,) * length for length in (20, 500, 30, 490)]
        assert AdapterDropout(model, 0.1).pass_groups(sequences) == [[1, 3], [2, 0]]


def test_a_checkpointed_block_is_run_again_under_the_same_dropout():
    def trained(rate, **train):
        settings = SMALL | {"lora_dropout": rate}
        with method_on(language_model(), settings, lr=0.1, lora={}, **SGD, **train) as method:
            method.begin(EPISODE)
            method.advance()
            return flat(weights_of(method).values())

    dropped = trained(0.5)
    torch.testing.assert_close(trained(0.5, gradient_checkpointing=True), dropped)
    assert (trained(0) - dropped).norm() > 0.01


@pytest.mark.parametrize(("mode", "mean_length"), [("chunks", 5.5), ("segments", 20.5)])
def test_shuffling_permutes_pieces_of_uniform_length(mode, mean_length):
    row = Tokens(tuple(range(20_003)), 3)
    actual = shuffle_labels(row, mode, 500, np.random.default_rng(0))
    assert actual.ids[: actual.prompt_length] == (0, 1, 2)
    assert sorted(actual.labels) == list(row.labels)
    pieces = 1 + (np.diff(actual.labels) != 1).sum()
    assert 20_000 / pieces == pytest.approx(mean_length, rel=0.05)


@pytest.mark.parametrize(
    ("settings", "train", "complaint"),
    [
        ({}, {"batch_size": 6}, "multiple of method.micro_step_size"),
        ({"cooldown": True, "cooldown_every": 6}, {}, "never end"),
        ({}, {"zero_stage": 3}, "ZeRO 3"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, train, complaint):
    with pytest.raises(BadInput, match=complaint):
        NgDiffSettings(**settings).check_against(Train(**train))


def test_a_first_step_without_a_gradient_is_refused():
    rows = EPISODE.forget[:1] * 4
    with (
        method_on(language_model(), SMALL) as method,
        pytest.raises(BadInput, match="no gradient"),
    ):
        method.begin(Episode(forget=rows, retain=rows))
        method.advance()
