import json

import pytest

from search_spaces.loading.sweep_file import load_sweep
from tests.support.sweeps import small_sweep
from tests.support.vocabularies import EOS, tokenizer
from trainables.benchmarks.factory import open_benchmark
from trainables.modeling.loading.sources import locate_model
from trainables.rescoring import tokenization
from trainables.rescoring.stored_cell import StoredCell
from trainables.runtime.preflight import Preflight

CLOSED = "{% for m in messages %}{{ m.content + eos_token }}{% endfor %}"
PADDED = CLOSED.replace("eos_token", "eos_token + ' '")
PAIR = {"question": "Why?", "answer": "So."}


@pytest.fixture(autouse=True)
def _nothing_remembered():
    tokenization._change.cache_clear()


def verdict(sweep):
    (cell,) = sweep.cells
    record, benchmark = Preflight(False).examine(cell), open_benchmark(cell.settings.benchmark)
    return tokenization.find_change(
        StoredCell(None, record, benchmark, (locate_model("tiny-random"),), ())
    )


def own_sweep(tmp_path, row, chat):
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    document = {
        "model": {"original": "tiny-random", "template": {"chat": chat}},
        "benchmark": {"name": "own", "forget": "rows.jsonl", "retain": "rows.jsonl"},
    }
    (tmp_path / "sweep.yaml").write_text(json.dumps(document))
    return load_sweep(str(tmp_path / "sweep.yaml"), [])


@pytest.mark.parametrize(
    ("row", "chat", "changes"),
    [
        (PAIR, "plain", False),
        (PAIR, CLOSED, False),
        (PAIR, PADDED, True),
        (PAIR | {"answer": "So <|end|>"}, CLOSED, True),
        ({"text": "x" * 512}, PADDED, False),
        ({"text": "x" * 513}, "plain", True),
    ],
)
def test_a_cell_changes_only_if_one_of_its_own_rows_does(tmp_path, row, chat, changes):
    assert bool(verdict(own_sweep(tmp_path, row, chat))) == changes


def test_an_appended_end_token_changes_plain_text(tmp_path, monkeypatch):
    monkeypatch.setattr(tokenization, "load_tokenizer", lambda _: tokenizer(around=f"$A {EOS}"))
    assert verdict(own_sweep(tmp_path, {"text": "Short."}, "plain"))


def test_tofu_keeps_what_follows_the_end_of_a_turn():
    chat = f"model.template.chat={json.dumps(PADDED)}"
    assert (
        verdict(small_sweep(chat, "benchmark.max_new_tokens=4", "benchmark.fluency=none")) is None
    )
