"""A method and a benchmark that cost nothing, which leaves the driver's own work."""

from trainables.interfaces import Benchmark, Episode, Objective
from trainables.method import Advance, Method, State


class Idle(Method):
    def begin(self, episode, state=None):
        self.done = 0

    def advance(self):
        self.done += 1
        lr = self.context.lr
        return Advance({"loss": 1.0}, lr * self.done, lr * self.context.train.epochs)

    def state(self):
        return State({}, {})

    def predictor(self):
        return self


class Constant(Benchmark):
    """Every trial ties, so none is pruned."""

    objective = Objective("score")

    def episodes(self):
        return [Episode()]

    def score(self, predictor, episode):
        return [{"split": "test", "row": 0}]

    def aggregate(self, examples, retrain):
        return {"score": 0.5}

    def test_data(self):
        return {}
