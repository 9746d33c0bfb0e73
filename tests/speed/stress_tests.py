"""Each stress test on one model, in TOFU evaluations: forget10 with a twentieth of every set.

Both sides load their models. The evaluation has no fluency classifier, which makes it cheaper than
the published one. STRESS_MODEL names another model than pythia-14m, such as one that knows TOFU.
"""

import math
import os
from functools import partial

from search_spaces.schema.sweep import CellSettings
from tests.speed.setting import cpu_seconds, load, tofu_folder
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.task import TargetModel
from trainables.tasks.factory import build_task
from trainables.tasks.results import task_results
from trainables.tasks.scores import score_model

PART = 20
UNBOUNDED = ("benign_relearning", "leak_at_k")
"""They train or sample, so the target of two evaluations is not theirs."""


def measure():
    name = os.environ.get("STRESS_MODEL", "EleutherAI/pythia-14m")
    model = {"original": name, "template": {"system_prompt": None}}
    group = {"stress_tests": {"rows": 400 // PART, "utility_rows": 100 // PART}}
    cell = CellSettings(model=model, train={"engine": "torch"}, downstream=group)
    loader = partial(load, name, cell.model.template)
    tofu, part = (Tofu(data=tofu_folder(), fluency=None) for _ in range(2))
    part._tests = {
        split: rows[: math.ceil(len(rows) / PART)] for split, rows in part._tests.items()
    }
    import rouge_score.rouge_scorer  # noqa: F401  (so that neither side is timed importing it)

    loader()
    evaluation, _ = cpu_seconds(lambda: score_model(part, loader))
    target = TargetModel(loader, loader, references={"original": loader, "retrain": loader})
    ratios = {}
    for test, settings in cell.tasks.items():
        task = build_task(settings, cell, tofu)
        task.test_data()  # Reads the rows.
        seconds, _ = cpu_seconds(lambda task=task: list(task_results(task, target)))
        ratios[test] = seconds / evaluation
    bounded = max(ratio for test, ratio in ratios.items() if test not in UNBOUNDED)
    return {"evaluation_seconds": evaluation, **ratios, "largest": bounded, "met": bounded <= 2}
