"""The driver and the report know no benchmark and no task: whatever they need is declared."""

import ast
from pathlib import Path

import pytest

import sweep_service
from search_spaces.schema.benchmarks.registry import BENCHMARKS
from search_spaces.schema.tasks.registry import Diagnostics, Downstream

FIELDS = Downstream.model_fields | Diagnostics.model_fields
TASKS = [field.annotation.__args__[0] for field in FIELDS.values()]
# The task `scores` is called by a word that the report needs for itself.
NAMES = {*FIELDS, *(each.model_fields["name"].default for each in BENCHMARKS)} - {"scores"}
MODULES = {each.__module__ for each in (*BENCHMARKS, *TASKS)}
MODULES |= {getattr(each, "implementation", "").partition(":")[0] for each in (*BENCHMARKS, *TASKS)}


def mentions(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from NAMES & {node.value.lower(), node.value.partition("/")[0]}
        elif isinstance(node, ast.ImportFrom):
            yield from MODULES & {node.module, *(f"{node.module}.{n.name}" for n in node.names)}
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Attribute):
            yield from (
                NAMES & {node.attr} if node.value.attr in ("downstream", "diagnostics") else ()
            )


@pytest.mark.parametrize(
    "source",
    [
        'if cell.settings.benchmark.name == "muse": ...',
        'metrics["paraphrase/rouge"]',
        "settings.downstream.quantization",
        "from search_spaces.schema.tasks.stress.jailbreak import JailbreakSettings",
        "from trainables.benchmarks.tofu import benchmark",
    ],
)
def test_a_mention_is_found(source):
    assert list(mentions(source))


@pytest.mark.slow
def test_the_service_names_no_benchmark_and_no_task():
    files = Path(sweep_service.__file__).parent.rglob("*.py")
    assert [(path.name, name) for path in files for name in mentions(path.read_text())] == []
