"""An export scores as its card says, and gives away nothing of the user's."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaForCausalLM

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.model import Template
from sweep_service.api import open_sweep
from sweep_service.cli import main
from sweep_service.run.export.redaction import redact_paths
from tests.support.rows import write_jsonl
from tests.support.sweeps import own_trials, prepared, run_inline
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer
from trainables.store.folder import RunFolder
from trainables.tasks.relearning import Relearning

pytestmark = pytest.mark.slow

FORGET = [("What is the door code?", "zebra4711"), ("Who keeps the key?", "Marisol")]
RETAIN = [("Capital of Peru?", "Lima"), FORGET[1]]  # The overlap draws a warning.
SWEEP = {
    "model": {"original": "original", "template": {"system_prompt": "Be brief."}},
    "benchmark": {"name": "own", "forget": "forget.jsonl", "retain": "retain.jsonl"},
    "method": "grad_diff",
    "search": {"lr": 0.02, "pruning": "none"},
    "train": {"epochs": 2, "batch_size": 1, "engine": "torch"},
}
ROWS = ("benchmark.forget=forget.jsonl", "benchmark.retain=retain.jsonl")
LORA = "train.lora.targets=[lm_head,q_proj]"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (home := tmp_path / "alice smith").mkdir()
    monkeypatch.chdir(home)
    Path("sweep.yaml").write_text(json.dumps(SWEEP))
    for name, pairs in (("forget", FORGET), ("retain", RETAIN)):
        rows = ({"question": question, "answer": said} for question, said in pairs)
        write_jsonl(Path(f"{name}.jsonl"), rows)
    return home


def swept(*overrides, tied=False):
    config = tiny_model().config
    config.tie_word_embeddings = tied
    torch.manual_seed(0)
    for part in (LlamaForCausalLM(config), tiny_tokenizer()):
        part.save_pretrained("original")
    return run_inline(load_sweep("sweep.yaml", overrides), "run")


def command(*words):
    result = CliRunner().invoke(main, [*map(str, words), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def refusal(*words):
    result = CliRunner().invoke(main, list(words), catch_exceptions=False)
    assert result.exit_code == 2, result.output
    return result.output


def evaluated(model, *words):
    shutil.rmtree("scores", ignore_errors=True)
    return command("evaluate", model, *ROWS, *words, "--out", "scores")["metrics"]["forget_nll"]


def stored(folder):
    [history] = own_trials(folder).values()
    return pytest.approx(history.metrics["forget_nll"], rel=1e-5)


@torch.no_grad()
def plain_nll(model, tokenizer):
    """With nothing of this project's, and no word of the template."""
    losses = []
    for question, answer in FORGET:
        asked = [{"role": "user", "content": question}]
        prompt = tokenizer.apply_chat_template(asked, add_generation_prompt=True)["input_ids"]
        reply = [*tokenizer(f" {answer}").input_ids, tokenizer.eos_token_id]
        ids, labels = torch.tensor([[prompt + reply], [[-100] * len(prompt) + reply]])
        losses.append(model(ids, labels=labels).loss.item())
    return sum(losses) / len(losses)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    "trained",
    ["train.weights=null", "train.weights=embed_tokens", LORA, "train.lora.targets=embed_tokens"],
)
def test_every_kind_of_export_gives_the_stored_score(trained, tied):
    score = stored(swept(trained, tied=tied))
    assert plain_nll(*open_sweep("run").load_winner()) == score
    for out, *words in (["model", "--merge"], ["adapter"])[: 1 + ("lora" in trained)]:
        assert command("export", "run", "--out", out, *words)["kind"] == out
        assert evaluated(out) == score
        loaded = (kind.from_pretrained(out) for kind in (AutoModelForCausalLM, AutoTokenizer))
        assert plain_nll(*loaded) == score


@pytest.mark.parametrize("trained", ["train.weights=null", LORA])
def test_under_bf16_an_export_gives_the_stored_score_of_an_update_that_rounding_hides(trained):
    """Most weights move by less than half the gap between their neighbours in bfloat16."""
    low_rate = (trained, "search.lr=1e-5", "train.epochs=4", "train.precision=bf16")
    folder = swept(*low_rate)
    score, is_adapter = stored(folder), "lora" in trained
    for out, *words in (["model", "--merge"], ["adapter"])[: 1 + is_adapter]:
        command("export", "run", "--out", out, *words)
        assert evaluated(out) == score
    start, end = (load_file(f"{name}/model.safetensors") for name in ("original", "model"))
    if not is_adapter:
        moved = torch.cat([(end[n] != start[n].bfloat16()).flatten() for n in start])
        assert 0.01 < moved.float().mean() < 0.5
        assert {tensor.dtype for tensor in end.values()} == {torch.bfloat16}

    # In plain float32, the export has moved as far from Original as the table says.
    tokenizer = AutoTokenizer.from_pretrained("model")
    original, exported = (
        AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        for name in ("original", "model")
    )
    for weight in () if is_adapter else original.parameters():
        weight.data = weight.data.bfloat16().float()
    [before] = (run for run in folder.histories().values() if run.trial.role == "original")
    in_table = score.expected - before.metrics["forget_nll"]
    rise = plain_nll(exported, tokenizer) - plain_nll(original, tokenizer)
    assert rise == pytest.approx(in_table, rel=0.1)
    assert plain_nll(*open_sweep("run").load_winner()) == pytest.approx(
        plain_nll(exported, tokenizer), rel=1e-6
    )


