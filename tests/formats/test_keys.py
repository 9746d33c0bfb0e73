"""Keys as released formats computed them. A change here orphans users' folders."""

from pathlib import Path

import pytest

from search_spaces.loading.cells import Cell
from search_spaces.schema.benchmarks.tofu import TofuSettings
from search_spaces.schema.find_paths import portable_key_fields
from search_spaces.schema.model import Model, Template
from search_spaces.schema.settings import Settings
from search_spaces.schema.sweep import CellSettings
from search_spaces.schema.tasks.base import TaskSettings
from trainables.runtime.keys import finetune_key, scoring_key
from trainables.runtime.preflight import Preflight
from trainables.store.folder import RunFolder
from trainables.store.hashing import digest
from trainables.store.records import SCORING_VERSION, ModelSource

# Printed by the release that wrote format 2, for each section's default settings.
BENCHMARKS = {
    "tofu": "6d1f2ec09014c8880980",
    "squad": "c85aa9904f86a79bad37",
    "topics": "4a86d9470fcadd3e05f6",
    "rwku": "39be29f78fb6fc9a49e8",
    "wmdp": "d90453e5f2687ab4ff7d",
    "own": "22fc59e1e74e86fa0d88",
    "clinc": "9a713829f7e7ff4c7774",
    "banking": "7aae86067f551330108a",
    "dbpedia": "bb2e3d440c6ffbe88b18",
    "translation": "bb147077431eb8c3c17c",
    "streamed_context": "e8c5ff4da6fd2197a609",
    "arc": "3493caefb5c22fa4bc3b",
    "mathematics": "97b51ec64e0250e69566",
}
TASKS = {
    "relearning": "b4678ad1126992f323b5",
    "long_context": "8b13ef082dfa0343a0c2",
    "lm_eval": "885da273207ee8c912f1",
    "covariance": "ee31003d6c4731884d22",
    "selectivity": "c720aaf08c0afa6aa0a8",
    "trajectories": "c720aaf08c0afa6aa0a8",
    "matched_time": "50368350f272e57e2e24",
}
FOLDERS = sorted(Path(__file__).parent.glob("version-*"))
MODEL = Model(base="tiny-random")


@pytest.mark.parametrize("path", FOLDERS, ids=lambda path: path.name)
def test_a_stored_folder_has_the_keys_that_its_settings_give(path):
    manifest = RunFolder(str(path)).manifest
    for stored in manifest.cells:
        cell = Cell(id=stored.id, axes=stored.axes, settings=stored.settings)
        record = Preflight(False).examine(cell, manifest.key_version)
        assert (record.references, record.data) == (stored.references, stored.data)
        assert [e.key for e in record.tasks.values()] == [e.key for e in stored.tasks.values()]


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_benchmarks_key(name):
    rows = {"forget": "f.csv", "retain": {"dataset": "lab/rows"}} if name == "own" else {}
    benchmark = CellSettings(model=MODEL, benchmark={"name": name} | rows).benchmark
    assert scoring_key(benchmark, {}, Template(), False, version=1) == BENCHMARKS[name]


def test_the_tasks_keys():
    tasks = CellSettings(
        model=MODEL,
        downstream={"relearning": {}, "long_context": {}, "lm_eval": {"tasks": "a"}},
        diagnostics=["covariance", "selectivity", "trajectories", "matched_time"],
    ).tasks
    identities = {
        k: portable_key_fields(task, frozenset(TaskSettings.model_fields))
        for k, task in tasks.items()
    }
    assert {k: digest(task) for k, task in identities.items()} == TASKS


def test_each_version_of_the_scoring_has_keys_of_its_own():
    base, versions = (
        ModelSource(name="tiny-random", digest="tiny-random"),
        range(1, SCORING_VERSION + 1),
    )
    built = [finetune_key(base, (), MODEL, False, version) for version in versions]
    scored = [
        scoring_key(TofuSettings(), {}, Template(), False, version=version) for version in versions
    ]
    assert built[0] == "e20c6348f2d96756678c"
    assert len({*built, *scored}) == 2 * SCORING_VERSION


def test_a_new_setting_changes_a_key_only_away_from_its_default():
    class Limits(Settings):
        words: int = 5

    fields = {"strict": False, "limits": Limits()}
    annotations = {"__annotations__": {"strict": bool, "limits": Limits}, "__module__": __name__}
    later = type("TofuSettings", (TofuSettings,), fields | annotations)
    keys = [
        scoring_key(later(**overrides), {}, Template(), False, version=1)
        for overrides in ({}, {"limits": {"words": 5}}, {"strict": True}, {"limits": {"words": 6}})
    ]
    assert keys[:2] == [BENCHMARKS["tofu"]] * 2
    assert len(set(keys)) == 3
