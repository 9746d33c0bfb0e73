"""The KL retain term and JensUn in float64, against sums over whole distributions, row by row."""

import copy
import math
from functools import cache

import pytest
import torch
from scipy.spatial.distance import jensenshannon
from scipy.special import rel_entr

from search_spaces.errors import BadInput
from search_spaces.schema.identity import key_fields
from tests.support import architectures
from tests.support.float64 import WHOLE, logits_of, sgd_step, shaken
from tests.support.method_cases import METHODS, REGISTERED
from tests.support.training import FORGET, language_model, method_on, through_a_file
from trainables.unlearning import batch, descent
from trainables.unlearning.divergences import js_divergence, kl_divergence

WITH_A_RETAIN_TERM = [name for name in REGISTERED if "retain_loss" in REGISTERED[name].model_fields]


def kl(p, q):
    return (p * (p / q).log()).sum(-1)


def js(p, q):
    def entropy(r):
        return -torch.xlogy(r, r).sum(-1)

    return entropy((p + q) / 2) - (entropy(p) + entropy(q)) / 2


def predictions(module, rows):
    return torch.cat([logits_of(module, row)[0] for row in rows]).softmax(-1)


def gradients_of(value, module):
    return list(torch.autograd.grad(value, list(module.parameters())))


@cache
def retained_by_kl():
    module = shaken(1)
    value = kl(predictions(shaken(0), WHOLE.retain).detach(), predictions(module, WHOLE.retain))
    return value.mean().item(), gradients_of(value.mean(), module)


@pytest.mark.slow
@pytest.mark.parametrize("name", WITH_A_RETAIN_TERM)
def test_the_kl_term_adds_its_gradient_to_any_loss(name, monkeypatch):
    monkeypatch.setattr(batch, "_SLICE", 20 * 257)
    settings = METHODS[name] | {"retain_loss": "kl"}
    logged, steps = sgd_step(settings | {"alpha": 3}, micro_batch_size=2)
    _, forget_steps = sgd_step(settings | {"alpha": 0})
    value, gradients = retained_by_kl()
    assert logged["loss_retain"] == pytest.approx(3 * (value - 0.3 * (name == "pdu")))
    added = [(both - one) / 3 for both, one in zip(steps, forget_steps, strict=True)]
    torch.testing.assert_close(added, gradients, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("name", WITH_A_RETAIN_TERM)
def test_only_another_retain_term_than_the_default_is_keyed(name):
    assert "retain_loss" not in key_fields(REGISTERED[name]())
    assert key_fields(REGISTERED[name](retain_loss="kl"))["retain_loss"] == "kl"


@pytest.mark.slow
@pytest.mark.parametrize("micro", [None, 2])
def test_jensun_follows_its_formula(micro):
    module, chat = shaken(1), language_model().chat
    target = chat.tokenizer.convert_tokens_to_ids(list("Eh?"))
    ids = [t for row in FORGET for t in (target * 99)[: len(chat.encode(row).labels)]]
    forget = js(predictions(module, FORGET), torch.eye(257).double()[ids]).mean()
    before = predictions(shaken(0), WHOLE.retain).detach()
    retain = js(predictions(module, WHOLE.retain), before).mean()
    settings = {"name": "jensun", "target": "Eh?", "alpha": 3, "gamma": 0.7}
    logged, steps = sgd_step(settings, micro_batch_size=micro)
    assert logged["loss_forget"] == pytest.approx(0.7 * forget.item(), rel=1e-10)
    assert logged["loss_retain"] == pytest.approx(3 * retain.item(), rel=1e-10)
    expected = gradients_of(0.7 * forget + 3 * retain, module)
    torch.testing.assert_close(steps, expected, rtol=1e-8, atol=1e-11)


def test_the_divergences_equal_scipys_where_logits_are_masked_or_far_apart():
    logits = torch.tensor([[0.0, 1, 2, -math.inf], [300, 0, -300, 0]], requires_grad=True)
    reference = torch.tensor([[2.0, -math.inf, 0, -math.inf], [-300, 0, 300, 0]])
    p, p0 = (z.detach().double().softmax(-1).numpy() for z in (logits, reference))
    values = torch.stack([js_divergence(logits, reference), kl_divergence(logits, reference)])
    assert values[0].tolist() == pytest.approx(jensenshannon(p, p0, axis=1) ** 2, rel=1e-5)
    assert values[1].tolist() == pytest.approx(rel_entr(p0, p).sum(1), rel=1e-5)
    assert torch.autograd.grad(values.sum(), logits)[0].isfinite().all()


def test_a_divergence_keeps_no_logits_for_the_backward_pass():
    shapes = []
    hooks = torch.autograd.graph.saved_tensors_hooks(
        lambda tensor: shapes.append(tensor.shape) or tensor, lambda tensor: tensor
    )
    with method_on(language_model(), "jensun") as method, hooks:
        method.begin(WHOLE)
        method.advance()
    assert shapes and not [shape for shape in shapes if shape[-1:] == (257,)]


def test_an_unknown_retain_term_is_refused():
    with pytest.raises(BadInput, match="choose nll, kl or js"):
        batch.Batch(language_model(), [], [], None, None, 0).loss("mse")


@pytest.mark.slow
def test_capped_logits_that_are_too_many_to_store_come_from_a_frozen_model(monkeypatch):
    def two_episodes(state=None):
        with method_on(architectures.build("gemma2"), "jensun", lr=0.01) as method:
            if not state:
                method.begin(WHOLE)
                method.advance()
            method.begin(WHOLE, state)
            if not state:
                method.advance()
            return through_a_file(method.state()), method.advance().logged

    stored, expected = two_episodes()
    monkeypatch.setattr(descent, "_MOST_STORED_LOGITS", 0)
    state, logged = two_episodes()
    assert "1/states" in stored.rank_state["reference"].keys() - state.rank_state["reference"]
    assert expected["loss_retain"] > 0 and logged == pytest.approx(expected, rel=1e-3)
    assert two_episodes(copy.deepcopy(state))[1] == logged
