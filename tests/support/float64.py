"""One step of a loss in float64, away from the starting model, where its terms would vanish."""

import copy
from functools import cache

import torch

from tests.support import architectures
from tests.support.training import FORGET, RETAIN, language_model, method_on, weights_of
from trainables.interfaces import Episode

# As many retain rows as forget rows, so that one batch holds them all.
WHOLE = Episode(forget=FORGET, retain=RETAIN[:5])
_chat = cache(lambda: language_model().chat)


@cache
def shaken(seed):
    """GPT-2, since Llama's norms stay in float32."""
    module = architectures.build("gpt2").module.double()
    torch.manual_seed(seed)
    for parameter in module.parameters():
        parameter.data += 0.01 * torch.randn_like(parameter)
    return module


def logits_of(module, example):
    """The logits that predict an answer's tokens, and those tokens."""
    tokens = _chat().encode(example)
    logits = module(torch.tensor([tokens.ids])).logits[0, tokens.prompt_length - 1 : -1]
    return logits, torch.tensor(tokens.labels)


def sgd_step(settings, **train):
    """What is logged, and the gradient, at `shaken(1)` with `shaken(0)` as the starting model."""
    model = language_model(copy.deepcopy(shaken(0)))
    train |= {"batch_size": 5, "max_grad_norm": None, "weight_decay": 0}
    with method_on(model, settings, "torch.optim:SGD", lr=1, **train) as method:
        method.begin(WHOLE)
        model.module.load_state_dict(shaken(1).state_dict())
        before = weights_of(method)
        logged = method.advance().logged
        return logged, [before[name] - weight for name, weight in weights_of(method).items()]
