"""What a user might write, by import path."""

import torch

from search_spaces.errors import BadInput
from trainables.interfaces import Benchmark, Episode, Example, Objective
from trainables.method import Advance, Method, State
from trainables.unlearning.descent import Descent


def ascent(forget, retain, weight=1.0):
    return -weight * forget.nll()


def with_common_names(f, r, block=0, forget=1.0, encoder=""):
    """Its arguments have names that mean something to built-in methods and benchmarks."""
    assert (block, forget, encoder) == (64, 0.5, "x")
    return -forget * f.nll() + r.nll()


def hidden_norms(forget, retain, blocks):
    return sum(forget.token_mean(forget.hidden(block).square().mean(-1)) for block in blocks)


class NeedsDepth(Descent):
    """Declares its own check against the model."""

    def __init__(self, context, depth):
        super().__init__(context, ascent)

    @classmethod
    def check(cls, settings, episodes):
        return {}  # Without super(), which must not lose the checks of rows and rate.

    @classmethod
    def check_model(cls, settings, module):
        if module.config.num_hidden_layers < settings.method.arguments["depth"]:
            raise BadInput("the model is too shallow")


def local_mean(forget, retain):
    return forget.logprobs.mean()


def constant(forget, retain):
    return 0 * forget.nll()


def entropy(forget, retain):
    logprobs = forget.logits.log_softmax(-1)
    return forget.token_mean((logprobs.exp() * logprobs).sum(-1)) + retain.nll()


class Stream(Benchmark):
    """Two lessons in a row, each tested by its loss."""

    objective = Objective("loss", "min")

    def __init__(self, fresh=False):
        self.lessons = [Example("First?", "aaaa aaaa"), Example("Second?", "bbbb bbbb")]
        self.fresh = fresh

    def episodes(self):
        return [Episode(learn=(lesson,) * 2, fresh_start=self.fresh) for lesson in self.lessons]

    def score(self, predictor, episode):
        scores = predictor.score(self.lessons)
        return [
            {"split": f"after{episode}", "row": row, "nll": float(-each.logprobs.mean())}
            for row, each in enumerate(scores)
        ]

    def aggregate(self, examples, retrain):
        return {"loss": sum(row["nll"] for row in examples[-2:]) / 2}

    def test_data(self):
        return {"lessons": self.lessons}


class Jitter(Method):
    """Adds noise from torch's global generator, and stops itself."""

    unit = "shake"
    stops_itself = True

    def begin(self, episode, state=None):
        self.weight = self.context.model.module.lm_head.weight.detach()
        self.count = state.rank_state["count"] if state else 0
        if state:
            self.weight.copy_(state.weights["lm_head.weight"])

    def advance(self):
        self.weight += 0.1 * torch.randn_like(self.weight)
        self.count += 1
        return Advance(stop_reason="shaken enough" if self.count == 3 else None)

    def state(self):
        return State({"lm_head.weight": self.weight}, {"count": self.count})
