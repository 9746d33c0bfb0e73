"""Reading a run folder runs none of the code, and contacts none of the servers, that it names."""

import socket
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.sweep import Tracking
from sweep_service.api import open_sweep
from sweep_service.cli import main
from sweep_service.reporting.analysis.differences import compare_cells
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.render import pages
from sweep_service.run.admission.backfill import backfill_resamplings
from tests.support.invented_results import Marks, grid, invented, marked
from tests.support.sweeps import run_inline
from trainables.benchmarks.sample import _draws
from trainables.benchmarks.shared.resampling import RESAMPLES
from trainables.store.layout import SWEEP_FILE

THEIRS = """
from trainables.benchmarks.sample import SampledBenchmark
from trainables.interfaces import Episode, Example, Objective

ROWS = tuple(Example(f"Q{n}?", "a" * n) for n in range(1, 5))


class Rows(SampledBenchmark):
    objective = Objective("nll")

    def episodes(self):
        return [Episode(forget=ROWS, retain=ROWS)]

    def test_data(self):
        return {"rows": ROWS}

    def score(self, predictor, episode):
        scores = enumerate(predictor.score(ROWS))
        return [{"split": "all", "row": n, "nll": float(-e.logprobs.mean())} for n, e in scores]

    def metrics(self, own, reference):
        return {"nll": own.mean("all", "nll")}
"""


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr(
        pages, "draw_chart", lambda chart: {"png": b"\x89PNG" + bytes(20), "pdf": b""}
    )


@pytest.mark.slow
def test_a_plug_ins_intervals_come_from_the_records_alone(tmp_path, monkeypatch):
    (tmp_path / "their_lab.py").write_text(THEIRS)
    (tmp_path / "a.yaml").write_text(
        "{model: {original: tiny-random}, benchmark: 'their_lab:Rows', search: {lr: 1e-2}, "
        "cells: {method: [grad_ascent, grad_diff]}, train: {epochs: 1, engine: torch}}"
    )
    monkeypatch.syspath_prepend(tmp_path)
    folder = run_inline(load_sweep(str(tmp_path / "a.yaml")), tmp_path / "run")
    del sys.modules["their_lab"]

    for command in ("report", "status"):
        assert CliRunner().invoke(main, [command, folder.files.url]).exit_code == 0
    opened = open_sweep(folder.files.url)
    assert len(opened.results()) and len(opened.steps()) and opened.warnings
    results = Results(folder)
    (contest,) = compare_cells(folder, results.groups[0])
    assert "their_lab" not in sys.modules

    for result in results.cells:
        nll = [row["nll"] for row in folder.trial(result.runs[0].trial.id).examples()]
        means = _draws("all", 4, RESAMPLES) @ nll / 4
        assert contest.single_seed_intervals[result] == pytest.approx(
            np.percentile(means, [2.5, 97.5])
        )


def test_a_driver_adds_the_resamplings_that_older_trials_lack(tmp_path):
    def contest(folder):
        (comparison,) = compare_cells(folder, Results(folder).groups[0])
        return comparison.pairs[0][2]

    cells = grid({"search": {"lr": 1e-4}}, optimizer=["adamw", "soap"])
    old = invented(tmp_path / "old", cells, lambda _, t, done: marked(t, done) | {"resampled": {}})
    assert contest(old).resampled == ("seeds",)
    backfill_resamplings(old, lambda _: Marks())
    assert contest(old) == contest(invented(tmp_path / "new", cells))


def tracked_at(path, uri):
    folder = invented(path, grid({"search": {"lr": 1e-4}, "seeds": [0]}, method=["npo"]))
    manifest = folder.manifest.model_copy(update={"tracking": Tracking(uri=uri)})
    folder.write_manifest(manifest, folder.files.read(SWEEP_FILE).decode())
    return folder


def test_a_report_contacts_no_server_that_the_folder_names(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        uri = f"http://127.0.0.1:{server.getsockname()[1]}"
        tracked_at(tmp_path, uri)
        said = CliRunner().invoke(main, ["report", str(tmp_path)]).output
        with pytest.raises(BlockingIOError):
            server.accept()
    assert f"`sweep sync` sends this report to {uri}" in said


def test_a_stored_address_loads_no_plug_in(tmp_path):
    folder = tracked_at(tmp_path, "sqlite:////data/a.db?plugin=theirs")
    assert folder.manifest.tracking.uri == "sqlite:////data/a.db"
