import json
from copy import deepcopy
from dataclasses import replace

import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.schema.model import Template
from search_spaces.schema.sweep import TrialSettings
from search_spaces.schema.tasks.long_context import LongContextSettings
from tests.support.architectures import module_of
from tests.support.training import language_model
from trainables.benchmarks.long_context.mk_niah import MkNiah
from trainables.interfaces import all_finite
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.loading.sources import locate_model
from trainables.task import TargetModel
from trainables.tasks import long_context
from trainables.tasks.factory import build_task

TARGET = TargetModel(language_model, language_model)
GENERATED = {name: {"data": "generated"} for name in ("babilong", "longhealth", "qasper")}


def task(**settings):
    built = LongContextSettings(**{"rows": 2, "max_new_tokens": 2} | settings)
    return build_task(built, TrialSettings(model={"base": "tiny-random"}), None)


@pytest.mark.slow
def test_every_benchmark_is_scored_within_the_window_and_counted_beyond_it():
    built = task(lengths=[768, "2k"], filler="generated", **GENERATED)
    results = list(built.run(TARGET))
    assert len(results) == built.units == 12
    metrics = {key: value for result in results for key, value in result.metrics.items()}
    assert all_finite(metrics)
    for name in built.settings.suites:
        score = "perplexity" if name == "qasper" else "accuracy"
        assert [metrics[f"{name}/768/{key}"] for key in ("rows", "beyond_window")] == [2, 0]
        assert [metrics[f"{name}/2048/{key}"] for key in ("rows", "beyond_window")] == [0, 2]
        assert f"{name}/768/{score}" in metrics and f"{name}/2048/{score}" not in metrics
    assert list(built.resume(TARGET, 10)) == results[10:]


def test_a_reader_who_copies_the_text_is_right_only_with_the_needle(monkeypatch):
    monkeypatch.setattr(long_context, "generate_greedy", lambda _, prompts, __: prompts)
    for needle in (True, False):
        built = task(benchmarks="mk_niah_2", lengths=1000, needle=needle)
        assert next(built.run(TARGET)).metrics["mk_niah_2/1000/accuracy"] == needle


@pytest.mark.slow
@pytest.mark.parametrize(("window", "rows_a_step"), [(None, 3), (100, 1)])
def test_each_reply_is_what_transformers_gives_its_document_alone(window, rows_a_step):
    module = module_of("mistral", num_key_value_heads=1, sliding_window=window)
    model, shapes = language_model(module), []
    built = task(benchmarks="mk_niah_2", lengths=500, rows=3, max_new_tokens=5)
    with module.get_input_embeddings().register_forward_pre_hook(
        lambda _, ids: shapes.append(ids[0].shape)
    ):
        (result,) = built.run(TargetModel(lambda: model, None))
    documents = built._suites[0].documents(500, model.chat)
    for document, row in zip(documents, result.examples, strict=True):
        prompt = document.queries[0].prompt
        ids = model.chat.prompt(replace(prompt, question=f"{document.text}\n\n{prompt.question}"))
        reply = module.generate(torch.tensor([ids]), max_new_tokens=5)[0, len(ids) :]
        assert row["generation"] == model.chat.decode(reply.tolist())
    assert shapes[-1] == (rows_a_step, 1)


def test_under_bf16_no_weight_is_cast_for_a_token():
    model, types = language_model(bf16=True), set()
    model.head.register_forward_pre_hook(lambda head, _: types.add(head.weight.dtype))
    list(task(benchmarks="mk_niah_2", lengths=400).run(TargetModel(lambda: model, None)))
    assert types == {torch.bfloat16}


def test_haystacks_are_built_once_for_all_models_that_encode_alike(monkeypatch):
    built, documents = [], MkNiah.documents
    monkeypatch.setattr(MkNiah, "documents", lambda *args: built.append(1) or documents(*args))
    models, counts = [language_model() for _ in range(4)], []
    models[2].chat = ChatEncoder(models[2].chat.tokenizer, Template(system_prompt="Be brief."))
    models[3].chat = ChatEncoder(deepcopy(models[3].chat.tokenizer), Template(system_prompt=None))
    models[3].chat.tokenizer.add_tokens(["zzzzz"])
    for model in models:
        subject = task(benchmarks="mk_niah_2", lengths=400, seed=77)
        list(subject.run(TargetModel(lambda model=model: model, None)))
        counts.append(len(built))
    assert counts == [1, 1, 2, 3]


def test_a_published_row_that_overruns_the_window_is_counted_not_cut(tmp_path):
    rows = [{"input": "x" * n, "question": "Where?", "target": "garden"} for n in (1020, 10)]
    (tmp_path / "qa1").mkdir()
    (tmp_path / "qa1/1k.json").write_text(json.dumps(rows))
    built = task(
        benchmarks="babilong", lengths="1k", babilong={"data": str(tmp_path), "tasks": "qa1"}
    )
    (result,) = built.run(TARGET)
    assert result.metrics["babilong/1024/beyond_window"] == 1
    assert [row["row"] for row in result.examples] == [1]


def test_published_rows_are_read_once_for_all_cells_and_too_few_are_a_reduction(tmp_path):
    path = tmp_path / "qa1/1k.json"
    path.parent.mkdir()
    path.write_text(json.dumps([{"input": "x", "question": "Where?", "target": "garden"}] * 3))
    arguments = {"benchmarks": "babilong", "lengths": "1k", "rows": None}
    arguments["babilong"] = {"data": str(tmp_path), "tasks": "qa1"}
    first = task(**arguments).test_data()
    path.unlink()
    assert task(**arguments).test_data() == first
    assert "babilong: 3 of 100 rows a task and length" in task(**arguments).reductions()


def test_what_cannot_run_is_refused_beforehand():
    with pytest.raises(BadInput, match="128 is too short"):
        task(lengths=128).check(locate_model("tiny-random"))
    with pytest.raises(BadInput, match="2048 is too short"):
        task(lengths=2048, max_new_tokens=2000).check(locate_model("tiny-random"))
    with pytest.raises(BadInput, match="not at 3000"):
        task(benchmarks="babilong", lengths=3000).test_data()
    with pytest.raises(BadInput, match="not on the hub"):
        task(benchmarks="longhealth").test_data()
