"""What the tests of tasks share: the manual's task, users' modules, and a task of lm-eval."""

import re
from functools import partial
from pathlib import Path

import pytest

from tests.support.rows import write_jsonl

HARNESS_ROWS = [
    {"q": question, "options": ["red", "blue"], "gold": 0}
    for question in ("Sky?", "Rose?", "?" * 2000)
]
HARNESS_TASK = """
task: {name}
dataset_path: json
dataset_kwargs: {{data_files: {{test: "{folder}/rows.jsonl"}}, cache_dir: "{folder}/cache"}}
test_split: test
output_type: multiple_choice
doc_to_text: q
doc_to_choice: options
doc_to_target: gold
unsafe_code: {unsafe}
metric_list: [{{metric: acc}}]
"""


def manual_task(language, heading="A task"):
    """The first block in `language` under a heading of the manual's page on plug-ins."""
    page = (Path(__file__).parents[2] / "docs/extending.md").read_text("utf-8")
    return re.search(f"\n## {heading}\n.*?```{language}\n(.*?)```", page, re.DOTALL)[1]


def write_harness_tasks(folder, monkeypatch):
    """The tasks `colours` and `programs`, which are then all that lm-eval knows."""
    tasks = pytest.importorskip("lm_eval.tasks")
    # Listing the library's own thousands of tasks, and the machine's packages, takes too long.
    monkeypatch.setattr(tasks, "TaskManager", partial(tasks.TaskManager, include_defaults=False))
    monkeypatch.setattr("lm_eval.evaluator.add_env_info", lambda _: None)
    monkeypatch.setattr("datasets.config.HF_HUB_OFFLINE", True)
    write_jsonl(folder / "rows.jsonl", HARNESS_ROWS)
    for name, unsafe in (("colours", False), ("programs", True)):
        text = HARNESS_TASK.format(name=name, folder=folder, unsafe=unsafe)
        (folder / f"{name}.yaml").write_text(text)
