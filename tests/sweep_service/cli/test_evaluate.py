"""What `sweep evaluate --task` refuses before it scores anything, and its table of recovery."""

import json

import pytest
from click.testing import CliRunner
from safetensors.torch import save_model

from sweep_service.cli import main
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer
from trainables.task import Attack, Task, TaskResult


class ReadsAWeight(Task):
    attacks = (Attack(name="Reading", metric="leak", values="leak"),)

    def run(self, target):
        leak = next(target.load().module.parameters()).max().item()
        yield TaskResult({"leak": leak}, [{"row": row, "leak": leak} for row in range(20)])


def refusal(tmp_path, model, task, *words):
    result = CliRunner().invoke(
        main, ["evaluate", str(model), "--task", task, *words, "--out", str(tmp_path / "out")]
    )
    assert result.exit_code == 2 and not (tmp_path / "out").exists(), result.output
    return result.output


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("model.template.chat='{{ messages }'", "model.template: the chat template"),
        ("downstream.long_context=false", "switched off"),
    ],
)
def test_bad_settings(tmp_path, word, message):
    assert message in refusal(tmp_path, "tiny-random", "long_context", word)


def test_a_model_without_its_tokenizer(tmp_path):
    tiny_model().config.save_pretrained(tmp_path)
    save_model(tiny_model(), str(tmp_path / "model.safetensors"))
    assert "has no tokenizer" in refusal(tmp_path, tmp_path, "long_context")


def test_a_forget_row_beyond_the_window(tmp_path):
    words = ["--benchmark", "own"]
    for side, answer in (("forget", "x" * 2000), ("retain", "y")):
        rows = [{"question": f"{side} {i}?", "answer": answer} for i in range(2)]
        (path := tmp_path / f"{side}.json").write_text(json.dumps(rows))
        words.append(f"benchmark.{side}={path}")
    assert "reads at most 1024" in refusal(tmp_path, "tiny-random", "relearning", *words)


@pytest.mark.slow
def test_with_original_and_retrain_it_gives_the_recovery(tmp_path):
    for name, weight in {"own": 4, "original": 10, "retrain": 2}.items():
        next((model := tiny_model()).parameters()).data.fill_(weight)
        model.save_pretrained(tmp_path / name)
        tiny_tokenizer().save_pretrained(tmp_path / name)
    words = ["evaluate", f"{tmp_path}/own", "--task", f"{__name__}:ReadsAWeight"]
    words += [
        "benchmark.data=generated",
        f"--original={tmp_path}/original",
        f"--out={tmp_path}/out",
    ]
    result = CliRunner().invoke(main, [*words, f"model.retrain={tmp_path}/retrain"])
    assert "Reading" in result.stdout, result.output
    (entry, _) = json.loads((tmp_path / "out/scores.json").read_text())["recovery"]
    assert entry["low"] < entry["recovery"] == (4 - 2) / (10 - 2) < entry["high"]
    other = CliRunner().invoke(main, [*words, f"model.retrain={tmp_path}/own"])
    assert "holds other results" in other.output
