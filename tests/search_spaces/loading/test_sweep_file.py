import json

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import PRESETS, load_sweep
from search_spaces.loading.yaml_text import from_yaml, to_yaml

MODEL = "model: {base: tiny-random}\n"


@pytest.fixture
def load(tmp_path):
    def from_text(text, *overrides):
        (tmp_path / "mine.yaml").write_bytes((MODEL + text).encode())
        return load_sweep(str(tmp_path / "mine.yaml"), overrides)

    return from_text


def test_every_combination_is_a_cell(load):
    sweep = load("cells: {method: [npo, {name: npo, beta: 0.5}], train.batch_size: [8, 16]}")
    actual = [(c.axes, c.settings.method.beta, c.settings.train.batch_size) for c in sweep.cells]
    assert actual == [
        ({"method": "npo", "train.batch_size": 8}, 0.1, 8),
        ({"method": "npo", "train.batch_size": 16}, 0.1, 16),
        ({"method": "npo(beta=0.5)", "train.batch_size": 8}, 0.5, 8),
        ({"method": "npo(beta=0.5)", "train.batch_size": 16}, 0.5, 16),
    ]
    assert sweep.settings.name == "mine"


def test_cell_ids_are_distinct_and_safe_as_folder_names(load):
    sweep = load("cells: {model.template.system_prompt: [../a, ./a, A, a, null]}")
    ids = [cell.id for cell in sweep.cells]
    assert len(set(ids)) == 5
    assert not any("/" in name or "." in name for name in ids)


def test_the_command_line_beats_per_cell_which_beats_the_file(load):
    text = """
cells: {method: [npo, rmu]}
train: {epochs: 2}
per_cell: [{when: {method: rmu}, set: {train.epochs: 3, method: {block: 1}}}]
"""
    assert [cell.settings.train.epochs for cell in load(text).cells] == [2, 3]
    assert [cell.settings.train.epochs for cell in load(text, "train.epochs=4").cells] == [4, 4]
    assert load(text, "cells.method=rmu").cells[0].settings.method.block == 1


def test_a_rule_can_match_a_default(load):
    sweep = load("per_cell: [{when: {benchmark.split: forget10}, set: {train.epochs: 3}}]")
    assert sweep.cells[0].settings.train.epochs == 3


def test_an_override_as_a_mapping_leaves_the_other_rules_alone():
    cells = load_sweep("tofu-1b", ["train={epochs: 5}", "cells.method=npo"]).cells
    assert {(c.settings.train.epochs, c.settings.train.weight_decay) for c in cells} == {(5, 0.01)}


def test_a_rule_matches_each_cells_own_defaults_and_labels(load):
    sweep = load("""
cells: {optimizer: [adamw, soap, {name: soap, beta1: 0.5, label: quick}]}
per_cell:
  - {when: {optimizer.beta1: 0.9}, set: {train.epochs: 1}}
  - {when: {optimizer: soap}, set: {train.epochs: 2}}
  - {when: {optimizer: quick}, set: {train.batch_size: 3}}
""")
    actual = [(cell.settings.train.epochs, cell.settings.train.batch_size) for cell in sweep.cells]
    assert actual == [(1, 32), (2, 32), (2, 3)]


@pytest.mark.parametrize(
    "word", ["search.space={method.beta: {low: 1, high: 2}}", "search.space.method.beta.high=2"]
)
def test_a_search_dimension_keeps_its_dotted_key(load, word):
    text = "search: {sampler: optuna, space: {method.beta: {low: 1, high: 5}}}"
    assert load(text, word).cells[0].settings.search.space["method.beta"].high == 2


def test_none_in_words_switches_text_off(load):
    settings = (
        load("", "model.template.system_prompt=none", "benchmark.fluency=None").cells[0].settings
    )
    assert (settings.model.template.system_prompt, settings.benchmark.fluency) == (None, None)


def test_a_setting_can_be_added_to_a_name(load):
    assert load("method: npo", "method.beta=0.2").cells[0].settings.method.beta == 0.2


