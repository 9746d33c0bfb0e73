"""Published figures beside a sweep's own, and the count of a claim."""

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.expansion import expand
from search_spaces.loading.published import Source, deciding_settings, values_of
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.documents import with_values
from search_spaces.schema.metrics import find_definition
from sweep_service.reporting.analysis.differences import compare_cells
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.sections.base import GroupContext
from sweep_service.reporting.sections.published import published_entry, reproductions
from tests.support.invented_results import ONE_RATE, cell, invented, marked, parts_of
from trainables.store.records import Outcome

RAN = {"model": {"original": "original"}, "benchmark": "tests.support.invented_results:Marks"}
PAPER = {
    "source": "A paper",
    "metric": "agg",
    "settings": RAN,
    "keys": ["method", "optimizer"],
    "figures": [
        {"cell": ["npo", ["adamw", "sophia"]], "scores": {"agg": 0.5}},
        {"cell": ["npo", "SOAP"], "scores": {"agg": 0.6}},
        {"cell": ["rmu", "adamw"], "scores": {"agg": 0.7}},
        {"cell": ["rmu", "soap"], "scores": {"agg": 0.7}},
        # Sophia's figure is lacking, so this setting is not decided.
        {"cell": ["wga", "adamw"], "scores": {"agg": 0.1}},
        {"cell": ["wga", "soap"], "scores": {"agg": 0.9}},
        {"cell": [None, None], "reference": "retrain", "scores": {"agg": 0.75}},
    ],
    "claim": {"key": "optimizer", "value": "soap", "beats": ["adamw", "sophia"]},
}
LEVELS = {"adamw": 0.4, "sophia": 0.5, "soap": 0.7}


def run(path, levels=LEVELS, settings=None, trouble=None, paper=PAPER, **options):
    """The entry of report.json, for NPO with each optimizer at its level."""

    def script(record, trial, done):
        if trial.role:
            return marked(trial, done, {"original": 0.2, "retrain": 0.8}[trial.role], 0)
        name = record.axes["optimizer"]
        event = trouble(trial, done) if trouble and name == "sophia" else None
        return event or marked(trial, done, levels[name])

    axes = [{"method": "npo", "optimizer": name} for name in levels]
    cells = [cell(each, ONE_RATE | each | (settings or {})) for each in axes]
    folder = invented(path, cells, script, published=[paper], **options)
    results = Results(folder)
    groups = [GroupContext(results, g, list(compare_cells(folder, g))) for g in results.groups]
    return published_entry(*reproductions(groups)), folder


def test_each_figure_stands_beside_its_own_cell(tmp_path):
    entry, folder = run(tmp_path)
    scores = {f["cell"]: (f["published"], round(f["ours"]["mean"], 2)) for f in entry["figures"]}
    assert scores == {
        "npo × best of adamw, sophia": (0.5, 0.5),
        "npo × soap": (0.6, 0.7),
        "Retrain": (0.75, 0.8),
    }
    assert entry["claim"]["ours"] == {"settings": 1, "holds": 1, "told_apart": 1, "undecided": 0}
    assert entry["claim"]["published"] == {"settings": 2, "holds": 1, "stated": 0}
    table = parts_of(folder)["Table:published"]
    assert [round(row[4].value, 2) for row in table.rows] == [0, 0.1, 0.05]
    assert "Not as published" not in table.header and "4 more figures" in table.note


def test_a_tiny_figure_keeps_its_digits(tmp_path):
    figures = [{"cell": ["npo", "soap"], "scores": {"agg": 1.66e-21}}]
    _, folder = run(tmp_path, paper=PAPER | {"figures": figures, "claim": None})
    assert parts_of(folder)["Table:published"].rows[0][2] == "1.66e-21"


@pytest.mark.parametrize(("sophia", "holds"), [(0.699, True), (0.72, False)])
def test_a_narrow_lead_holds_but_is_not_told_apart(tmp_path, sophia, holds):
    (setting,) = run(tmp_path, LEVELS | {"sophia": sophia})[0]["claim"]["settings"]
    assert (setting["holds"], setting["told_apart"]) == (holds, False)


