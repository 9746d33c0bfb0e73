"""The further objectives, against OpenUnlearning's values and their formulas row by row."""

import copy
from functools import cache

import pytest
import torch
from torch.nn.functional import logsigmoid

from search_spaces.errors import BadInput
from tests.support.training import FORGET, RETAIN, language_model, method_on, weights_of
from trainables.interfaces import Continuation, Episode, Example
from trainables.methods.losses.dpo import Dpo

# As many retain rows as forget rows, so that one batch holds them all.
WHOLE = Episode(forget=FORGET, retain=RETAIN[:5])
REFUSAL = "No idea."
WEIGHTS = {"alpha": 3.0, "gamma": 0.7}
SETTINGS = {
    "grad_ascent": {},
    "simnpo": WEIGHTS | {"beta": 1.5, "delta": 2.0},
    "dpo": WEIGHTS | {"beta": 0.3, "refusals": [REFUSAL]},
    "undial": WEIGHTS | {"beta": 4.0},
    "ceu": {"skip_tokens": 2},
    "satimp": WEIGHTS | {"beta1": 2.0, "beta2": 0.5},
    "wga": WEIGHTS | {"beta": 1.5},
    "pdu": WEIGHTS | {"epsilon": 0.2},
}
# `compute_loss` of OpenUnlearning's trainers (commit d3d7cf9) with these settings, on WHOLE's
# tokens padded on the right, with `fitted(12)` as the model and `fitted(8)` as its reference:
# the value with alpha 0, and the whole. UNDIAL and PDU read other positions than those that predict
# the answer, so they were given the logits of those alone; docs/methods/losses.md has both values.
PEER = {
    "grad_ascent": (-2.855343, -2.855343),
    "simnpo": (0.2121546, 13.35099),
    "dpo": (4.110093, 17.24893),
    "undial": (2.401871, 15.54071),
    "ceu": (3.278523, 3.278523),
    "satimp": (-0.01637278, 13.12247),
    "wga": (-0.04609031, 13.09275),
    "pdu": (21.47223, 34.01107),
}
SGD = {"optimizer": "torch.optim:SGD", "batch_size": 5, "max_grad_norm": None, "weight_decay": 0}


def read(module, example):
    """The logits that predict an answer's tokens, and those tokens as a mask."""
    tokens = CHAT.encode(example)
    logits = module(torch.tensor([tokens.ids])).logits[0, tokens.prompt_length - 1 : -1]
    return logits, torch.eye(257, dtype=torch.bool)[list(tokens.labels)]


def joined(module, rows):
    return [torch.cat(part) for part in zip(*(read(module, row) for row in rows), strict=True)]


def logprobs(logits, labels):
    return logits.log_softmax(-1)[labels]


CHAT = language_model().chat


@cache
def fitted(steps):
    """The tiny model after some steps of SGD, so that its probabilities are far from uniform."""
    module = copy.deepcopy(fitted(steps - 1)) if steps else language_model().module
    if steps:
        logprobs(*joined(module, FORGET[2:4])).mean().backward()
        for parameter in module.parameters():
            parameter.data += 0.2 * parameter.grad
        module.zero_grad()
    return module


