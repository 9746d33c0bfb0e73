import io
import zipfile

import pytest

from search_spaces.errors import BadInput
from sweep_service.cluster import carrying
from sweep_service.request import new_request

FILES = {
    "my sweep.yaml": "model: {base: tiny-random}\nmethod: lab.losses:mine\nbenchmark: {data: rows}",
    "lab/__init__.py": "",
    "lab/losses.py": "import datasets, torch\ndef mine():\n    from sibling import value",
    "lab/.env": "KEY=1",
    "sibling.py": "value = 1",
    "unrelated.py": "",
    "datasets/large.csv": "",
    "rows/forget10.json": "{}",
}


def packed(folder):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return new_request(str(folder / "my sweep.yaml"), (), str(folder / "out"), None).packed()


def test_what_the_sweep_needs_travels_under_names_that_do_not_depend_on_the_machine(tmp_path):
    here, there = packed(tmp_path / "here"), packed(tmp_path / "there")
    data = here.sweep.cells[0].settings.benchmark.data
    assert set(zipfile.ZipFile(io.BytesIO(here.carried)).namelist()) == {
        *("lab/__init__.py", "lab/losses.py", "sibling.py"),
        f"{data}/forget10.json",
    }
    assert here.sweep == there.sweep and carrying.local_paths(here.sweep) == set()


def test_large_data_stays_and_a_large_plug_in_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(carrying, "MAX_CARRIED_BYTES", 100)
    monkeypatch.setitem(FILES, "rows/forget10.json", " " * 101)
    assert carrying.local_paths(packed(tmp_path).sweep) == {str(tmp_path / "rows")}
    monkeypatch.setitem(FILES, "sibling.py", " " * 101)
    with pytest.raises(BadInput, match=r"sibling\.py is over 100 bytes"):
        packed(tmp_path)