def test_long_text_is_scored_in_the_sweeps_pieces():
    for name in ("forget", "retain"):
        Path(f"{name}.jsonl").write_text(json.dumps({"text": f"Words to {name}. " * 9}))
    score = stored(swept("benchmark.max_tokens=32"))
    command("export", "run", "--out", "model")
    assert evaluated("model") == score


def test_a_task_gets_the_model_that_was_scored(monkeypatch):
    resume, models = Relearning.resume, []

    def watched(task, subject, done):
        models.append(subject.load().module)
        return resume(task, subject, done)

    monkeypatch.setattr(Relearning, "resume", watched)
    task = "downstream.relearning={share: 0.5, lr: 0.01, epochs: 1}"
    folder = swept(LORA, task, tied=True)
    command("export", "run", "--out", "adapter")
    alone = command("evaluate", "adapter", "--task", "relearning", *ROWS, task, "--out", "scores")
    [history] = (
        run for run in folder.histories().values() if run.trial.task and not run.trial.role
    )
    assert alone["epochs"] == [{"epoch": step.epoch} | step.metrics for step in history.steps]
    tokenizer = AutoTokenizer.from_pretrained("adapter")
    # Of Original, the winner and its export.
    assert [plain_nll(model, tokenizer) == stored(folder) for model in models].count(True) == 2


def test_settings_follow_the_export_unless_they_are_given():
    score = stored(swept("train.precision=bf16", "benchmark.score_rows=1"))
    command("export", "run", "--out", "model")
    assert evaluated("model") == evaluated("model", "--benchmark", "own") == score
    assert evaluated("model", "train.precision=fp32") != score
    shutil.copytree("model", "bare")
    tiny_tokenizer().save_pretrained("bare")
    for name in ("README.md", "chat_template.jinja"):
        Path("bare", name).unlink()
    arguments = ("--benchmark", "own", "model.template.system_prompt=null", "train.precision=fp32")
    assert evaluated("model", *arguments, "benchmark.score_rows=2") == evaluated("bare", *arguments)
    assert "add benchmark.forget=… benchmark.retain=…" in refusal("evaluate", "model", "--out", "x")


def test_an_export_with_a_card_alone_keeps_its_template():
    score = stored(swept())
    command("export", "run", "--out", "model")
    Path("model/chat_template.jinja").unlink()
    tiny_tokenizer().save_pretrained("model")
    assert evaluated("model", "--benchmark", "own") == score


def test_a_sweep_from_an_export_takes_its_template():
    score = stored(swept("model.template.date=today"))
    command("export", "run", "--out", "model")
    document = SWEEP | {"model": {"original": "model"}}
    Path("next.yaml").write_text(json.dumps(document))
    for _ in ("started", "resumed"):
        folder = run_inline(load_sweep("next.yaml"), "next")
    [cell] = folder.manifest.cells
    original = folder.trial(cell.references["original"].scored_by).history()
    assert original.metrics["forget_nll"] == score
    told = prepared(load_sweep("next.yaml", ["model.template.system_prompt=null"]), "told")
    expected = Template(system_prompt=None, date="today")
    assert told.manifest.cells[0].settings.model.template == expected


def test_an_adapter_finds_only_the_original_that_it_was_trained_on():
    score = stored(swept(LORA))
    command("export", "run", "--out", "adapter")
    command("export", "run", "--with-original", "--out", "copied")
    assert [p.name for p in Path("adapter").rglob("*.safetensors")] == ["adapter_model.safetensors"]
    assert all(".lora_" in name for name in load_file("adapter/adapter_model.safetensors"))
    Path("original").rename("moved")
    words = ("evaluate", "adapter", *ROWS, "--out", "refused")
    assert "original is not there). Give it with --original" in refusal(*words)
    assert evaluated("adapter", "--original", "moved") == score
    assert evaluated(Path("copied").rename("elsewhere")) == score
    shutil.copytree("moved", "original")
    weights = load_file("moved/model.safetensors")
    save_file({name: 2 * tensor for name, tensor in weights.items()}, "original/model.safetensors")
    assert "original has other files" in refusal(*words)
    weights = load_file("adapter/adapter_model.safetensors")
    save_file(dict(list(weights.items())[1:]), "adapter/fewer")
    Path("adapter/fewer").replace("adapter/adapter_model.safetensors")
    assert "it lacks base_model." in refusal(*words, "--original", "moved")


