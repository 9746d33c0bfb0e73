"""Elastic Weight Consolidation."""

import pytest
import torch
from torch.nn.functional import cross_entropy

from tests.support.training import (
    FORGET,
    RETAIN,
    language_model,
    method_on,
    through_a_file,
    weights_of,
)
from trainables.interfaces import Episode

EPISODES = [Episode(learn=rows) for rows in (FORGET[:3], RETAIN[:3], RETAIN[3:6])]
NAME = "model.layers.0.mlp.down_proj.weight"
TRAIN = {"weights": NAME, "epochs": 2, "warmup_epochs": 0, "schedule": "constant", "lr": 0.5}
TRAIN |= {"weight_decay": 0, "max_grad_norm": None, "optimizer": "torch.optim:SGD"}


def learn(method, episodes):
    for episode in episodes:
        method.begin(episode)
        method.advance()
        method.advance()
    return weights_of(method)[NAME]


@pytest.mark.parametrize("micro_batch_size", [None, 2])
def test_it_descends_the_nll_plus_a_parabola_for_each_earlier_episode(micro_batch_size):
    settings = {"name": "ewc", "strength": 3}
    with method_on(language_model(), settings, micro_batch_size=micro_batch_size, **TRAIN) as ewc:
        actual = learn(ewc, EPISODES)
    with method_on(language_model(), "finetune", **TRAIN) as finetune:
        unpenalised = learn(finetune, EPISODES)
    model, parabolas = language_model(), []
    weight = model.module.get_parameter(NAME)

    def nll(row):
        logits = model.module(torch.tensor([row.ids])).logits[0, row.prompt_length - 1 : -1]
        return cross_entropy(logits, torch.tensor(row.labels), reduction="sum")

    for episode in EPISODES:
        rows = list(map(model.chat.encode, episode.learn))
        for _ in range(2):
            loss = sum(map(nll, rows)) / sum(len(row.labels) for row in rows)
            loss += 3 / 2 * sum((fisher * (weight - at) ** 2).sum() for fisher, at in parabolas)
            weight.data -= 0.5 * torch.autograd.grad(loss, weight)[0]
        fisher = sum(torch.autograd.grad(nll(row), weight)[0] ** 2 for row in rows) / len(rows)
        parabolas.append((fisher, weight.detach().clone()))
    assert (actual - weight).norm() < 1e-3 * (actual - unpenalised).norm()


@pytest.mark.parametrize("epochs_done", [1, 2])
def test_it_resumes_exactly_within_an_episode_and_at_its_end(epochs_done):
    train = TRAIN | {"optimizer": "adamw", "lr": 1e-2}

    def finish(method):
        for _ in range(2 - epochs_done):
            method.advance()
        return learn(method, EPISODES[2:])

    with method_on(language_model(), "ewc", **train) as method:
        learn(method, EPISODES[:1])
        method.begin(EPISODES[1])
        for _ in range(epochs_done):
            method.advance()
        state, expected = through_a_file(method.state()), finish(method)
    with method_on(language_model(), "ewc", **train) as method:
        method.begin(EPISODES[1], state)
        assert torch.equal(finish(method), expected)
