"""What `sweep evaluate --task` refuses before it scores anything."""

import json

import pytest
from click.testing import CliRunner
from safetensors.torch import save_model

from sweep_service.cli import main
from trainables.modeling.loading.tiny import tiny_model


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
