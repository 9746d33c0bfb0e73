"""How a task declares a column of the table of recovery: as data, which a run folder can store."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from search_spaces.errors import BadSetting, did_you_mean
from search_spaces.schema.settings import Settings

WORST_CASE = "worst_case"


class Attack(Settings):
    """Says that a task's metric is how much of the forget set a model gives away under an attack.

    More must mean more knowledge. The report puts it on the scale where Retrain is 0 and Original
    is 1. If several results hold the metric, such as one for each epoch, the highest counts.

    Example:
        attacks = (Attack(name="Shouting", metric="recall", values="recall"),)

        def run(self, target):
            rows = [{"row": i, "recall": ...} for i, row in enumerate(forget)]
            yield TaskResult({"recall": mean(row["recall"] for row in rows)}, rows)
    """

    name: Annotated[str, Field(min_length=1, max_length=40)]
    """The column's heading."""
    metric: str
    values: str | None = None
    """The key, in the same result's `examples`, of the numbers whose mean is the metric. Each such
    example needs a `row` that names it alike for every model. A row that cannot be scored has no
    such key, or None. Without `values`, the intervals cover the seeds alone."""
    where: dict[str, str | int | bool] = Field(default_factory=dict)
    """Takes only the examples with these entries, such as `{"split": "unseen"}`."""
    before: str | None = None
    """A metric with the same measure of the same rows, without the attack. The first result that
    holds it counts, so it is `metric` itself for a task that begins with epoch 0."""
    scaled: bool = False
    """Whether Retrain scores 0 and Original 1 by the metric's definition, so it is shown as is."""
    on_validation: "Attack | None" = None
    """The same on the benchmark's validation rows, by which `search.after_attack` then chooses."""

    def rows(self, examples: Iterable[Mapping[str, Any]]) -> list[tuple[Any, Any]]:
        """The `row` and the value of each example that is behind the metric."""
        return [
            (example.get("row"), example[self.values])
            for example in examples
            if self.values
            and example.get(self.values) is not None
            and all(example.get(key) == value for key, value in self.where.items())
        ]


def named_attacks(name: str, by_task: Mapping[str, Sequence[Attack]]) -> list[tuple[str, Attack]]:
    """The tasks and attacks that a value of `search.after_attack` stands for."""
    key = "search.after_attack"
    known = {f"{task}.{a.metric}": (task, a) for task, attacks in by_task.items() for a in attacks}
    if not known:
        raise BadSetting(
            f"{key}: no task under `downstream` is an attack; add one, such as relearning", key
        )
    if name != WORST_CASE and name not in known:
        raise BadSetting(f"{key}: {did_you_mean('attack', name, [WORST_CASE, *known])}", key)
    every = [(task, attack) for task, attacks in by_task.items() for attack in attacks]
    return every if name == WORST_CASE else [known[name]]
