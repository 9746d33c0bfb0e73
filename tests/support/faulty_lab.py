"""Plug-ins for the dry run: wrong ones, and right ones that a stand-in model trips up.

Each wrong line ends in a comment with its plug-in's name.
"""

import os
import time
from pathlib import Path

import torch

from tests.support.plugins import Jitter, Stream
from trainables.interfaces import Episode
from trainables.task import Task, TaskResult
from trainables.unlearning.descent import Descent

if torch.cuda.is_available():
    import triton


def misspelt(forget, retain):
    return -forgte.nll()  # noqa: F821  # misspelt


def no_member(forget, retain):
    return -forget.token_mean(forget.logprob)  # no_member


def wrong_shape(forget, retain):
    return forget.row_mean(forget.logprobs * forget.lengths)  # wrong_shape


def not_reduced(forget, retain):  # not_reduced
    return forget.logprobs


def quoting(forget, retain):
    raise ValueError("the sec" + "ret is 4711")  # quoting


class SecondStep(torch.optim.SGD):
    def step(self, closure=None):
        if self.state["steps"]:
            self.zero_grad(to_none=True)  # SecondStep
        self.state["steps"] = 1


class NoState(Jitter):
    def state(self):
        return self.weights  # NoState


class Lessons(Stream):
    def episodes(self):
        return [Episode(forget=tuple(self.lessons), retain=tuple(self.lessons))]


class NoMetric(Lessons):
    def aggregate(self, examples, retrain):
        return {"loss": mean(row["nll"] for row in examples)}  # noqa: F821  # NoMetric


class NoScores(Task):
    def run(self, target):
        rows = self.context.benchmark.episodes()[0].forget
        for row, scores in zip(rows, target.load_predictor().score(rows), strict=True):
            assert len(scores.logprobs) > len(row.answer) and target.reference_scores
        yield TaskResult({"recall": scores.corect.mean()})  # NoScores


def real_width(forget, retain):
    return forget.token_mean(forget.hidden(1) @ torch.ones(64))


def needs_knowledge(forget, retain):
    assert forget.logprobs.mean() > -1, "Original knows these rows"
    return -forget.nll()


def likeliest(forget, retain):
    return forget.logprobs[forget.logprobs > -1].max()


def hinge(forget, retain):
    return forget.token_mean((forget.logprobs + 1).relu())


class Adaptive(Descent):
    def __init__(self, context):
        super().__init__(context, lambda forget, _: -forget.nll() * (1 / self.knows))
        self.knows = 1

    def after_step(self, epoch, logged):
        self.knows = int(logged["loss"] > -1)


def searched(forget, retain, weight=None):
    return weight * retain.nll() - forget.nll()


def on_gpu(forget, retain):
    return -forget.nll() * triton.cdiv(1, 1)


def dying(forget, retain):
    os._exit(1)


def endless(forget, retain):
    time.sleep(10**5)


def flaky(forget, retain, marker):
    if not Path(marker).exists():
        Path(marker).touch()
        raise RuntimeError("once")
    return -forget.nll()
