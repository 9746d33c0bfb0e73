"""The metrics of a sequence of requests, and what the report shows of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import eq, ge
from typing import Any

import numpy as np

from search_spaces.errors import BadInput
from search_spaces.schema.metrics import Metric, find_definition, lower, neither
from trainables.benchmarks.requests.scores import Rows, rows_of, tested_requests
from trainables.interfaces import Benchmark, Requests
from trainables.store.records import View

# A number each, or an array with one for each resampling of the rows.
Metrics = Mapping[str, Any]
# The benchmark's metrics on some rows of one scoring, given a name for that choice of rows.
Measure = Callable[[Rows, str], Metrics]

_SUMMARIES = ("mean", "worst")


class RequestMetrics:
    """Takes a benchmark's own metrics on each request's rows, and sums them up.

    The objective is the mean over the requests of the benchmark's objective. On their pooled rows,
    one that was forgotten too much could hide one that came back, and a large one a small one.
    """

    def __init__(self, whole: Benchmark, requests: Requests) -> None:
        self._whole, self._requests = whole, requests
        chosen = whole.objective
        self._score = whole.headline[0] if chosen.validation and whole.headline else chosen.metric
        on_validation = dict(chosen.validation_metrics)
        if chosen.validation:
            on_validation[self._score] = chosen.metric
            on_validation |= {f"{s}_{self._score}": f"{s}_{chosen.metric}" for s in _SUMMARIES}
        self.objective = replace(
            chosen, metric=f"mean_{chosen.metric}", validation_metrics=on_validation
        )
        summaries = (f"{summary}_{self._score}" for summary in _SUMMARIES)
        self.headline = (*summaries, "came_back", *(whole.headline or (self._score,)))

    def of_scoring(self, rows: Rows, after: int, measure: Measure) -> dict[str, Any]:
        """The metrics of the model after request `after`, on the requests that it has had."""
        each = [measure(rows_of(rows, partial(eq, n)), str(n)) for n in range(1, after + 1)]
        worst = np.min if self.objective.mode == "max" else np.max
        metrics: dict[str, Any] = {}
        for name in dict.fromkeys((self._score, self._whole.objective.metric)):
            if all(name in one for one in each):
                values = [one[name] for one in each]
                metrics |= {f"mean_{name}": np.mean(values, 0), f"worst_{name}": worst(values, 0)}
        metrics |= measure(rows_of(rows, partial(ge, after)), "")
        scored = ((n, one) for n, one in enumerate(each, 1) if self._score in one)
        return metrics | {f"by_request/{n}": one[self._score] for n, one in scored}

    def of_history(
        self, scorings: Mapping[int, Rows], measure: Measure, is_complete: bool
    ) -> dict[str, float]:
        """What each scoring shows of every request, and of the utility.

        Unless `is_complete`, the reference model is missing, and with it any metric that needs it.
        """
        remembered: dict[int, dict[int, float]] = {}
        metrics: dict[str, float] = {}
        utility = {}
        for after, rows in scorings.items():
            utility[after] = self._take("utility", measure(rows, ""), is_complete)
            so_far = measure(rows_of(rows, partial(ge, after)), "")
            shown = (name for name in self._whole.headline or (self._score,) if name in so_far)
            metrics |= {f"after/{name}/{after}": so_far[name] for name in shown}
            for n in tested_requests(rows):
                of_request = measure(rows_of(rows, partial(eq, n)), str(n))
                if (value := self._take("remembered", of_request, is_complete)) is not None:
                    remembered.setdefault(n, {})[after] = value
        metrics |= {
            f"utility_after/{k}": value for k, value in utility.items() if value is not None
        }
        for n, values in remembered.items():
            metrics |= {f"remembered/request {n}/{k}": value for k, value in values.items()}
        return metrics | ({"came_back": came_back(remembered)} if remembered else {})

    @property
    def views(self) -> tuple[View, ...]:
        remembered, utility, after = (
            self._requests.remembered,
            self._requests.utility,
            "after request",
        )
        table = View(
            kind="matrix",
            prefix="remembered",
            title=f"What the model knows of each request ({remembered}) after each request",
            x=after,
            y="Rows",
            table="open",
        )
        curves = {"kind": "curve", "title": "What came back", "y": remembered, "table": "none"}
        return (
            table,
            table.model_copy(update=curves),
            View(
                kind="curve",
                prefix="utility_after",
                title=f"Utility ({utility}) after each request",
                x=after,
                y=utility,
                table="open",
            ),
            View(kind="curve", prefix="after", title="The main scores after each request", x=after),
            View(
                kind="grid",
                prefix="by_request",
                title=f"Each request's {self._score} at the end",
                x="request",
                table="open",
            ),
        )

    def definitions(self, declared: Sequence[Metric]) -> tuple[Metric, ...]:
        """The sequence's own metrics, and then those that the benchmark has `declared`."""
        remembered, utility = self._requests.remembered, self._requests.utility
        better: Any = "higher" if self.objective.mode == "max" else "lower"
        of_utility = find_definition(declared, utility)
        meanings = {
            f"{summary}_{name}": f"The {summary} of the requests' {name}, each on its own rows"
            for name in (self._score, self._whole.objective.metric)
            for summary in _SUMMARIES
        }
        meanings["by_request/*"] = f"That request's {self._score}, after the last request"
        return (
            *(Metric(name=name, meaning=text, better=better) for name, text in meanings.items()),
            lower(
                "came_back",
                f"The most that a request's {remembered} has risen again, from its lowest since "
                "the request was made",
            ),
            neither(
                "remembered/*",
                f"The {remembered} of that request's rows, after so many requests. Before its "
                "turn, they are not yet to be forgotten",
            ),
            neither("after/*", "That metric after so many requests, on the rows of all those"),
            Metric(
                name="utility_after/*",
                meaning=f"The {utility} after so many requests",
                better=of_utility.better if of_utility else None,
            ),
            *declared,
        )

    def _take(self, role: str, metrics: Metrics, is_required: bool) -> float | None:
        name = getattr(self._requests, role)
        if is_required and name not in metrics:
            raise BadInput(
                f"the benchmark's Requests names {name} as `{role}`, which is none of its "
                f"metrics; choose from {', '.join(metrics)}"
            )
        return metrics.get(name)


def came_back(remembered: Mapping[int, Mapping[int, float]]) -> float:
    """The largest rise of any request, from its lowest since its turn to the latest scoring.

    `remembered[n][k]` is what the model knows of request n after request k.

    >>> came_back({1: {1: 0.25, 2: 0.75}, 2: {1: 0.0, 2: 0.5}})
    0.5
    """
    since = ([v for k, v in sorted(values.items()) if k >= n] for n, values in remembered.items())
    return max(values[-1] - min(values) for values in since if values)