def test_files_as_people_type_them(tmp_path):
    text = MODEL + "search: {lr: {low: 1e-5, high: 1E-3}, trials: 3}\nseeds: 4\nname: ${HOME}\n"
    (tmp_path / "a b.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    sweep = load_sweep(str(tmp_path / "a b.yaml"))
    assert sweep.cells[0].settings.search.grid() == (1e-5, 1e-4, 1e-3)
    assert (sweep.cells[0].settings.seeds, sweep.settings.name) == ((4,), "${HOME}")


@pytest.mark.parametrize(
    "text", ["Pay ${", "${a b} ${}", r"\${x}", "1e-4", "???", r"\???", "Ü\x85"]
)
def test_text_stays_text_in_a_file_an_override_and_the_stored_copy(load, tmp_path, text):
    # OmegaConf's one escape, which sweep files may use.
    quoted = json.dumps(text.replace(r"\???", r"\\???"))
    rate = "search: {lr: 1e-4}\n"
    sweep = load(f"{rate}model.template.system_prompt: {quoted}")
    assert sweep.cells[0].settings.model.template.system_prompt == text
    assert load(rate, f"model.template.system_prompt={quoted}").cells == sweep.cells
    assert from_yaml(to_yaml(sweep.document)) == sweep.document
    assert sweep.document["search"]["lr"] == 0.0001


def test_the_dialect_of_yaml():
    text = "[1e-4, 1.5E3, 1_000, 2025-04-10, !!python/object/apply:pathlib.PosixPath [a, b]]"
    assert from_yaml(text) == [0.0001, 1500.0, 1000, "2025-04-10", "a/b"]
    merged = from_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, x: 3}")["b"]
    assert list(merged.items()) == [("y", 2), ("x", 3)]
    with pytest.raises(ValueError, match="duplicate key x"):
        from_yaml("{x: 1, x: 2}")


def test_an_override_of_an_alias_leaves_its_anchor_alone(load):
    text = "method: {name: 'a:b', one: &same {x: 1}, two: *same}"
    arguments = load(text, "method.two.x=2").cells[0].settings.method.arguments
    assert arguments == {"one": {"x": 1}, "two": {"x": 2}}


CLEAN = """
cells:
  method: [grad_diff, {name: simnpo, beta: 2}, satimp, ceu]
  optimizer: [adamw, kl_shampoo]
  benchmark.split: [forget01, forget10]
benchmark: {name: tofu, utility_sets: [world_facts]}
train: {schedule: constant, epochs: 2}
per_cell: [{when: {method: grad_diff, benchmark.split: forget10}, set: {train.epochs: 3}}]
"""
TYPED = """
cells:
  method: [GradDiff, {name: SimNPO, beta: 2}, SatImp, CE-U]
  optimizer: [AdamW, KL-Shampoo]
  benchmark.split: [Forget01, forget_10]
benchmark: {name: TOFU, utility_sets: World Facts}
train: {schedule: Constant}
train.epochs: 2
per_cell: {when: {method: Grad-Diff, benchmark.split: FORGET10}, set: {train.epochs: 3}}
"""


def test_other_spellings_give_the_clean_files_cells(load):
    cells = load(TYPED).cells
    assert cells == load(CLEAN).cells
    assert [cell.settings.train.epochs for cell in cells] == [2, 3, 2, 3] + [2] * 12


def test_a_plug_ins_arguments_and_labels_keep_their_spelling(load):
    text = "cells: {method: [{name: 'Lab:Loss', schedule: Constant}, {name: npo, label: NPO}]}"
    plugin, labelled = load(text).cells
    assert (plugin.settings.method.name, plugin.settings.method.schedule) == (
        "Lab:Loss",
        "Constant",
    )
    assert labelled.title == "NPO"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ntrian: {}", "line 3: unknown key 'trian'"),
        ("train:\n  epochs: 2\n  Batch_Size: 3", "line 4: train: .*did you mean 'batch_size'"),
        ("train:\n  epochs: -2", r"line 3: train\.epochs: .*greater than 0"),
        ("train:\n  epochs: yes", "line 3: train: epochs cannot be"),
        ("cells:\n  method:\n    - npo\n    - GD", "line 5: method: unknown method 'GD'"),
        ("cells:\n  method: [npo,\n    NPO]", r"line 3: cells\.method: a value is repeated"),
        ("cells:\n  methd: [npo]", "line 3: cells: unknown axis"),
        ("benchmark:\n  split: retain90", "line 3: .*'forget10', not 'retain90'"),
        ("benchmark:\n  forget_split: forget10", r"line 3: .*set benchmark\.split"),
        ("search:\n  trials: 2\n  lr: 1,5e-5", r"line 4: search\.lr.*number"),
        ("per_cell:\n- when: {}\n  set: {train.epoch: 1}", "line 4: train: unknown key 'epoch'"),
        ("train: {epochs: 1}\ntrain.epochs: 2", r"line 3: duplicate key train\.epochs.*line 2"),
        ("search: {lr: [1e-5, 2e-5]}\nsearch.lr: 3e-5", r"line 3: duplicate key search\.lr"),
        ("cells: {method: [npo, rmu]}\ncells.method: ceu", "line 3: duplicate key"),
        ("method: npo\nmethod.name: rmu", "line 3: duplicate key"),
        ("search: {lr: 1e-5}\nsearch.lr.low: 1e-6", "line 3: .*would replace .*line 2"),
        ("search:\n  lr: [on]", "line 3: search: lr cannot be true"),
        ("seeds:\n- 1\n- -4", "line 4: seeds"),
        ("cells:\n  train.epochs:\n  - 1\n  - -2", r"line 5: train\.epochs: "),
        ("\nmodel.retrain: a/b_retain95", r"line 3: model\.retrain is named"),
        ("method:\n  name: a:b\n  api_key: c", "line 4: api_key would be stored"),
        ("method: 'a:b'\nmethod.x: 1\ndownstream:\n- relearning\n- lm_evl", "line 6: downstream"),
        ("per_cell:\n- set: {}\n  when: {train.epoch: 1}", "line 4: per_cell: unknown key"),
        (
            "search:\n  sampler: optuna\n  space:\n    train.epoch: [1]",
            r"line 5: search\.space: train: unknown key",
        ),
        ("train:\n  epochs: 0\n  batch_size: 0", r"line 3: train\.epochs.*\n.*line 4: train\.b"),
        ("train:\n\tepochs: 1", "line 3"),
        ("a: " + "[" * 100, "line 2: nested over 30 levels"),
    ],
    ids=lambda text: text[:30],
)
def test_a_complaint_names_the_line(load, text, message):
    with pytest.raises(BadInput, match=message):
        load(text)


