import json

import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.schema.model import Template
from search_spaces.schema.sweep import CellSettings
from tests.support.rows import write_jsonl
from tests.support.tasks import HARNESS_ROWS, HARNESS_TASK, write_harness_tasks
from tests.support.training import language_model
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.loading.sources import locate_model
from trainables.task import TargetModel
from trainables.tasks.factory import build_task
from trainables.tasks.lm_eval import task as harness

pytestmark = pytest.mark.slow


@pytest.fixture
def task(tmp_path, monkeypatch):
    write_harness_tasks(tmp_path, monkeypatch)

    def opened(**arguments):
        downstream = {"lm_eval": {"data": str(tmp_path), "tasks": "colours"} | arguments}
        settings = CellSettings(model={"original": "tiny-random"}, downstream=downstream)
        return build_task(settings.tasks["lm_eval"], settings, None)

    return opened


def logprob(model, question, answer):
    ids = torch.tensor([model.chat.tokenizer(f"{question} {answer}")["input_ids"]])
    each = model.module(ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])
    return each[-len(answer) - 1 :].sum().item()


def test_a_task_scores_the_model_in_memory(task):
    model, built = language_model(), task(limit=2)
    [result] = built.run(TargetModel(lambda: model, None))
    expected = [
        [logprob(model, row["q"], each) for each in row["options"]] for row in HARNESS_ROWS[:2]
    ]
    for example, logprobs in zip(result.examples, expected, strict=True):
        assert [each[0] for each in example["filtered_resps"]] == pytest.approx(logprobs, 1e-5)
    assert result.metrics["colours/acc"] == sum(red > blue for red, blue in expected) / 2
    assert "colours/truncations" not in result.metrics
    assert "first 2 rows" in built.reductions()[0]


def test_a_prompt_that_the_library_cuts_is_counted(task):
    [result] = task(chat=True).run(TargetModel(language_model, None))
    assert result.metrics["colours/truncations"] == 2


@pytest.mark.parametrize("chat", [False, True])
def test_a_generation_past_the_window_is_refused(task, tmp_path, chat):
    def asking(name, most):
        text = HARNESS_TASK.format(name=name, folder=tmp_path, unsafe=False)
        text = text.replace("multiple_choice", "generate_until").replace("acc", "exact_match")
        text = text.replace("doc_to_choice: options", "").replace("target: gold", "target: q")
        options = f"generation_kwargs: {{max_gen_toks: {most}}}"
        (tmp_path / f"{name}.yaml").write_text(text + options)
        return task(tasks=name, limit=2, chat=chat)

    model, source = language_model(), locate_model("tiny-random")
    prompt = (
        len(ChatEncoder(model.chat.tokenizer, Template()).prompt("Rose?")) if chat else len("Rose?")
    )
    fits, overflows = asking("fits", 1024 - prompt), asking("overflows", 1025 - prompt)
    fits.check(source)
    with pytest.raises(BadInput, match=f"prompt of {prompt} tokens .* window of 1024"):
        overflows.check(source)


@pytest.mark.parametrize("chat", [False, True])
def test_a_question_past_the_window_is_refused_but_its_shots_may_be_cut(task, chat):
    source, fits = locate_model("tiny-random"), task(limit=2, num_fewshot=2, chat=chat)
    fits.check(source)
    [result] = fits.run(TargetModel(language_model, None))
    assert result.metrics["colours/truncations"] > 0  # So the check left the shots in place.
    with pytest.raises(BadInput, match=r"question and answer of 20\d\d tokens.* window of 1024"):
        task(chat=chat).check(source)


def test_other_rows_give_another_key(task, tmp_path):
    before = task().test_data()
    (tmp_path / "rows.jsonl").write_text(json.dumps(HARNESS_ROWS[0]))
    harness._contents.cache_clear()
    assert task().test_data() != before


def test_other_rows_to_draw_shots_from_give_another_key(task, tmp_path):
    before = [task(limit=1, num_fewshot=shots).test_data() for shots in (0, 1)]
    write_jsonl(tmp_path / "rows.jsonl", HARNESS_ROWS[:2])
    harness._contents.cache_clear()
    after = [task(limit=1, num_fewshot=shots).test_data() for shots in (0, 1)]
    assert (after[0] == before[0], after[1] == before[1]) == (True, False)


@pytest.mark.parametrize(
    ("name", "message"), [("colors", "did you mean 'colours'"), ("programs", "executes the model")]
)
def test_what_cannot_run_is_refused_at_the_start(task, name, message):
    with pytest.raises(BadInput, match=message):
        task(tasks=name).check(None)