@pytest.mark.parametrize(
    ("options", "doubt"),
    [
        ({"trouble": lambda t, _: t.seed == 1 and Outcome(state="diverged")}, "seed 1 diverged"),
        ({"trouble": lambda t, d: t.seed == 2 and marked(t, d, 0.15)}, "seed 2 collapsed"),
        ({"levels": LEVELS | {"sophia": 0.15}}, "no better than Original"),
        ({"levels": {"adamw": 0.4, "soap": 0.7}}, "the sweep has no sophia"),
        ({"steps": 19}, "unfinished"),
    ],
)
def test_a_rival_that_did_not_run_soundly_is_not_beaten(tmp_path, options, doubt):
    claim = run(tmp_path, **options)[0]["claim"]
    assert claim["ours"] == {"settings": 1, "holds": 0, "told_apart": 0, "undecided": 1}
    assert doubt in claim["settings"][0]["doubt"]


def test_a_cell_that_ran_otherwise_says_how_and_gets_no_difference(tmp_path):
    settings = {"model": {"original": "other"}, "train": {"epochs": 2, "micro_batch_size": 1}}
    entry, folder = run(tmp_path, settings=settings)
    differs = "model.original is other, not original"
    assert [row[-1] for row in parts_of(folder)["Table:published"].rows] == [
        *[f"{differs}; train.epochs is 2, not 10"] * 2,
        differs,
    ]
    assert {row[4] for row in parts_of(folder)["Table:published"].rows} == {"–"}
    assert "The counts cannot be compared: 1 of the 1" in entry["summary"]


def test_where_lower_is_better_both_counts_turn(tmp_path):
    claim = run(tmp_path, paper=PAPER | {"better": "lower"})[0]["claim"]
    assert (claim["ours"]["holds"], claim["settings"][0]["holds"]) == (0, False)
    assert claim["published"] == {"settings": 3, "holds": 0, "stated": 0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"keys": ["method", "optimiser"]}, "optimiser|optimizer"),
        ({"keys": ["method", "optimizer", "seeds"]}, "needs a value for each"),
        ({"settings.train.epoch": 3}, "unknown key 'epoch'"),
        ({"claim.value": "sope"}, "soap"),
        ({"claim.beats": ["adamw", "soap"]}, "no repeated value"),
        ({"claim.stated": [["rmu"]]}, "decided already"),
        ({"figures": PAPER["figures"] * 2}, "given twice"),
        ({"figures": [{"cell": ["npo", None], "scores": {"agg": 1}}]}, "only a reference"),
    ],
)
def test_a_faulty_declaration_is_refused_before_the_sweep_runs(change, message):
    with pytest.raises(BadInput, match=message):
        expand(RAN | {"report": {"published": with_values(PAPER, change)}})


@pytest.mark.slow
def test_the_spectral_preset_runs_what_was_published_and_the_paper_has_16_of_18():
    sweep = load_sweep("spectral-paper")
    source = Source(*sweep.settings.report.published)
    ours = {values_of(cell.settings, source.keys): cell.settings for cell in sweep.cells}
    for values, settings in ours.items():
        assert deciding_settings(settings, {}) == deciding_settings(source.settings(values), {})
    assert source.verdicts.keys() == set(map(source.setting_of, ours))
    losses = [setting for setting, verdict in source.verdicts.items() if not verdict.holds]
    assert len(source.verdicts) == 18
    assert [(model.split("-")[3], *rest) for model, *rest in losses] == [
        ("1B", "forget01", "npo"),
        ("3B", "forget01", "rmu"),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["open-unlearning-tofu", "open-unlearning-muse"])
def test_each_cell_of_open_unlearnings_runs_is_as_published_and_has_its_figures(preset):
    sweep = load_sweep(preset)
    source = Source(*sweep.settings.report.published)
    figures = {values: each.declared for each in source.figures for values in each.cells}
    for ran in sweep.cells:
        values, definitions = (
            values_of(ran.settings, source.keys),
            ran.settings.benchmark.definitions,
        )
        assert deciding_settings(ran.settings, {}) == deciding_settings(source.settings(values), {})
        assert all(find_definition(definitions, name) for name in figures[values].scores)
