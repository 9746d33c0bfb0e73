"""Folders and keys from before a method's default changed, with Sleep's settings as the case."""

import json

import pytest

from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.former_defaults import former_defaults, with_defaults
from search_spaces.schema.methods.dreaming.full_sleep import FullSleepSettings
from search_spaces.schema.methods.sleep.sleep import SleepSettings
from sweep_service.run.admission.continuation import AnotherSweep, match_stored_cells
from sweep_service.run.resume import resume_request
from tests.support.sweeps import prepared
from trainables.store.checksums import CHECKSUM
from trainables.store.folder import RunFolder
from trainables.store.hashing import digest

FORMER = {"teacher": "latest", "lr_scales": (1.0,), "new_expert": "each_consolidation", "anchor": 0}
TODAY = {"teacher": "frozen", "lr_scales": None, "new_expert": "each_interval", "anchor": 1}


def sweep(*overrides):
    return load_sweep("sleep-smoke", ["cells.method=[sleep]", *overrides])


def changed(cells):
    return [cell.settings.method.model_dump(include=set(FORMER)) for cell in cells]


@pytest.fixture
def old(tmp_path):
    """A folder whose manifest lacks the settings that came later."""
    prepared(sweep(), tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    del manifest[CHECKSUM], manifest["cells"][0]["former_defaults"]
    for key in (*FORMER, "reset", "active_experts"):
        del manifest["cells"][0]["settings"]["method"][key]
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    return str(tmp_path)


@pytest.mark.slow
def test_a_stored_folder_keeps_its_defaults_through_resumes_and_in_new_cells(old):
    assert changed(sweep().cells) == [TODAY]
    assert changed(RunFolder(old).manifest.cells) == [FORMER]
    for _ in range(2):
        prepared(resume_request(old, (), None).sweep, old)
        assert changed(RunFolder(old).manifest.cells) == [FORMER]
    more = sweep("cells.method=[sleep, {name: sleep, levels: 2}, {name: sleep, teacher: frozen}]")
    cells = match_stored_cells(RunFolder(old), more).cells
    assert changed(cells) == [FORMER, FORMER, FORMER | {"teacher": "frozen"}]
    with pytest.raises(AnotherSweep, match=r"there method\.teacher is latest, here it is frozen"):
        match_stored_cells(RunFolder(old), sweep("method.teacher=frozen"))


def test_the_former_values_have_the_keys_that_the_defaults_had():
    """The keys were printed by the release without these settings."""
    assert digest(SleepSettings(rank=2, **FORMER)) == "1dbd045bae81567fcdc0"
    assert digest(SleepSettings(rank=2)) != "1dbd045bae81567fcdc0"
    keys = {"723505bbe81e9ce28397": {}, "e22870bf383d0424716b": {"rank": 2}}
    for key, memory in keys.items():
        today = FullSleepSettings(memory=memory)
        assert digest(with_defaults(today, dict(former_defaults(FullSleepSettings)))) == key
        assert digest(today) != key