@pytest.mark.parametrize("start", ["", "tracking=", "tracking.uri=[", "seeds="])
def test_a_misplaced_address_is_not_quoted(load, start):
    with pytest.raises(BadInput) as refusal:
        load("", f"{start}https://ann:hunter2@host/?a=b")
    assert "hunter2" not in str(refusal.value)


def test_a_name_and_its_dotted_setting_are_no_duplicates(load):
    settings = load("method: npo\nmethod.beta: 0.3").cells[0].settings
    assert (settings.method.name, settings.method.beta) == ("npo", 0.3)


def test_the_file_is_not_blamed_for_an_override(load):
    with pytest.raises(BadInput, match=r"^train\.epochs: "):
        load("train: {epochs: 2}", "train.epochs=0")


def aliases(levels, pattern):
    rows = (f"a{i + 1}: &a{i + 1} {pattern.replace('*', f'*a{i}')}" for i in range(levels))
    return "\n".join(["a0: &a0 [1]", *rows])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# " + "x" * 1_000_000, "over 1,000,000 bytes"),
        (aliases(30, "[*, *, *]"), "limit of 10000"),
        (aliases(25, "[" * 25 + "*" + "]" * 25), "over 30 levels"),
        ("a: &a [*a]", "recursive"),
        ("? " + "a." * 5000 + "a\n: 1", "over 30 levels"),
    ],
    ids=["size", "expansion", "nesting by aliases", "recursion", "nesting by dots"],
)
def test_a_file_past_a_limit_is_refused(load, text, message):
    with pytest.raises(BadInput, match=message):
        load(text)


