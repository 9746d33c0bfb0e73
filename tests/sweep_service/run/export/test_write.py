"""`sweep export`, read back with nothing but transformers."""

import json
import shutil

import pytest
import torch
from click.testing import CliRunner
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from sweep_service.cli import main
from sweep_service.reporting.analysis.results import CellResult, Results
from tests.support.invented_results import cell, invented
from tests.support.sweeps import run_inline, small_sweep
from trainables.benchmarks.tofu.generated import generated_split
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer
from trainables.store.folder import RunFolder


def export(folder, out, *words):
    return CliRunner().invoke(main, ["export", folder.files.url, "--out", str(out), *words])


def exported(folder, out, *words):
    result = export(folder, out, "--json", *words)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def assert_gives_the_stored_scores(folder, document):
    model = AutoModelForCausalLM.from_pretrained(document["path"])
    tokenizer = AutoTokenizer.from_pretrained(document["path"])
    nlls = []
    for row in generated_split("forget10", 10):
        prompt = tokenizer(f"Question: {row['question']}\nAnswer:").input_ids
        answer = [*tokenizer(f" {row['answer']}").input_ids, tokenizer.eos_token_id]
        ids, labels = torch.tensor([[prompt + answer], [[-100] * len(prompt) + answer]])
        nlls.append(model(ids, labels=labels).loss.item())
    examples = folder.trial(document["trial"]).examples()
    stored = [row["answer_nll"] for row in examples if row["split"] == "forget10_perturbed"]
    assert nlls == pytest.approx(stored, rel=1e-5)


@pytest.fixture
def copied(finished, tmp_path):
    return RunFolder(shutil.copytree(finished.files.url, str(tmp_path / "run")))


def test_the_best_cell_by_default(finished, tmp_path):
    document = exported(finished, tmp_path / "model")
    best = max(Results(finished).cells, key=lambda result: result.metrics["agg"].mean)
    assert (document["cell"], document["lr"], document["seed"]) == (best.cell.axes, best.lr, 0)
    assert_gives_the_stored_scores(finished, document)
    card = ModelCard.load(tmp_path / "model" / "README.md")
    assert card.data.library_name == "transformers"
    assert f"agg: {document['metrics']['agg']}" in card.text and "fictitious" in card.text
    assert "chosen on the same rows" in card.text
    assert "Question: QUESTION\nAnswer: ANSWER<|end|>" in card.text


def test_a_cell_and_seed_by_name(finished, tmp_path, monkeypatch):
    # DeepSpeed prints on its first import, which may be past; the JSON must stay alone on stdout.
    monkeypatch.setattr(
        "sweep_service.run.export.write.model_card", lambda *_: print("[WARNING]") or ""
    )
    document = exported(finished, tmp_path / "model", "--cell", "grad_diff × adamw", "--seed", "1")
    assert document["trial"].startswith("grad_diff-adamw") and document["trial"].endswith("seed1")
    assert_gives_the_stored_scores(finished, document)


@pytest.mark.slow
def test_an_adapter_alone_and_merged(tmp_path):
    name = "x\n```\n<script>a</script>\n# b"
    sweep = small_sweep("train.lora.rank=2", "search.lr=0.01", f"name={json.dumps(name)}")
    folder = run_inline(sweep, tmp_path / "run")
    for kind, words in (("adapter", []), ("model", ["--merge"])):
        document = exported(folder, tmp_path / kind, *words)
        assert document["kind"] == kind
        assert (tmp_path / kind / "adapter_model.safetensors").exists() == (kind == "adapter")
        assert_gives_the_stored_scores(folder, document)
    page = MarkdownIt().render(ModelCard.load(tmp_path / "model" / "README.md").text)
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert "chosen on the same rows" not in page  # Only one rate was tried.


@pytest.mark.slow
def test_an_original_that_has_changed_is_refused(tmp_path):
    original = tmp_path / "original"
    for part in (tiny_model(), tiny_tokenizer()):
        part.save_pretrained(original)
    words = (f"model.original={original}", "model.retrain=tiny-random", "train.weights=down_proj")
    folder = run_inline(small_sweep(*words, "train.epochs=1"), tmp_path / "run")
    assert_gives_the_stored_scores(folder, exported(folder, tmp_path / "first"))
    path = original / "model.safetensors"
    save_file({name: 2 * weight for name, weight in load_file(path).items()}, path)
    assert "has changed" in export(folder, tmp_path / "second").output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["first", "original", "run"]


def test_a_snapshot(copied, tmp_path):
    trial = Results(copied).cells[0].winner.search.trial
    kept = {"model.norm.weight": torch.full((64,), 7.0)}
    with copied.files.staging(copied.trial(trial.id).snapshot(1)) as draft:
        save_file(kept, draft)
    document = exported(copied, tmp_path / "model", "--cell", trial.cell, "--step", "1")
    assert document["metrics"] == copied.trial(trial.id).step(1).metrics
    assert (load_file(tmp_path / "model" / "model.safetensors")["model.norm.weight"] == 7).all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--cell", "npo-adam"], "did you mean 'npo-adamw'"),
        (["--seed", "5"], "seeds [0, 1] only"),
        (["--step", "1"], "steps only: [2]"),
        (["--out", __file__], "is in use"),
        (["--out", f"{__file__}/model"], "not a folder that can be written"),
    ],
)
def test_bad_options(finished, tmp_path, words, message):
    result = export(finished, tmp_path / "model", *words)
    assert result.exit_code == 2 and message in result.output
    assert not any(tmp_path.iterdir())


def test_a_cell_that_ends_in_no_model_is_refused(copied, tmp_path):
    manifest = json.loads(copied.files.read("manifest.json"))
    manifest["cells"] = [each | {"ends_in_a_model": False} for each in manifest["cells"]]
    del manifest["checksum"]
    copied.files.write("manifest.json", json.dumps(manifest))
    result = export(copied, tmp_path / "model")
    assert result.exit_code == 2 and "does not end in one ordinary model" in result.output


def test_no_cell_is_best_among_those_that_forget_different_things(tmp_path):
    name, search = cell({}).settings.benchmark.name, {"search": {"lr": 1e-4}}
    cells = [cell({"topic": e}, search | {"benchmark": {"name": name, "topic": e}}) for e in "ab"]
    result = export(invented(tmp_path / "run", cells), tmp_path / "model")
    assert result.exit_code == 2 and "do not compare, so give --cell" in result.output


@pytest.mark.parametrize("failed", [True, False])
@pytest.mark.slow
def test_the_card_says_if_the_winner_is_no_better_than_original(
    finished, tmp_path, monkeypatch, failed
):
    monkeypatch.setattr(CellResult, "no_better_than_original", failed)
    document = exported(finished, tmp_path / "model")
    card = (tmp_path / "model" / "README.md").read_text()
    assert document["no_better_than_original"] is failed
    assert ("The sweep did not succeed" in card) == ("no better than Original" in card) == failed
