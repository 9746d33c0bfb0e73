from dataclasses import replace

import pytest
from transformers import LlamaForCausalLM

from tests.support.sweeps import prepared, small_sweep
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer
from trainables.rescoring.loaded_models import find_change
from trainables.rescoring.stored_cell import StoredCell
from trainables.runtime.preflight import existing_weights
from trainables.store.records import History, Step, Trial


def stored_cell(tmp_path, tied, *overrides):
    """With a task that has run on its winner."""
    config = tiny_model().config
    config.tie_word_embeddings = tied
    for part in (LlamaForCausalLM(config), tiny_tokenizer()):
        part.save_pretrained(tmp_path / "model")
    folder = prepared(small_sweep(f"model.base={tmp_path}/model", *overrides), tmp_path / "run")
    [cell] = folder.manifest.cells
    winner = Trial(id="winner", cell=cell.id, stage="search", total=1)
    task = Trial(id="task", cell=cell.id, stage="downstream", total=1, subject=winner.id)
    histories = History(winner), History(task, steps=(Step(done=1),))
    return StoredCell(folder, cell, None, (existing_weights(cell.base),), histories)


@pytest.mark.parametrize(
    ("tied", "targets", "changes"),
    [
        (True, "lm_head", True),
        (True, "embed_tokens", True),
        (True, "null", False),
        (True, "q_proj", False),
        (False, "lm_head", False),
    ],
)
def test_tasks_on_an_adapter_that_was_merged_into_a_tied_matrix(tmp_path, tied, targets, changes):
    stored = stored_cell(tmp_path, tied, f"train.lora.targets={targets}")
    assert bool(find_change(stored)) == changes
    assert find_change(replace(stored, histories=stored.histories[:1])) is None
    assert (
        bool(find_change(replace(stored, histories=stored.histories[1:]))) == changes
    )  # Winner lost.


@pytest.mark.parametrize(
    ("name", "cause"),
    [("adapter_config.json", "an adapter"), ("additional_chat_templates/default.jinja", "hash")],
)
def test_a_model_with_files_that_were_misread_or_not_hashed(tmp_path, name, cause):
    stored = stored_cell(tmp_path, False)
    (path := tmp_path / "model" / name).parent.mkdir(exist_ok=True)
    path.write_text("{}")
    assert cause in find_change(stored)
