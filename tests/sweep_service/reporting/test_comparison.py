"""`sweep compare`."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from search_spaces.errors import BadInput
from sweep_service.api import compare_sweeps
from sweep_service.cli import main
from sweep_service.reporting.analysis.several_sweeps import joint_groups, open_sweeps
from sweep_service.reporting.render import pages
from sweep_service.reporting.sections.optimizer_setting import optimizer_setting_parts
from tests.support.attacks import attack_script, attacked_cell
from tests.support.invented_results import ONE_RATE, cell, invented, marked, references
from tests.support.sweeps import prepared, small_sweep

pytestmark = pytest.mark.slow

PNG_OF_ONE_PIXEL = bytes(19) + b"\1\0\0\0\1"


@pytest.fixture(autouse=True)
def without_drawing(monkeypatch):
    monkeypatch.setattr(pages, "draw_chart", lambda chart: {"png": PNG_OF_ONE_PIXEL})


def sweep(path, cells, level=0.5, retrain=0.8):
    def script(record, trial, done):
        return marked(trial, done, {"original": 0.2, "retrain": retrain, None: level}[trial.role])

    return invented(path, cells, script).files.url


def one_cell(axes=None, fields=None, **settings):
    return [cell(axes or {}, ONE_RATE | settings, **fields or {})]


def command(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("optimizer", ["adamw", "soap"])
def test_cells_of_two_sweeps_keep_their_scores_and_are_rivals(tmp_path, optimizer):
    first = sweep(tmp_path / "old", one_cell())
    second = sweep(tmp_path / "new", one_cell(optimizer=optimizer, train={"epochs": 3}), 0.7)
    reported = [json.loads(command("report", f, "--json").stdout) for f in (first, second)]
    before = contents(first) | contents(second)

    result = command("compare", first, second, "--out", tmp_path / "out", "--json")
    document = json.loads(result.stdout)
    assert document["cells"] == [
        {"sweep": name} | each["cells"][0]
        for name, each in zip(("old", "new"), reported, strict=True)
    ]
    (gap,) = document["differences"]
    assert (gap["cell"]["sweep"], gap["minus"]["sweep"], gap["told_apart"]) == ("new", "old", True)
    assert (gap["mean"], gap["resampled"]) == (pytest.approx(0.2, abs=0.005), ["seeds", "rows"])
    settings = (tmp_path / "out/report/tables/settings.md").read_text()
    assert "train.epochs" in settings and "train.batch" not in settings
    assert contents(first) | contents(second) == before


def test_a_group_that_only_one_sweep_has_stands_apart(tmp_path):
    other = {"references": references(retrain="retrain95")}
    both = [*one_cell({"benchmark.split": "a"}), *one_cell({"benchmark.split": "b"}, other)]
    folders = sweep(tmp_path / "both", both), sweep(tmp_path / "one", one_cell())
    table = compare_sweeps(*folders, out=tmp_path / "out").dropna(subset="sweep")
    assert table[["sweep", "group"]].to_numpy().tolist() == [["both", 0], ["one", 0], ["both", 1]]
    assert len(json.loads((tmp_path / "out/report/report.json").read_text())["differences"]) == 1


def test_sweeps_that_forget_different_topics_are_refused(tmp_path):
    benchmark = {"name": "tests.support.invented_results:Marks"}
    folders = (sweep(tmp_path / t, one_cell(benchmark=benchmark | {"topic": t})) for t in "ab")
    with pytest.raises(BadInput, match=r"they differ in benchmark\.topic"):
        compare_sweeps(*folders, out=tmp_path / "out")


def test_references_of_one_recipe_must_also_score_alike(tmp_path):
    def warnings(retrain):
        other = sweep(tmp_path / f"at{retrain}", one_cell(), retrain=retrain)
        return joint_groups(open_sweeps([first, other]))[0].warnings

    first = sweep(tmp_path / "first", one_cell())
    assert not warnings(0.8) and "Retrain's agg is" in warnings(0.805)[0]
    with pytest.raises(BadInput, match="each has its own Retrain"):
        warnings(0.85)


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("benchmark.retain_rows=5", "benchmark.retain_rows, the rows"),
        ("model.template.system_prompt=Hello", "model.template.system_prompt"),
        ("model.finetune.epochs=3", "Retrain, Original|Original, Retrain"),
    ],
)
def test_real_sweeps_that_are_scored_differently_are_refused(finished, tmp_path, override, cause):
    other = prepared(small_sweep(override), tmp_path / "other").files.url
    with pytest.raises(BadInput, match=f"scored differently .they differ in ({cause})"):
        compare_sweeps(finished.files.url, other, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_real_sweep_compares_with_its_copy_and_with_one_that_has_not_begun(finished, tmp_path):
    copy = shutil.copytree(finished.files.url, tmp_path / "copy")
    later = prepared(small_sweep("train.epochs=3"), tmp_path / "later").files.url
    result = command("compare", later, finished.files.url, copy, "--out", tmp_path / "o", "--json")
    document = json.loads(result.stdout)
    assert (document["state"], len(document["references"])) == ("unfinished", 1)
    assert document["references"][0]["original"]
    alike = [d for d in document["differences"] if d["cell"]["method"] == d["minus"]["method"]]
    assert [(gap["mean"], gap["bootstrap"], gap["resampled"]) for gap in alike] == [
        (0, [0, 0], ["seeds", "rows"])
    ] * 2


def test_only_a_new_folder_or_an_earlier_comparison_is_written_to(tmp_path):
    first, second = (sweep(tmp_path / name, one_cell()) for name in "ab")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/notes.txt").write_text("mine")
    refused = {
        (first, "--out", tmp_path / "out"): "at least two",
        (first, f"{first}/", "--out", tmp_path / "out"): "given twice",
        (first, tmp_path / "mine", "--out", tmp_path / "out"): "holds no sweep",
        (first, second, "--out", first): "belongs to a sweep",
        (first, second, "--out", f"{second}/trials/new"): "belongs to a sweep",
        (first, second, "--out", tmp_path / "mine"): "notes.txt of its own",
    }
    for words, message in refused.items():
        result = command("compare", *words)
        assert (result.exit_code, message in result.stderr) == (2, True)
    for _ in range(2):
        assert (
            "b × npo × adamw" in command("compare", first, second, "--out", tmp_path / "o").stdout
        )


def test_no_curve_over_an_optimizers_setting_joins_two_sweeps(tmp_path):
    def cells(*exponents):
        spectral = ({"name": "spectral", "p": p} for p in exponents)
        return [cell({"optimizer.p": o["p"]}, ONE_RATE | {"optimizer": o}) for o in spectral]

    folders = sweep(tmp_path / "a", cells(0, 1)), sweep(tmp_path / "b", cells(0.25, 0.5))
    *_, chart = optimizer_setting_parts(joint_groups(open_sweeps(folders))[0].group)
    assert {panel.title: panel.lines[0].x for panel in chart.panels} == {
        "a": [0, 1],
        "b": [0.25, 0.5],
    }


def test_each_sweeps_recovery_stands_in_one_table(tmp_path):
    for name, share in {"old": 0.7, "new": 0.2}.items():
        script = attack_script(lambda _, trial, __, share=share: None if trial.role else share)
        invented(tmp_path / name, [attacked_cell({}, ["ask"], ONE_RATE | {"seeds": [0]})], script)
    compare_sweeps(tmp_path / "old", tmp_path / "new", out=tmp_path / "out")
    rows = (tmp_path / "out/report/tables/recovery.md").read_text().splitlines()[4:6]
    shown = {row.split()[1]: row.split("|")[4].split()[0] for row in rows}
    assert shown == {"old": "0.70", "new": "0.20"}
