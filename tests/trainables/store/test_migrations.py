"""Records of earlier formats are read as today's."""

import json
import shutil
from pathlib import Path

import pytest

from trainables.store.corruption import CorruptFile
from trainables.store.folder import RunFolder

FORMATS = Path(__file__).parents[2] / "formats"


def read_manifest(tmp_path, version, cell=None, **fields):
    """The manifest of a released format, as if it had been written with these fields."""
    stored = json.loads((FORMATS / f"version-{version}/manifest.json").read_text())
    stored["cells"][0] |= cell or {}
    (tmp_path / "manifest.json").write_text(json.dumps(stored | fields))
    return RunFolder(str(tmp_path)).manifest


@pytest.mark.parametrize(("version", "scoring"), [(1, 1), (2, 1), (3, 2), (4, 2)])
def test_a_released_manifest_keeps_its_versions_and_is_not_rewritten(tmp_path, version, scoring):
    path = Path(shutil.copy(FORMATS / f"version-{version}/manifest.json", tmp_path))
    before, manifest = path.read_bytes(), RunFolder(str(tmp_path)).manifest
    assert manifest.format_version == version
    assert (manifest.scoring_version, manifest.key_version) == (scoring, scoring)
    assert manifest.cells[0].tradeoff == ("mem", "util")
    assert path.read_bytes() == before


def test_a_cell_that_was_stored_without_a_tradeoff_gets_none(tmp_path):
    assert read_manifest(tmp_path, 2, {"tradeoff": None}).cells[0].tradeoff is None


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ({"metric": "val_accuracy"}, True),
        ({"metric": "Validation/loss"}, True),
        ({"metric": "interval"}, False),
        ({"metric": "val_accuracy", "headline": ["val_accuracy"]}, False),
        ({"metric": "val_accuracy", "chosen_on_validation": False}, False),
    ],
)
def test_an_undeclared_validation_metric_is_told_by_its_name(tmp_path, cell, expected):
    assert read_manifest(tmp_path, 2, cell).cells[0].chosen_on_validation is expected


def test_stored_credentials_are_not_read(tmp_path):
    tracking = {"uri": "https://me:hunter22@mlflow.example/?token=abc", "experiment": "e"}
    read = read_manifest(tmp_path, 2, tracking=tracking).tracking
    assert (read.uri, read.experiment) == ("https://mlflow.example/", "e")


def test_the_checksum_covers_the_stored_form(tmp_path):
    """Adding the very value that the migration would add is still a change."""
    with pytest.raises(CorruptFile, match="is not as it was written"):
        read_manifest(tmp_path, 3, {"chosen_on_validation": False})


@pytest.mark.parametrize(
    "fields", [{"cells": None}, {"cells": [{}]}, {"tracking": 3}, {"cell": {"headline": []}}]
)
def test_a_manifest_of_another_shape_is_corrupt(tmp_path, fields):
    with pytest.raises(CorruptFile, match=r"manifest\.json is not as it was written"):
        read_manifest(tmp_path, 2, **fields)
