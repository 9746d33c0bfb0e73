"""What a cell's winner is chosen by, from its benchmark and its `search` section."""

from collections.abc import Sequence
from typing import Any

from search_spaces.errors import BadSetting
from search_spaces.schema.search import Search
from search_spaces.schema.tasks.attacks import WORST_CASE, named_attacks
from trainables.benchmarks.factory import chosen_on_validation
from trainables.interfaces import Benchmark
from trainables.store.records import CellRecord


def selection_fields(
    search: Search, benchmark: Benchmark, stored_cells: Sequence[CellRecord]
) -> dict[str, Any]:
    """The fields of a `CellRecord` that name its objective, its floors and its tables' metrics.

    Where the benchmark has validation rows, a metric that the sweep names is taken on those.
    """
    objective = benchmark.objective
    headline = benchmark.headline or (objective.metric,)
    has_validation = chosen_on_validation(benchmark, stored_cells)
    to_validation = dict(objective.validation_metrics)
    if has_validation:
        to_validation = {headline[0]: objective.metric} | to_validation
    to_test = {name: test for test, name in reversed(to_validation.items())}

    def chosen_on(name: str, key: str) -> str:
        if has_validation and name not in to_validation and name not in to_test:
            raise BadSetting(
                f"{key}: {name} is not measured on validation rows, so choosing by it would use "
                f"the test rows; choose from {', '.join(to_validation)}",
                key,
            )
        return to_validation.get(name, name)

    metric, mode, test_metric = objective.metric, objective.mode, None
    if name := search.maximize or search.minimize:
        mode = "max" if search.maximize else "min"
        metric, test_metric = chosen_on(name, f"search.{mode}imize"), to_test.get(name, name)
    named = [*filter(None, [test_metric]), *(to_test.get(key, key) for key in search.keep)]
    return {
        "metric": metric,
        "mode": mode,
        "chosen_on_validation": has_validation,
        "test_metric": test_metric if has_validation else None,
        "floors": {chosen_on(key, "search.keep"): share for key, share in search.keep.items()},
        "headline": tuple(dict.fromkeys([*headline, *named])),
    }


def check_after_attack(cell: CellRecord) -> None:
    """Refuse to choose by an attack that none of the cell's tasks will score."""
    if (name := cell.settings.search.after_attack) is None:
        return
    task, attack = named_attacks(name, cell.attacks)[0]
    retrain, key = cell.references.get("retrain"), "search.after_attack"
    if name == WORST_CASE and (not retrain or retrain.imported):
        raise BadSetting(
            f"{key}: {WORST_CASE} is measured from Retrain, whose weights this sweep lacks; give "
            f"model.retrain, or name one attack, such as {task}.{attack.metric}",
            key,
        )
