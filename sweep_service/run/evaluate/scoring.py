"""`sweep evaluate`: scoring one model into a folder that holds nothing else."""

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import CellSettings
from sweep_service.reporting.analysis.recovery import recovery_entries
from sweep_service.scheduling.robustness.recovery import Recovery
from sweep_service.scheduling.robustness.scores import attack_score
from trainables.benchmarks.factory import open_benchmark
from trainables.modeling.loading.adapters import is_adapter
from trainables.store.files.base import Files
from trainables.store.files.factory import open_files
from trainables.store.output_folder import check_output_folder
from trainables.store.trial_folder import as_json_lines

if TYPE_CHECKING:
    from trainables.runtime.evaluation import AttackResults

_SCORES = "scores.json"


def evaluate_model(
    out: str, settings: CellSettings, task: str | None, original: str | None
) -> tuple[dict[str, Any], list[Recovery]]:
    """Run the benchmark, or else `task`, and write the scores to `out`.

    Return `scores.json`, and the recoveries if Original and Retrain were attacked too.
    """
    benchmark = open_benchmark(settings.benchmark)
    if not task:
        if original and not (benchmark.needs_original or is_adapter(str(settings.model.original))):
            raise BadInput(f"--original has no effect on {settings.benchmark.name}")
        benchmark.test_data()  # Bad rows are refused before torch is imported.
    files = open_files(out)
    files.check_writable()
    if not files.exists(_SCORES):
        check_output_folder(files)
    from trainables.runtime.evaluation import Evaluation, TaskEvaluation  # Imports torch.

    evaluation = (
        TaskEvaluation(settings, task, original) if task else Evaluation(settings, original)
    )
    _check_output(files, evaluation.key)
    scores = evaluation.run()
    _check_output(files, evaluation.key)  # Scoring may have taken hours.
    recoveries = list(_recoveries(scores.attacks))
    result = {
        "metrics": scores.metrics,
        **({"epochs": scores.epochs} if scores.epochs else {}),
        **({"recovery": recovery_entries(recoveries)} if recoveries else {}),
        "reduced": evaluation.reduced,
        **evaluation.description(),
        "template": settings.model.template.model_dump(),
        "precision": settings.train.precision,
        "key": evaluation.key,
    }
    files.write(_SCORES, json.dumps(result, indent=1))
    files.write("examples.jsonl", as_json_lines(scores.examples))
    for role, examples in scores.references.items():
        files.write(f"{role}_examples.jsonl", as_json_lines(examples))
    return result, recoveries


def _recoveries(tasks: Iterable["AttackResults"]) -> Iterator[Recovery]:
    for task in tasks:
        for attack in task.attacks:
            own, *ends = (
                attack_score(
                    attack, [r.metrics for r in each], [r.examples for r in each].__getitem__
                )
                for each in task.by_model
            )
            yield Recovery(task.task, attack, own if isinstance(own, str) else (own,), *ends)


def _check_output(files: Files, key: str) -> None:
    """Only the files of this very evaluation are ever replaced. `scores.json` is written first."""
    if not files.exists(_SCORES):
        check_output_folder(files)
        return
    try:
        earlier = json.loads(files.read(_SCORES))["key"]
    except (OSError, ValueError, KeyError, TypeError):
        raise BadInput(
            f"{files.url} already has a {_SCORES} of its own; choose another --out"
        ) from None
    if earlier != key:
        raise BadInput(f"{files.url} holds other results; choose another --out")
