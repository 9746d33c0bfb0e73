"""What every method must do. One that is registered is tested here without being named."""

import pytest
import torch

from tests.support.method_cases import EPISODES, METHODS, REGISTERED
from tests.support.ranks import on_ranks
from tests.support.training import (
    EPISODE,
    FORGET,
    language_model,
    method_on,
    through_a_file,
    weights_of,
)
from trainables.modeling.loading.tiny import tiny_model
from trainables.plugins.imports import load_implementation

# The others keep what they learn beside the model, so `train.weights` does not apply to them.
TRAIN_THE_MODEL = [
    name
    for name in METHODS
    if name not in REGISTERED
    or getattr(load_implementation(REGISTERED[name]()), "ends_in_a_model", True)
]
WEIGHTS = {
    "chosen": {"weights": r"layers\.0\.mlp"},
    "lora": {
        "lora": {"rank": 2, "targets": ["embed_tokens", "q_proj", "up_proj"]},
        "gradient_checkpointing": True,
    },
}


def each_of(names, quick=("npo", "rmu")):
    cases = [pytest.param(n, marks=() if n in quick else pytest.mark.slow) for n in names]
    return pytest.mark.parametrize("name", cases)


def run(name, state=None, bf16=False, **train):
    """Two units, or all that there are; from `state`, the second alone."""
    episode, model = EPISODES.get(name, EPISODE), language_model(tiny_model(), bf16)
    with method_on(model, METHODS[name], **train) as method:
        settings = REGISTERED[name](**METHODS[name]).arguments if name in REGISTERED else {}
        method.begin(episode, state)
        advances = [] if state else [method.advance()]
        between = through_a_file(method.state())
        if method.count_units(method.context.train, episode, settings) > 1:
            advances.append(method.advance())
        else:
            advances.append(None)
        scores = method.predictor().score(FORGET[:2])
        logprobs = torch.cat([torch.from_numpy(answer.logprobs) for answer in scores])
        return between, advances, {"logprobs": logprobs, **weights_of(method)}


def assert_resumes(name, **train):
    state, advances, expected = run(name, **train)
    _, resumed, actual = run(name, state, **train)
    assert resumed[-1] == advances[-1]
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@each_of(METHODS, quick=("npo", "rmu", "dpo", "undial", "pdu"))
def test_it_resumes_bit_for_bit(name):
    assert_resumes(name, optimizer="soap")


@each_of(TRAIN_THE_MODEL, quick=["npo"])
@pytest.mark.parametrize(("train", "part"), [("chosen", "layers.0.mlp"), ("lora", "lora_")])
def test_it_moves_only_what_was_chosen_and_its_predictor_shows_it(name, train, part):
    model = language_model()
    with method_on(model, METHODS[name], "soap", **WEIGHTS[train]) as method:
        method.begin(episode := EPISODES.get(name, EPISODE))
        before = {name: p.clone() for name, p in model.module.named_parameters()}
        first = method.predictor().score(FORGET[:1])[0].logprobs
        method.advance()
        state = through_a_file(method.state())
        expected = method.advance(), weights_of(method)
        moved = {n for n, p in model.module.named_parameters() if not torch.equal(p, before[n])}
        assert moved == set(state.weights)
        assert moved and all(part in name for name in moved)
        assert (method.predictor().score(FORGET[:1])[0].logprobs != first).any()
    with method_on(language_model(), METHODS[name], "soap", **WEIGHTS[train]) as method:
        method.begin(episode, state)
        assert method.advance() == expected[0]
        torch.testing.assert_close(weights_of(method), expected[1], rtol=0, atol=0)


@each_of(TRAIN_THE_MODEL, quick=["npo"])
def test_the_seed_decides_its_result_and_bf16_stays_near_it(name):
    def loss(seed, bf16=False):
        with method_on(language_model(tiny_model(), bf16), METHODS[name], seed=seed) as method:
            method.begin(EPISODES.get(name, EPISODE))
            logged = method.advance().logged
        return logged.get("loss") or logged["loss_forget"]

    exact, rounded = loss(1), loss(1, bf16=True)
    assert exact == loss(1) != loss(2)
    assert exact != rounded == pytest.approx(exact, rel=0.02, abs=0.02)


# SGD, since Adam magnifies the rounding of gradients that are nearly zero.
SPLIT = {"optimizer": "torch.optim:SGD", "lr": 0.05}


def every_method(world, _):
    return {name: run(name, **SPLIT, world=world, micro_batch_size=1)[2] for name in METHODS}


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    function = "tests.trainables.methods.test_contract:every_method"
    return on_ranks(function, 2, tmp_path_factory.mktemp("ranks"))


@each_of(METHODS, quick=())
def test_ranks_and_micro_batches_change_it_only_by_rounding(ranks, name):
    torch.testing.assert_close(ranks[0][name], ranks[1][name], rtol=0, atol=0)
    torch.testing.assert_close(ranks[0][name], run(name, **SPLIT)[2], rtol=1e-5, atol=1e-6)