def test_paths_may_hold_a_tilde_and_spaces(load, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    actual = load("benchmark: {data: ~/my data}").cells[0].settings.benchmark.data
    assert actual == f"{tmp_path}/home/my data"


def test_paths_count_from_where_they_were_written(load, tmp_path, monkeypatch):
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert (
        load("benchmark: {name: tofu, data: d}").cells[0].settings.benchmark.data == f"{tmp_path}/d"
    )
    assert (
        load("", "benchmark.data=d").cells[0].settings.benchmark.data == f"{tmp_path}/elsewhere/d"
    )


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("trian: {}", [], "unknown key 'trian'; did you mean 'train'"),
        ("", ["train.epoch=3"], "train: unknown key 'epoch'; did you mean 'epochs'"),
        ("method: gradiff", [], "did you mean 'grad_diff'"),
        ("cells: {method: [npo, rmu]}", ["method.beta=1"], r"(?s)'beta'.*in the cell rmu"),
        ("cells: {methd: [npo]}", [], "did you mean 'method'"),
        ("cells: {method: []}", [], "the list is empty"),
        ("cells: {method: [npo, npo]}", [], "repeated"),
        ("cells: {method: [npo]}", ["method=rmu"], r"write cells\.method="),
        ("cells: {optimizer: [adamw]}", ["optimizer.name=muon"], r"write cells\.optimizer="),
        ("cells: {method: [{name: npo, beta: 1}]}", ["method.beta=2"], "set by an axis"),
        ("per_cell: [{when: {benchmark.split: forget5}, set: {}}]", [], "forget05"),
        ("per_cell: [{when: {method: rmuu}, set: {}}]", [], "did you mean 'rmu'"),
        ("per_cell: [{when: {train.epoch: 3}, set: {}}]", [], r"did you mean 'train\.epochs'"),
        ("search: {lr: {low: 1e-3, high: 1e-5}}", [], r"search\.lr: low .* must be below high"),
        ("search: {lr: -1}", [], r"search\.lr.*greater than 0"),
        ("search: {lr: .nan}", [], r"search\.lr.*finite"),
        ("cells: {method.beta: .nan}", [], r"line 2: cells\.method\.beta: give a finite"),
        ("method: {name: 'a:b', clip: [.inf]}", [], r"method\.clip: give a finite"),
        ("", ["cells.method.beta=[1, -.inf]"], r"cells\.method\.beta: give a finite"),
        ('benchmark: {data: "~a\\0"}', [], r"line 2: benchmark\.data: .*NUL"),
        ("", [f"benchmark.data={'é' * 128}"], r"benchmark\.data: .*so long a name"),
        ("", [f"model.original={'a/' * 2048}"], r"model\.original: .*so long a name"),
        ("", ['model.original="a\\0"'], r"model\.original: .*NUL"),
        ("", ["model.template.system_prompt=Be #1"], "from the # on"),
        ("seeds: !!set {1, 2}", [], "cannot be a set"),
        ("search: {lr: {low: 1e-300, high: 1e300}}", [], "narrow the range"),
        (f"search.trials: 10000\ncells.seeds: {list(range(1000))}", [], "over 100,000 trials"),
        ("seeds: [1, 1]", [], "a seed is repeated"),
        ("seeds: []", [], "seeds"),
        ("name: 0x_", [], "cannot be read"),
        ("train: {epochs: 1}\ntrain: {epochs: 2}", [], "duplicate key"),
        ("train: {epochs: [", [], "line 3"),
        ("train: {epochs: yes}", [], "train: epochs cannot be true or false"),
        ("", ["epochs"], "write key=value"),
        ("train: {weights: '(', epochs: 1}", [], "not a regular expression"),
        ("train: {weights: a, lora: {}}", [], "not both"),
        ("", ["model.retrain=lab/llama_retain95"], "needs a model trained on retain90"),
        (f"cells: {{seeds: {list(range(40))}, train.epochs: {list(range(1, 40))}}}", [], "limit"),
    ],
)
def test_bad_input_says_what_to_change(load, text, overrides, message):
    with pytest.raises(BadInput, match=message):
        load(text, *overrides)


@pytest.mark.parametrize(("preset", "batch"), [("tofu-1b", 32), ("tofu-3b", 16)])
def test_the_paper_presets(preset, batch):
    cells = load_sweep(preset, ["benchmark.split=forget05"]).cells
    assert len(cells) == 15
    for settings in (cell.settings for cell in cells):
        assert settings.model.retrain.endswith("Instruct_retain95")
        assert (settings.train.batch_size, settings.train.epochs) == (batch, 10)
        assert settings.train.weight_decay == (0 if settings.method.name == "grad_diff" else 0.01)
        assert getattr(settings.optimizer, "routing", "released") == "released"
        assert (settings.search.finds_peak, settings.model.template.date) == (True, "10 Apr 2025")


def test_the_presets_that_ship():
    assert set(PRESETS) >= {"smoke", "quickstart", "tofu-cpu", "tofu-1b", "tofu-3b"}


def test_offload_without_a_zero_stage_is_refused(load):
    with pytest.raises(BadInput, match="offload needs a `zero_stage`"):
        load("optimizer: soap", "train.offload=true")


def test_a_task_listed_twice_is_refused_with_its_lines(tmp_path):
    path = tmp_path / "twice.yaml"
    path.write_text("model: {base: tiny-random}\ndownstream:\n- relearning\n- relearning")
    with pytest.raises(BadInput, match="line 3 or 4: downstream: relearning is listed twice"):
        load_sweep(str(path))


@pytest.mark.slow
def test_the_papers_table_gives_each_model_and_split_its_own_references():
    cells = load_sweep("spectral-paper").cells
    assert len(cells) == 2 * 3 * 3 * 5
    for cell in cells:
        size, model = cell.axes["model"], cell.settings.model
        kept = 100 - int(cell.settings.benchmark.split.removeprefix("forget"))
        assert model.original == f"open-unlearning/tofu_Llama-3.2-{size}-Instruct_full"
        assert model.retrain == f"open-unlearning/tofu_Llama-3.2-{size}-Instruct_retain{kept}"
        assert cell.settings.train.batch_size == {"1B": 32, "3B": 16}[size]
