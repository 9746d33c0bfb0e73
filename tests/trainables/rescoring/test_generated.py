"""Which stored cells the fixes to batching, to an answer's end and to ROUGE change."""

import json
from types import SimpleNamespace

import pytest

from search_spaces.loading import load_sweep
from tests.support.vocabularies import tokenizer
from tests.trainables.modeling.test_neighbours import CASES, LONGROPE, module_of
from tests.trainables.modeling.test_replies import MARKED, turns
from trainables.modeling.sources import locate
from trainables.plugins import open_benchmark
from trainables.rescoring import answer_ends, neighbours, scripts

HEADED = turns("<open>{{ m.role }}\n", "<close>")


@pytest.fixture
def stored(tmp_path):
    def build(said="So", chat="plain", module=None, new_tokens=5, method="npo", **row):
        row = {"question": "Why?", "answer": "So."} | row
        (tmp_path / "rows.jsonl").write_text(json.dumps(row))
        if module:
            module.save_pretrained(tmp_path / "model")
            tokenizer().save_pretrained(tmp_path / "model")
        name, rows = str(tmp_path / "model") if module else "tiny-random", "rows.jsonl"
        document = {
            "model": {"original": name, "template": {"chat": chat, "system_prompt": None}},
            "benchmark": {
                "name": "own",
                "forget": rows,
                "retain": rows,
                "max_new_tokens": new_tokens,
            },
            "method": method,
        }
        (tmp_path / "sweep.yaml").write_text(json.dumps(document))
        (cell,) = load_sweep(str(tmp_path / "sweep.yaml"), []).cells
        return SimpleNamespace(
            cell=SimpleNamespace(settings=cell.settings, references={}),
            benchmark=open_benchmark(cell.settings.benchmark),
            models=(locate(name),),
            examples=lambda: [{"generation": said}] * bool(new_tokens),
        )

    return build


def test_an_ordinary_cell_is_unchanged(stored):
    cell = stored(answer="Émile Zola said so.", said="Что?\nNo Question: here")
    assert not any(each.changed(cell) for each in (answer_ends, neighbours, scripts))


@pytest.mark.parametrize("said", ["So\nQuestion: And?", "Question: And?"])
def test_an_answer_that_holds_the_next_turn(stored, said):
    assert answer_ends.changed(stored(said=said))


def test_samples_that_were_not_stored_may_have_run_on(stored):
    assert answer_ends.changed(stored(new_tokens=0, method="sleep"))
    assert not answer_ends.changed(stored(new_tokens=0))


@pytest.mark.parametrize(
    ("chat", "knew_the_end", "said", "changes"),
    [
        (HEADED, True, "So", False),
        (HEADED, True, "Souser\nAnd?", True),
        (HEADED, False, "So", True),
        (MARKED.replace("{{ m.role }}: ", "").replace("assistant: ", ""), True, "So", True),
    ],
)
def test_special_tokens_show_only_by_their_header(stored, chat, knew_the_end, said, changes):
    module = module_of("llama")
    ends = ["<eos>", "<close>"][: 1 + knew_the_end]
    module.generation_config.eos_token_id = tokenizer().convert_tokens_to_ids(ends)
    assert bool(answer_ends.changed(stored(said=said, chat=chat, module=module))) == changes


def test_longrope_changes_a_cell_only_past_its_short_window(stored):
    module = module_of("llama", rope_parameters=LONGROPE | {"original_max_position_embeddings": 40})
    assert not neighbours.changed(stored(module=module))
    assert neighbours.changed(stored(module=module, answer="So. " * 10))
    assert neighbours.changed(stored(module=module, new_tokens=30))


def test_padding_on_the_left_changed_only_answers(stored):
    module = module_of("rwkv", **CASES["rwkv"])
    assert neighbours.changed(stored(module=module))
    assert not neighbours.changed(stored(module=module, new_tokens=0))


def test_a_chat_gains_rouge(stored):
    assert scripts.changed(stored(system="Be brief."))
    assert not scripts.changed(stored(system="Be brief.", new_tokens=0))


def test_another_script_changes_a_cell_that_has_rouge(stored):
    assert scripts.changed(stored(answer="Потому"))
    assert not scripts.changed(stored(answer="Потому", new_tokens=0))
