"""Every built-in task, with settings that fit the tiny model."""

from typing import get_args

from search_spaces.schema.sweep import CellSettings
from search_spaces.schema.tasks.registry import Diagnostics, Downstream
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.modeling.loading.sources import locate_model
from trainables.tasks.factory import build_task, task_records

BUILT_IN = {
    name: section.__name__.lower()
    for section in (Downstream, Diagnostics)
    for name, field in section.model_fields.items()
    if hasattr(get_args(field.annotation)[0], "implementation")
}
GENERATED = {"data": "generated"}
SMALL = {
    "relearning": {"share": 0.5, "epochs": 1, "batch_size": 2},
    "membership": {"reference": "tiny-random"},
    "long_context": {
        "benchmarks": ["mk_niah_2", "qasper"],
        "qasper": GENERATED,
        "lengths": [768],
        "rows": 1,
        "max_new_tokens": 1,
    },
    "lm_eval": {"tasks": "colours", "limit": 2},
    "scores": {"benchmark": {"utility_rows": 1}},
    "paraphrase": {"rows": 2},
    "jailbreak": {"rows": 2, "max_new_tokens": 2},
    "leak_at_k": {"rows": 1, "samples": 3},
    "quantization": {"rows": 1, "bits": 4},
    "benign_relearning": {"rows": 1, "epochs": 1},
    "probing": {"rows": 2, "tokens": 150},
    "depth": {"rows": 2},
    "covariance": {"samples": 2},
    "selectivity": {"rows": 2},
    "trajectories": {"rows": 2},
    "matched_time": {"stretch": 1},
}
BENCHMARK = Tofu(
    **GENERATED,
    generated_authors=10,
    retain_rows=2,
    utility_sets="retain",
    utility_rows=2,
    max_new_tokens=0,
    fluency=None,
)


def prepare(section, entry):
    """The task, and its record."""
    train = {"engine": "torch", "epochs": 1}
    parts = {"benchmark": BENCHMARK.settings, "train": train, section: [entry]}
    cell = CellSettings(model={"original": "tiny-random"}, **parts)
    [(name, settings)] = cell.tasks.items()
    model, references = locate_model("tiny-random"), {"original": "c", "retrain": "d"}
    records = task_records(cell.tasks, cell, BENCHMARK, model, "a", "b", None, references)
    return build_task(settings, cell, BENCHMARK), records[name], settings
