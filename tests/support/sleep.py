"""Small settings and rows for Sleep."""

import torch

from tests.support.training import FORGET, RETAIN, language_model, method_on, weights_of
from trainables.interfaces import Episode

LESSON = Episode(learn=FORGET)
# An epoch is then one batch, so that a test sees every step.
STEPWISE = {"batch_size": 5, "warmup_epochs": 0, "weight_decay": 0}


def logprobs(predictor):
    return torch.cat([torch.from_numpy(answer.logprobs) for answer in predictor.score(FORGET[:2])])


SLEEP = {"name": "sleep", "intervals": [2, 4, 8], "rank": 2, "slots": 2, "steps": 1, "prompts": 2}
SLEEP |= {"max_new_tokens": 4, "encoder": "tiny-random"}
QUICK = SLEEP | {"max_new_tokens": 1, "imitation": False, "on_policy": 0}


def over_two_episodes(**layout):
    """For the engines' tests. SGD, since Adam magnifies the rounding of gradients near zero."""
    weights, sleep = [], SLEEP | {"intervals": [1, 2, 4], "slots": 1, "steps": 2, "prompts": 3}
    for settings in (sleep, "ewc"):
        with method_on(language_model(), settings, "torch.optim:SGD", 0.02, **layout) as method:
            for rows in (FORGET, RETAIN):
                method.begin(Episode(learn=rows))
                method.advance()
            weights.append(weights_of(method))
    return weights
