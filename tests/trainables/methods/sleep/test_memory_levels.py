"""Memory levels, without sleep."""

import pytest
import torch
from torch.nn.functional import cross_entropy

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import CellSettings
from tests.support.architectures import ARCHITECTURES, build
from tests.support.sleep import LESSON, STEPWISE, logprobs
from tests.support.training import EPISODE, FORGET, language_model, method_on, weights_of
from trainables.interfaces import Continuation, Episode
from trainables.methods.factory import check_method
from trainables.methods.sleep.memory import expert_outputs, route
from trainables.modeling.loading.tiny import tiny_model
from trainables.modeling.scoring.predictor import ModelPredictor


def levels(*intervals, **settings):
    return {"name": "memory_levels", "intervals": intervals, "rank": 2} | settings


def running(method, level):
    return torch.stack(
        [torch.stack([layer.down, layer.up]) for layer in method.memory.levels[level]]
    )


def test_each_level_changes_only_on_its_schedule_which_runs_on_across_episodes():
    changes = [[], [], []]
    with method_on(language_model(), levels(1, 2, 5), epochs=3, **STEPWISE) as method:
        for batch in range(1, 11):
            if batch % 3 == 1:
                method.begin(LESSON)
            before = [running(method, level) for level in range(3)]
            method.advance()
            for level, changed_at in enumerate(changes):
                changed_at += [batch] * (not torch.equal(before[level], running(method, level)))
    assert changes == [list(range(1, 11)), [2, 4, 6, 8, 10], [5, 10]]


@pytest.mark.parametrize(("accumulate", "scales"), [("sum", None), ("mean", [0.5, 2])])
def test_an_update_is_its_intervals_gradients_taken_at_the_running_weights(accumulate, scales):
    """Against the paper's rule, written out with plain tensors on a second model."""
    intervals, model = (1, 3), language_model()
    train = STEPWISE | {"epochs": 6, "max_grad_norm": None}
    settings = levels(*intervals, accumulate=accumulate, lr_scales=scales)
    with method_on(model, settings, "torch.optim:SGD", 0.05, **train) as method:
        method.begin(LESSON)
        weights = [running(method, level).requires_grad_() for level in range(2)]
        for _ in range(6):
            method.advance()
        actual = [running(method, level) for level in range(2)]

    def chain(block, stream):
        for down, up in (level[block] for level in weights):
            stream = stream + stream / (stream**2 + 1e-6).mean(-1, True).sqrt() @ down.T @ up
        return stream

    plain, rows = tiny_model(), list(map(model.chat.encode, FORGET))
    for number, block in enumerate(plain.model.layers):
        block.register_forward_hook(lambda _, __, stream, number=number: chain(number, stream))
    labels, sums = torch.tensor([label for row in rows for label in row.labels]), [0, 0]
    for step in range(6):
        logits = [plain(torch.tensor([r.ids])).logits[0, r.prompt_length - 1 : -1] for r in rows]
        gradients = torch.autograd.grad(cross_entropy(torch.cat(logits), labels), weights)
        for level, interval in enumerate(intervals):
            sums[level] += 0.05 * (scales or [1, 1])[level] * (1 - step / 6) * gradients[level]
            if (step + 1) % interval == 0:
                weights[level].data -= sums[level] / (interval if accumulate == "mean" else 1)
                sums[level] = 0
    torch.testing.assert_close(actual, weights, rtol=1e-3, atol=1e-5)


def test_experts_add_up_each_behind_its_own_gate():
    torch.manual_seed(0)
    x, (down, up), gate = torch.randn(5, 4), torch.randn(2, 3, 2, 4), torch.randn(3, 4)
    by_expert = [(x @ gate[e]).sigmoid()[:, None] * 2 * x @ down[e].T @ up[e] for e in range(3)]
    torch.testing.assert_close(expert_outputs(x, down, up, gate), sum(by_expert))


def test_a_token_is_routed_to_the_newest_expert_and_those_with_the_most_open_gates():
    torch.manual_seed(0)
    x, (down, up), gate = torch.randn(9, 4), torch.randn(2, 5, 2, 4), torch.randn(5, 4)
    opened, expected = torch.arange(5) == 1, [[], []]
    for token in x:
        chosen = [4, *sorted(range(4), key=lambda e: -float(token @ gate[e]))[:2]]
        gates = {e: (token @ gate[e]).sigmoid() for e in chosen}
        for sums, used in zip(expected, (gates, gates | {1: 1}), strict=True):
            sums.append(sum(value * 2 * token @ down[e].T @ up[e] for e, value in used.items()))
    for sums, open_gates in zip(expected, (None, opened), strict=True):
        actual = expert_outputs(x, down, up, gate, open_gates, route(x, gate, 3))
        torch.testing.assert_close(actual, torch.stack(sums))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_levels_start_as_the_model_then_learn_and_leave_it_as_it_was(name):
    model = build(name)
    start, names = logprobs(ModelPredictor(model)), set(model.module.state_dict())
    with method_on(model, levels(1, 2), lr=1e-2, **STEPWISE) as method:
        method.begin(LESSON)
        # Not bit for bit: torch may multiply by a frozen weight in another way.
        torch.testing.assert_close(logprobs(method.predictor()), start, rtol=0, atol=1e-5)
        method.advance()
        assert logprobs(method.predictor()).sum() > start.sum()
    model.module.requires_grad_(True)
    assert torch.equal(logprobs(ModelPredictor(model)), start)
    assert set(model.module.state_dict()) == names


def test_a_text_is_read_in_its_order():
    model, read = language_model(), []
    chunks = Episode(learn=tuple(Continuation("", f"{i}..") for i in range(6)))
    embeddings = model.module.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, ids, __: read.append(model.chat.decode(ids[0][0])))
    with method_on(model, levels(1), batch_size=1) as method:
        method.begin(chunks)
        method.advance()
    assert read == [f"{i}." for i in range(6)]


def test_gradient_checkpointing_changes_nothing():
    actual = []
    for on in (False, True):
        with method_on(language_model(), levels(1, 2), gradient_checkpointing=on) as method:
            method.begin(LESSON)
            method.advance()
            actual.append(weights_of(method))
    torch.testing.assert_close(*actual)


@pytest.mark.parametrize(
    ("settings", "episode", "cause"),
    [
        ({}, EPISODE, "needs learn rows"),
        ({"search": {"lr": None}}, LESSON, "needs a learning rate"),
        ({"train": {"lora": {}}}, LESSON, "train.lora does not apply"),
        ({"train": {"zero_stage": 2}}, LESSON, "train.zero_stage does not apply"),
        ({"method": levels(11, 22)}, LESSON, "starts at 11 batches, but an episode has only 10"),
        ({"method": {"name": "sleep", "encoder": "./absent"}}, LESSON, "method.encoder"),
        ({"method": "ewc", "train": {"zero_stage": 1}}, LESSON, "zero_stage=0"),
    ],
)
def test_what_cannot_run_is_refused_beforehand(settings, episode, cause):
    cell = CellSettings(model={"original": "tiny-random"}, **{"method": levels(1)} | settings)
    with pytest.raises(BadInput, match=cause):
        check_method(cell, [episode])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (levels(4, 4), "longer than the one before"),
        (levels(1, 2, levels=3), "as many intervals"),
        (levels(1, 2, lr_scales=[1, 1, 1]), "each of the 2 levels"),
        (levels(1, 2, levels=1, lr_scales=[0, 1]), "no level would learn"),
    ],
)
def test_a_schedule_must_make_sense(settings, cause):
    with pytest.raises(ValueError, match=cause):
        CellSettings(model={"original": "tiny-random"}, method=settings)
