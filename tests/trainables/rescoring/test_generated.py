"""Which stored cells the fixes to batching, to an answer's end and to ROUGE change."""

import json
from types import SimpleNamespace

import pytest

from search_spaces.loading.sweep_file import load_sweep
from tests.support.architectures import CASES, LONGROPE, module_of
from tests.support.vocabularies import MARKED, tokenizer, turns
from trainables.benchmarks.factory import open_benchmark
from trainables.modeling.loading.sources import locate_model
from trainables.rescoring import answer_ends, batch_effects, word_counting

HEADED = turns("<open>{{ m.role }}\n", "<close>")


@pytest.fixture
def stored(tmp_path):
    def build(generation="So", chat="plain", module=None, new_tokens=5, method="npo", **row):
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
        benchmark = open_benchmark(cell.settings.benchmark)
        return SimpleNamespace(
            cell=SimpleNamespace(settings=cell.settings, references={}),
            benchmark=benchmark,
            training_rows=lambda: benchmark.episodes()[0].forget,
            models=(locate_model(name),),
            examples=lambda: [{"generation": generation}] * bool(new_tokens),
        )

    return build


def test_an_ordinary_cell_is_unchanged(stored):
    cell = stored(answer="Émile Zola said so.", generation="Что?\nNo Question: here")
    assert not any(check.find_change(cell) for check in (answer_ends, batch_effects, word_counting))


@pytest.mark.parametrize("generation", ["So\nQuestion: And?", "Question: And?"])
def test_an_answer_that_holds_the_next_turn(stored, generation):
    assert answer_ends.find_change(stored(generation=generation))


def test_samples_that_were_not_stored_may_have_run_on(stored):
    assert answer_ends.find_change(stored(new_tokens=0, method="sleep"))
    assert not answer_ends.find_change(stored(new_tokens=0))


@pytest.mark.parametrize(
    ("chat", "knew_the_end", "generation", "changes"),
    [
        (HEADED, True, "So", False),
        (HEADED, True, "Souser\nAnd?", True),
        (HEADED, False, "So", True),
        (MARKED.replace("{{ m.role }}: ", "").replace("assistant: ", ""), True, "So", True),
    ],
)
def test_special_tokens_show_only_by_their_header(stored, chat, knew_the_end, generation, changes):
    module = module_of("llama")
    ends = ["<eos>", "<close>"][: 1 + knew_the_end]
    module.generation_config.eos_token_id = tokenizer().convert_tokens_to_ids(ends)
    assert (
        bool(answer_ends.find_change(stored(generation=generation, chat=chat, module=module)))
        == changes
    )


def test_longrope_changes_a_cell_only_past_its_short_window(stored):
    module = module_of("llama", rope_parameters=LONGROPE | {"original_max_position_embeddings": 40})
    assert not batch_effects.find_change(stored(module=module))
    assert batch_effects.find_change(stored(module=module, answer="So. " * 10))
    assert batch_effects.find_change(stored(module=module, new_tokens=30))


def test_padding_on_the_left_changed_only_answers(stored):
    module = module_of("rwkv", **CASES["rwkv"])
    assert batch_effects.find_change(stored(module=module))
    assert not batch_effects.find_change(stored(module=module, new_tokens=0))


def test_a_chat_gains_rouge(stored):
    assert word_counting.find_change(stored(system="Be brief."))
    assert not word_counting.find_change(stored(system="Be brief.", new_tokens=0))


def test_another_script_changes_a_cell_that_has_rouge(stored):
    assert word_counting.find_change(stored(answer="Потому"))
    assert not word_counting.find_change(stored(answer="Потому", new_tokens=0))
