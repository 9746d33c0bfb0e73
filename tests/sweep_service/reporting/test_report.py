import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from sweep_service.cli import main
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.analysis.warnings import unmerged_warnings
from sweep_service.reporting.parts.charts import Chart, Line, Panel
from sweep_service.reporting.parts.tables import Table, format_lr
from sweep_service.reporting.render import pages
from sweep_service.reporting.render.figures import draw_chart
from sweep_service.reporting.render.markdown import as_markdown
from sweep_service.reporting.report import write_report
from sweep_service.reporting.sections.winners import winners_table
from tests.support.invented_results import cell, grid, invented, marked, parts_of
from tests.support.sweeps import own_trials, run_inline, small_sweep
from trainables.store.folder import RunFolder
from trainables.store.records import TaskRecord


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    """Figures take most of a report's time. test_text.py has them drawn."""
    monkeypatch.setattr(
        pages, "draw_chart", lambda chart: {"png": b"\x89PNG" + bytes(20), "pdf": b""}
    )


def test_a_row_is_the_best_final_score_then_its_mean_over_seeds(finished, tmp_path):
    folder = RunFolder(str(shutil.copytree(finished.files.url, tmp_path / "copy")))
    document = write_report(folder, Results(folder))
    assert (document["state"], len(document["cells"])) == ("completed", 2)
    for record, entry in zip(folder.manifest.cells, document["cells"], strict=True):
        runs = [run for run in own_trials(folder).values() if run.trial.cell == record.id]
        finals = {(run.trial.lr, run.trial.seed): run.steps[-1].metrics["agg"] for run in runs}
        best = max(finals[lr, 0] for lr, _ in finals)
        assert finals[entry["lr"], 0] == best
        seeds = [finals[entry["lr"], seed] for seed in (0, 1)]
        expected = {"mean": np.mean(seeds), "std": np.std(seeds, ddof=1)}
        assert entry["metrics"]["agg"] == pytest.approx(expected)
        assert entry["reduced"]
    page = folder.files.read("report/report.md").decode()
    assert all(text in page for text in ("| Original |", "| Retrain |", "Agg\\*", "Reduced scores"))
    assert folder.files.read("report/figures/learning_rates.png").startswith(b"\x89PNG")


def test_a_tie_is_said_to_be_one(finished):
    histories, result = finished.histories(), Results(finished).cells[0]
    best = result.winner.search
    other = next(run for run in result.ranking.searches if run is not best)
    tied = best.steps[-1].model_copy(update={"metrics": {"agg": best.metrics["agg"] - 1e-12}})
    histories[other.trial.id] = replace(other, steps=(tied,))
    assert "the winning rate is arbitrary" in unmerged_warnings(Results(finished, histories))[0]


@pytest.mark.slow
def test_scores_of_different_kinds_never_share_a_table(tmp_path):
    sweep = small_sweep("cells.model.template.system_prompt=[null,Hello]", "train.epochs=1")
    groups = Results(run_inline(sweep, tmp_path)).groups
    assert [len(winners_table(group).rows) for group in groups] == [3, 3]
    assert groups[0].references != groups[1].references


def test_a_row_names_the_other_settings_that_were_searched(tmp_path):
    search = {"lr": 1e-4, "sampler": "optuna", "trials": 1, "space": {"method.beta": [0.7]}}
    record = cell({}, {"method": {"name": "npo"}, "search": search, "seeds": [0]})
    (group,) = Results(invented(tmp_path, [record])).groups
    table = winners_table(group)
    assert table.header[:3] == ["Cell", "Rate", "method.beta"]
    assert table.rows[-1][:3] == ["npo × adamw", "1e-4", "0.7"]


@pytest.mark.slow
def test_an_unfinished_sweep_says_so_and_has_no_bold_winner_at_any_moment(tmp_path):
    settings = {"search": {"lr": [1e-4, 1e-3], "pruning": "none"}, "downstream": ["relearning"]}
    fields = {"total": 1, "tasks": {"relearning": TaskRecord(key="key", total=2, unit="epoch")}}
    cells = grid(settings | {"seeds": [0, 1]}, fields, optimizer=["adamw", "soap"])

    def script(record, trial, done):
        if trial.task:
            return {"epoch": done - 1, "metrics": {"es_relearned": 0.5}}
        return marked(trial, done, None if trial.role else 0.9 if record.title == "soap" else 0.2)

    # Two references and six trials of one step; six tasks of two.
    for steps in range(2 + 6 + 6 * 2 + 1):
        folder = invented(tmp_path, cells, script, min(steps, 1))
        document = write_report(folder, Results(folder))
        assert document["state"] == ("completed" if steps == 20 else "unfinished")
        waiting = any(
            "not finished" in note or "yet to finish" in note for note in document["warnings"]
        )
        assert waiting == (steps < 20)
        is_bold = "**" in folder.files.read("report/tables/winners.md").decode()
        assert is_bold == all(entry["finished"] for entry in document["cells"])


def test_the_command_keeps_the_released_document_and_files(tmp_path):
    run = shutil.copytree(Path(__file__).parents[2] / "formats/version-1", tmp_path / "run")
    released = json.loads((run / "report/report.json").read_text())
    printed = json.loads(CliRunner().invoke(main, ["report", str(run), "--json"]).stdout)
    assert printed == json.loads((run / "report/report.json").read_text())
    assert set(printed["warnings"]) >= set(released.pop("warnings"))
    assert {key: printed[key] for key in released} == released
    assert "## Winners\n" in (run / "report/report.md").read_text()
    images = run.glob("report/**/learning_rates.png")
    assert list(images) == [run / "report/figures/learning_rates.png"]

    manifest = json.loads((run / "manifest.json").read_text())
    (record,) = manifest["cells"]
    hashes = [*record["data"].values(), record["references"]["original"]["model"]["digest"]]
    page = (run / "report/report.html").read_text()
    assert all(f">{text}<" in page for text in (*hashes, *manifest["versions"].values()))
    assert (run / "report/sweep.yaml").read_text() == (run / "sweep.yaml").read_text()


def test_a_figure_is_the_same_whatever_the_users_settings():
    import matplotlib

    chart = Chart("a", "A", [Panel("", "x", "y", [Line("one", [1, 2], [3, 4])])])
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight"}):
        theirs = draw_chart(chart)
    assert theirs == draw_chart(chart)
    assert b"/Type3" not in theirs["pdf"]


@pytest.mark.slow
def test_many_cells_are_split_into_panels_that_can_be_read(tmp_path):
    settings, fields = {"search": {"lr": 1e-4}, "seeds": [0]}, {"total": 1}
    parts = parts_of(invented(tmp_path, grid(settings, fields, a=range(13), b=range(5))))
    rates = [parts[f"Chart:learning_rates{page}"].panels for page in ("", "_page2")]
    assert len({panel.title for page in rates for panel in page}) == 65
    points = [
        [line for line in panel.lines if line.style == "point"]
        for panel in parts["Chart:tradeoff"].panels
    ]
    assert (sum(map(len, points)), max(map(len, points))) == (65, 10)
    assert len(parts["Table:differences"].rows) == 64


def test_names_stay_text_in_markdown():
    markdown = as_markdown(Table(["Cell"], [["<b>a|b</b>\n*c*"]]))
    assert markdown.splitlines()[2] == r"| \<b\>a\|b\</b\> \*c\* |"


def test_rates_are_printed_in_full():
    assert [format_lr(lr) for lr in (1e-5, 3.2e-4, 1.234e-3, 10.0)] == [
        "1e-5",
        "3.2e-4",
        "1.234e-3",
        "1e1",
    ]