def forget_term(name, module, frozen):
    z, labels = joined(module, FORGET)
    log_p = logprobs(z, labels)
    p = log_p.exp().detach()
    if name == "grad_ascent":
        return log_p.mean()
    if name == "wga":
        return (p**1.5 * log_p).mean()
    if name == "satimp":
        return (p**2 * (1 - p).sqrt() * log_p).mean()
    if name == "pdu":
        return ((z.max(-1).values - z.sum(-1) / 257) ** 2).mean()
    if name == "simnpo":
        nlls = torch.stack([-logprobs(*read(module, row)).mean() for row in FORGET])
        return -2 / 1.5 * logsigmoid(1.5 * (nlls - 2)).mean()
    if name == "dpo":

        def reward(row):
            return (logprobs(*read(module, row)) - logprobs(*read(frozen, row))).sum()

        gaps = [reward(Example(row.question, REFUSAL)) - reward(row) for row in FORGET]
        return -2 / 0.3 * logsigmoid(0.3 * torch.stack(gaps)).mean()
    if name == "undial":
        odds, kept = (joined(frozen, FORGET)[0] - 4 * labels).exp(), slice(None)
    else:
        odds = z.softmax(-1) * ~labels
        kept = torch.cat([torch.arange(len(CHAT.encode(row).labels)) >= 2 for row in FORGET])
    target = (odds / odds.sum(-1, keepdim=True)).detach()
    return -(target * z.log_softmax(-1)).sum(-1)[kept].mean()


@cache
def by_formula(name):
    module = fitted(12)
    value = forget_term(name, module, fitted(8))
    if "alpha" in (settings := SETTINGS[name]):
        retain = -logprobs(*joined(module, WHOLE.retain)).mean() - settings.get("epsilon", 0)
        value = 0.7 * value + 3 * retain
    return value.item(), list(torch.autograd.grad(value, list(module.parameters())))


@pytest.mark.slow
@pytest.mark.parametrize("micro", [None, 2])
@pytest.mark.parametrize("name", SETTINGS)
def test_a_step_has_open_unlearnings_loss_and_the_formulas_gradient(name, micro):
    model, settings = language_model(copy.deepcopy(fitted(8))), {"name": name, **SETTINGS[name]}
    with method_on(model, settings, lr=1, micro_batch_size=micro, **SGD) as method:
        method.begin(WHOLE)
        model.module.load_state_dict(fitted(12).state_dict())
        before = weights_of(method)
        logged = method.advance().logged
        steps = [before[key] - weight for key, weight in weights_of(method).items()]
    value, gradients = by_formula(name)
    assert logged["loss"] == pytest.approx(value, rel=1e-5)
    assert (logged["loss_forget"], logged["loss"]) == pytest.approx(PEER[name], rel=1e-4)
    torch.testing.assert_close(steps, gradients, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(("epsilon", "micro"), [(1.0, None), (7.0, 2)])
def test_the_dual_ascends_the_violation_after_its_warm_up_and_stays_positive(epsilon, micro):
    settings = {"name": "pdu", "alpha": 2, "epsilon": epsilon, "dual_step_size": 1}
    model, expected = language_model(), 2
    with method_on(
        model, settings | {"dual_warmup_epochs": 1}, epochs=5, micro_batch_size=micro, **SGD
    ) as method:
        method.begin(WHOLE)
        for epoch in range(5):
            nll = -logprobs(*joined(model.module, WHOLE.retain)).mean().item()
            assert method.advance().logged["dual"] == pytest.approx(expected, abs=1e-4)
            expected = max(0, expected + nll - epsilon) if epoch else expected
    assert expected > 10 if epsilon == 1 else expected == 0


def test_a_later_episodes_teacher_survives_a_resume():
    with method_on(language_model(), "undial") as method:
        for _ in range(2):
            method.begin(WHOLE)
            method.advance()
        state = copy.deepcopy(method.state())
        expected = method.advance()
    with method_on(language_model(), "undial") as method:
        method.begin(WHOLE, state)
        assert method.advance() == expected


def test_a_loss_that_reads_no_retain_row_runs_none():
    model, rows = language_model(), []
    run = model.run
    model.run = lambda sequences, *a, **k: rows.extend(sequences) or run(sequences, *a, **k)
    with method_on(model, "ceu") as method:
        method.begin(WHOLE)
        method.advance()
    assert set(rows) == {CHAT.encode(row).ids[:-1] for row in FORGET}


def test_dpo_refuses_text_without_questions():
    with pytest.raises(BadInput, match="needs questions"):
        Dpo.check(None, [Episode(forget=(Continuation("", "A passage."),))])