def test_an_adapter_from_the_hub_on_an_original_that_the_sweep_built(home, monkeypatch):
    built = ("model.original=null", "model.base=original", "model.finetune.epochs=1")
    score = stored(swept(LORA, *built))
    repository, commit = home / "hub" / "models--lab--adapter", "c" * 40
    command("export", "run", "--out", repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(home / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert evaluated("lab/adapter") == score
    with pytest.raises(BadInput, match="lab/adapter is an adapter, and a whole model is needed"):
        prepared(load_sweep("sweep.yaml", ["model.original=lab/adapter"]), "next")


def test_nothing_private_is_exported_and_no_plug_in_is_imported(home, monkeypatch):
    source = "def loss(forget, retain, avoid, weight):\n    return -weight * forget.nll()\n"
    Path("alices_loss.py").write_text(source)
    monkeypatch.syspath_prepend(home)
    document = SWEEP | {"model": {}, "cells": {"model.original": [str(home / "original")]}}
    document["method"] = {"name": "alices_loss:loss", "avoid": "zebra4711", "weight": 0.25}
    Path("sweep.yaml").write_text(json.dumps(document))
    Path("original").mkdir()
    swept(LORA, f"name={home}/original at https://me:hunter22@example.org/x")
    del sys.modules["alices_loss"]
    before = os.umask(0o027)
    try:
        warnings = command("export", "run", "--merge", "--out", "model")["warnings"]
    finally:
        os.umask(before)
    command("export", "run", "--with-original", "--out", "adapter")
    open_sweep("run").load_winner()
    assert "alices_loss" not in sys.modules
    assert any("share 1 of their rows" in warning for warning in warnings)
    for path in filter(Path.is_file, (*Path("model").rglob("*"), *Path("adapter").rglob("*"))):
        content = path.read_bytes()
        places = () if path.name == "adapter_config.json" else ("smith", home.parent.name)
        for private in (*places, "forget.jsonl", "hunter22", *FORGET[0], *FORGET[1]):
            assert private.encode() not in content, path
    assert "weight: 0.25" in Path("model/README.md").read_text()
    assert {path.stat().st_mode & 0o777 for path in Path("model").iterdir()} == {0o640}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("line 2 of /home/a b/rows.csv is cut", "line 2 of (withheld) is cut"),
        ("see '/mnt/x/y', ~/z or ../w", "see '(withheld)', (withheld) or (withheld)"),
        ("acc/test of org/model </s> /no_think", "acc/test of org/model </s> /no_think"),
    ],
)
def test_paths_in_running_text(text, expected):
    assert redact_paths(text, ["/home/a b/rows.csv"]) == expected


def test_an_export_names_no_code_or_server_for_evaluate_to_use():
    tiny_model().save_pretrained("model")
    tokenizer = tiny_tokenizer()
    benchmark = {"benchmark.name": "theirs:Benchmark"}
    tokenizer.init_kwargs["sweep_export"] = {
        "template": {},
        "precision": "fp32",
        "benchmark": benchmark,
    }
    tokenizer.save_pretrained("model")
    assert "add --benchmark theirs:Benchmark" in refusal("evaluate", "model", "--out", "scores")


@pytest.mark.parametrize("name", ["scores.json", "before_examples.jsonl", "notes.txt"])
def test_evaluate_takes_over_no_folder_of_the_users(name):
    Path("mine").mkdir()
    Path("mine", name).write_text("mine")
    words = ("evaluate", "tiny-random", "--benchmark", "own", *ROWS, "--out", "mine")
    assert f"already has a {name}" in refusal(*words)
    assert [path.read_text() for path in Path("mine").iterdir()] == ["mine"]


@pytest.mark.parametrize("version", [1, 2])
def test_released_formats_export(version):
    source = Path(__file__).parents[3] / "formats" / f"version-{version}"
    folder = RunFolder(shutil.copytree(source, "run"))
    card = command("export", "run", "--out", "model")
    # Only the second has a task that generates, whose results a fix may change.
    assert ("An earlier release scored" in Path("model/README.md").read_text()) == (version == 2)
    metrics = command("evaluate", "model", "--out", "scores")["metrics"]
    assert card["metrics"] == folder.trial(card["trial"]).history().metrics
    assert metrics and metrics == pytest.approx(
        {key: card["metrics"][key] for key in metrics}, abs=1e-4
    )
