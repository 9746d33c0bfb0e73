"""What every method must do."""

import io

import pytest
import torch

from tests.support.training import EPISODE, FORGET, language_model, method_on, weights_of
from trainables.method import State
from trainables.modeling.tiny import tiny_model

METHODS = {
    "grad_diff": "grad_diff",
    "npo": "npo",
    "rmu": {"name": "rmu", "block": 0},
    "finetune": "finetune",
    "a user's loss": {"name": "tests.support.plugins:ascent", "weight": 2},
}
WEIGHTS = {
    "all": {},
    "chosen": {"weights": r"layers\.0\.mlp"},
    "lora": {
        "lora": {"rank": 2, "targets": ["embed_tokens", "q_proj"]},
        "gradient_checkpointing": True,
    },
}
each_method = pytest.mark.parametrize("settings", METHODS.values(), ids=METHODS)


def through_a_file(state):
    file = io.BytesIO()
    torch.save(vars(state), file)
    file.seek(0)
    return State(**torch.load(file, weights_only=True))


@each_method
@pytest.mark.parametrize("train", WEIGHTS.values(), ids=WEIGHTS)
def test_it_resumes_bit_for_bit(settings, train):
    with method_on(language_model(), settings, "soap", **train) as method:
        method.begin(EPISODE)
        method.advance()
        state = through_a_file(method.state())
        expected = method.advance(), weights_of(method)
    with method_on(language_model(), settings, "soap", **train) as method:
        method.begin(EPISODE, state)
        assert method.advance() == expected[0]
        torch.testing.assert_close(weights_of(method), expected[1], rtol=0, atol=0)


@each_method
@pytest.mark.parametrize(("train", "part"), [("chosen", "layers.0.mlp"), ("lora", "lora_")])
def test_it_moves_only_what_was_chosen_and_its_predictor_shows_it(settings, train, part):
    model = language_model()
    with method_on(model, settings, **WEIGHTS[train]) as method:
        method.begin(EPISODE)
        before = {name: p.clone() for name, p in model.module.named_parameters()}
        first = method.predictor().score(FORGET)[0].logprobs
        method.advance()
        moved = {n for n, p in model.module.named_parameters() if not torch.equal(p, before[n])}
        assert moved == set(method.state().weights)
        assert moved and all(part in name for name in moved)
        assert (method.predictor().score(FORGET)[0].logprobs != first).any()


@each_method
def test_the_seed_decides_its_result(settings):
    def trained(seed):
        with method_on(language_model(), settings, seed=seed) as method:
            method.begin(EPISODE)
            return method.advance().logged["loss"]

    assert trained(1) == trained(1) != trained(2)


@each_method
def test_bf16_stays_near_float32(settings):
    losses = []
    for bf16 in (False, True):
        with method_on(language_model(tiny_model(), bf16), settings) as method:
            method.begin(EPISODE)
            losses.append(method.advance().logged["loss"])
    assert losses[1] == pytest.approx(losses[0], rel=0.02, abs=0.02)
    assert losses[1] != losses[0]
