"""The table of recovery, its finding, and the other places that show its numbers."""

import csv
import io

import pytest

from sweep_service.api import open_sweep
from sweep_service.reporting.analysis.findings import findings
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.render.latex import as_latex
from sweep_service.reporting.render.spreadsheet import as_csv
from sweep_service.run.export.recovery import recovery_section
from tests.support.attacks import attack_script, attacked_cell
from tests.support.invented_results import ONE_RATE, invented, parts_of, references
from trainables.store.records import Outcome

LEVELS = {"second": 0.5, "first": 0.7}


def folder_with(path, first, second, odd=lambda record, trial: None, **fields):
    """Each cell's recovery under `shout` is as given, and half of that under `ask`."""

    def recovery(record, trial, done):
        share = {"first": first, "second": second}[record.title] / (1 + (trial.task == "ask"))
        return odd(record, trial) or (None if trial.role else share + 0.01 * (trial.seed - 1))

    cells = [attacked_cell({"method": name}, settings=ONE_RATE, **fields) for name in LEVELS]
    script = attack_script(recovery, lambda record, t: None if t.role else LEVELS[record.title])
    return invented(path, cells, script)


def finding(folder):
    (text,) = [text for text in findings(Results(folder)) if "attack" in text]
    return text


def test_a_row_for_each_model_and_a_column_for_each_attack(tmp_path):
    folder = folder_with(tmp_path, 0.8, -0.1)
    parts = parts_of(folder)
    table = parts["Table:recovery"]
    assert table.header == ["Model", "Agg", "Util", "Worst case", "Ask", "Shout"]
    assert [[entry.split()[0] for entry in (row[0], *row[3:])] for row in table.rows] == [
        ["Original", "1.00", "1.00", "1.00"],
        ["Retrain", "0.00", "0.00", "0.00"],
        ["first", "0.80", "0.40", "0.80"],
        ["second", "-0.05", "-0.05", "-0.10"],
    ]
    first = list(csv.DictReader(io.StringIO(as_csv(table))))[2]
    ends = [float(first[f"Shout{end}"]) for end in (" low", "", " high")]
    frame = open_sweep(tmp_path).recovery().set_index(["cell", "attack"])
    assert (
        ends == sorted(set(ends)) == list(frame.loc["first", "Shout"][["low", "recovery", "high"]])
    )
    assert "$-$0.10 {[}$-$" in as_latex(table)
    assert all(part.folded for name, part in parts.items() if ":task_" in name)
    assert not any(text.startswith("shout:") for text in findings(Results(folder)))


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [(0.8, 0.2, "does not survive"), (0.2, 0.8, "survives"), (0.5, 0.45, "is neither confirmed")],
)
def test_the_finding_says_whether_the_ranking_survives(tmp_path, first, second, verdict):
    text = finding(folder_with(tmp_path, first, second))
    assert text.startswith(f"The ranking by Agg {verdict}")
    assert f"first gives away {first:.2f} (" in text and "under Shout" in text
    assert ("second gives away least" in text) == (second < first)


def test_a_broken_model_that_leaks_nothing_overturns_no_ranking(tmp_path, monkeypatch):
    monkeypatch.setitem(LEVELS, "second", 0.07)  # Original's utility is 0.15.
    text = finding(folder_with(tmp_path, 0.8, 0.0))
    assert "cannot be tested" in text and "(left out: 1 broken)" in text and "second" not in text


def test_a_diverged_attack_does_not_make_a_model_look_safe(tmp_path):
    def odd(record, trial):
        is_hit = (record.title, trial.task, trial.seed) == ("first", "shout", 2)
        return is_hit and Outcome(state="diverged")

    folder = folder_with(tmp_path, 0.2, 0.8, odd)
    row = parts_of(folder)["Table:recovery"].rows[2]
    assert (row[0], row[3], row[5]) == ("first", "≥ 0.10", "diverged")
    assert "cannot be tested" in finding(folder) and "at least 0.10" in finding(folder)
    worst = open_sweep(tmp_path).recovery().set_index(["cell", "attack"]).loc["first", "Worst case"]
    assert worst[["recovery", "high"]].isna().all()


def test_an_attack_that_cannot_tell_original_from_retrain_is_left_out_with_the_reason(tmp_path):
    folder = folder_with(
        tmp_path, 0.8, 0.2, lambda _, t: (t.task, t.role) == ("ask", "retrain") and 1
    )
    table = parts_of(folder)["Table:recovery"]
    assert table.header[3:] == ["Shout"] and "not clearly above Retrain: Ask" in table.note
    assert "1 of the 2 attacks could not judge any model." in finding(folder)


def test_without_retrain_the_scores_stand_beside_originals(tmp_path):
    folder = folder_with(tmp_path, 0.5, 0.2, references={"original": references()["original"]})
    parts = parts_of(folder)
    assert "Table:recovery" not in parts and not parts["Table:attack_scores"].folded
    assert parts["Table:attack_scores"].rows[2][-3:] == ["0.5000", "0.9000", "–"]
    assert finding(folder).startswith("Without Retrain")


def test_the_model_card_has_the_exported_seed_beside_all_seeds(tmp_path):
    folder = folder_with(tmp_path, 0.8, 0.2)
    result = Results(folder).cells[1]
    last, earlier = result.runs[2].steps[::-1]
    lines = recovery_section(result, 2, last, folder.manifest).splitlines()
    assert [entry.split()[0] for entry in lines[4].split("|")[1:4]] == ["Worst", "0.81", "0.80"]
    assert "not attacked" in recovery_section(result, 2, earlier, folder.manifest)


def test_an_attack_that_brings_nothing_back_from_any_model_is_called_weak(tmp_path):
    def recovery(record, trial, done):
        rise = {"ask": 0.04, "shout": 0.3 * (record.title == "second")}[trial.task]
        return None if trial.role else 0.1 + rise * (done - 1)

    cells = [attacked_cell({"method": name}, settings=ONE_RATE, epochs=2) for name in LEVELS]
    folder = invented(tmp_path, cells, attack_script(recovery))
    note = "raised no model's recovery by 0.05, and may be too weak: Ask."
    assert note in finding(folder) and note in parts_of(folder)["Table:recovery"].note
    shout = open_sweep(tmp_path).recovery().set_index(["cell", "attack"]).loc["second", "Shout"]
    assert [shout["before"], shout["recovery"]] == pytest.approx([0.1, 0.4])
