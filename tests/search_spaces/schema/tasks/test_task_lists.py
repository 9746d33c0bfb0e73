"""The ways to name a task of one's own in a sweep file. None of them imports it."""

import jsonschema
import pytest
import yaml

from search_spaces.errors import BadInput
from search_spaces.loading.expansion import expand
from search_spaces.loading.sweep_file import apply_overrides, load_sweep
from search_spaces.schema.sweep import CellSettings, SweepFile

PATH = "lab.tasks:Probe"


@pytest.fixture
def load(tmp_path):
    def cells(text, *overrides):
        (tmp_path / "sweep.yaml").write_text(f"model: {{base: tiny-random}}\n{text}")
        return [c.settings for c in load_sweep(str(tmp_path / "sweep.yaml"), overrides).cells]

    return cells


def summary(settings):
    return {name: (task.name, task.arguments, task.seeds) for name, task in settings.tasks.items()}


@pytest.mark.parametrize(
    ("text", "overrides", "name"),
    [
        (f"downstream: [{{name: '{PATH}', k: 2, seeds: 1}}]", [], PATH),
        (f"downstream: [{{'{PATH}': {{k: 2, seeds: 1}}}}]", [], PATH),
        (f"downstream: {{'{PATH}': {{k: 2, seeds: 1}}}}", [], PATH),
        (f"downstream: ['{PATH}']", [f"downstream.{PATH}.k=2", f"downstream.{PATH}.seeds=1"], PATH),
        (f"downstream: {PATH}", [f"downstream.{PATH}={{k: 2, seeds: 1}}"], PATH),
        (f"downstream: [{{name: '{PATH}', label: a, seeds: 1}}]", ["downstream.a.k=2"], "a"),
        (f"downstream: {{'{PATH}': {{label: a, k: 2, seeds: 1}}}}", [], "a"),
        (f"downstream: {{a: {{name: '{PATH}', k: 2, seeds: 1}}}}", [], "a"),
        (f"diagnostics: [{{name: '{PATH}', k: 2, seeds: 1}}]", [], PATH),
    ],
)
def test_every_form_gives_the_same_task(load, text, overrides, name):
    (settings,) = load(text, *overrides)
    assert summary(settings) == {name: (PATH, {"k": 2}, 1)}
    assert settings.tasks[name].on_references == text.startswith("downstream")
    assert CellSettings.model_validate_json(settings.model_dump_json()) == settings


def test_editors_accept_plug_ins_and_flag_misspelt_built_ins():
    validator = jsonschema.Draft202012Validator(SweepFile.model_json_schema())
    for text in (PATH, f"['{PATH}']", f"{{'{PATH}': {{k: 2}}}}", f"{{a: {{name: '{PATH}'}}}}"):
        assert validator.is_valid({"downstream": yaml.safe_load(text)}), text
    assert not validator.is_valid({"downstream": {"relearnin": {"lr": 1}}})


def test_rules_change_and_switch_off_labelled_tasks(load):
    npo, rmu = load(f"""
cells: {{method: [npo, rmu]}}
downstream: [{{name: "{PATH}", label: a, k: 1}}, {{name: "{PATH}", label: b, k: 2}}, "lab:Other"]
per_cell:
  - when: {{method: rmu}}
    set: {{downstream.a: false, downstream.b.k: 3, "downstream.lab:Other": false}}
""")
    assert [task.arguments for task in npo.tasks.values()] == [{"k": 1}, {"k": 2}, {}]
    assert summary(rmu) == {"b": (PATH, {"k": 3}, None)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("downstream: [relearnin]", "did you mean 'relearning'"),
        ("downstream: {relearnin: false}", "did you mean 'relearning'"),
        ("downstream: [lab.Probe]", "like my_lab:MyTask"),
        ("downstream: ['lab:']", "not an import path"),
        ("downstream: {a: {name: relearning}}", "not an import path"),
        ("downstream: {name: 'lab:A'}", "entry of a list"),
        ("downstream: {'lab:A': 3}", "takes a mapping"),
        ("downstream: ['lab:A', 'lab:A']", "twice"),
        ("downstream: {'lab:A': {label: a}, 'lab:B': {label: a}}", "two tasks are called a"),
        ("downstream: [{name: 'lab:A', label: ../a}]", "letters, digits"),
        ("downstream: [{name: 'lab:A', label: relearning}]", "label"),
        ("downstream: [{name: 'lab:A', label: name}]", "label"),
        ("downstream: [{name: 'lab:A', label: covariance}]", "another `label`"),
        ("downstream: ['lab:A']\ndiagnostics: ['lab:A']", "another `label`"),
        ("downstream: [{name: 'lab:A', gpus: 2}]", "gpus"),
    ],
)
def test_mistakes_are_named(load, text, message):
    with pytest.raises(BadInput, match=message):
        load(text)


LABELLED = f"downstream: [{{name: '{PATH}', label: relearn}}]\n"


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("", ["downstream.relern=false"], "did you mean 'relearn'"),
        ("", [f"downstream.{PATH}=false"], f"unknown name '{PATH}'"),
        ("", ["diagnostics.relearn=false"], "diagnostics: unknown name"),
        ("", ["downstream.covariance=false"], "downstream: unknown name"),
        ("per_cell: [{when: {method: npo}, set: {downstream.b: false}}]", [], "line 3.*name 'b'"),
        ("cells: {downstream.b: [false]}", [], "line 3.*name 'b'"),
    ],
)
def test_a_false_that_switches_nothing_off_is_refused(load, text, overrides, message):
    with pytest.raises(BadInput, match=message):
        load(LABELLED + text, *overrides)


def test_a_task_that_was_switched_off_can_be_switched_off_again_on_resume(load):
    off = ["downstream.relearn=false"]
    assert load(LABELLED, *off)[0].tasks == {}
    stored = apply_overrides(yaml.safe_load(f"model: {{base: tiny-random}}\n{LABELLED}"), off)
    assert expand(apply_overrides(stored, off)).cells[0].settings.tasks == {}
    with pytest.raises(BadInput, match="did you mean 'relearn'"):
        apply_overrides(stored, ["downstream.relern=false"])
