import json
import shutil

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from tests.support.rows import write_jsonl
from tests.support.sweeps import own_trials, run_inline, small_sweep
from trainables.benchmarks.tofu.generated import generated_split
from trainables.interfaces import Example, Transcript
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer
from trainables.runtime.keys import finetune_key
from trainables.runtime.preflight import Preflight
from trainables.store.records import SCORING_VERSION

NEEDS_DEPTH = "cells.method=[tests.support.plugins:NeedsDepth]"


def examined(*overrides):
    return Preflight(has_gpu=False).examine(small_sweep(*overrides).cells[0])


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data"
    folder.mkdir()
    for split in ("forget10", "forget10_perturbed", "holdout10", "retain90", "retain_perturbed"):
        write_jsonl(folder / f"{split}.json", generated_split(split, 10))
    return folder


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["cells.method=[rmu]", "method.block=2"], "has 2 blocks; choose one from 0 to 1"),
        ([NEEDS_DEPTH, "method.depth=3"], "the model is too shallow"),
        ([NEEDS_DEPTH, "method.depth=2", "search.lr=null"], "needs a learning rate"),
        (["train.weights=query_key"], "matches no parameter"),
        (["cells.method=[rmu]", "train.weights=lm_head"], "no weight that block 1 depends on"),
        (["train.lora.targets=[q_proj,query]"], "has no 'query'"),
        (["model.base=null", "model.original=tiny-random"], "set model.retrain"),
        (["search.lr=null"], "needs a learning rate"),
        (["train.device=cuda"], "there is no GPU"),
        (["model.template.chat='{{ messages'"], "chat template"),
        (["cells.method=[no_such.module:loss]"], "cannot import"),
        (
            ["cells.method=[tests.support.plugins:ascent]", "method.wieght=1"],
            "did you mean 'weight'",
        ),
        (["cells.method=[tests.support.plugins:hidden_norms]", "method.bloks=1"], "mean 'blocks'"),
        (["cells.method=[tests.support.plugins:entropy]", "method.beta=1"], "it takes none"),
        (["cells.method=[tests.support.plugins:needsdepht]"], "did you mean 'NeedsDepth'"),
        (["cells.method=[tests.support.plugins:Stream]"], "must subclass Method"),
        (["cells.optimizer=[tests.support.plugins:Stream]"], "not a subclass"),
        (["cells.optimizer=[torch.optim:SGD]", "optimizer.momentun=0.9"], "mean 'momentum'"),
        (["benchmark.utility_sets=[world_facts]"], "generated data has no world_facts"),
    ],
)
def test_what_would_fail_in_a_trial_is_refused_first(overrides, message):
    with pytest.raises(BadInput, match=message):
        examined(*overrides)


def test_a_plug_in_loss_gets_block_forget_and_encoder_as_they_were_written(tmp_path):
    """The loss itself asserts their values. The model has two blocks, and `x` is also a file."""
    (tmp_path / "x").touch()
    method = {"name": "tests.support.plugins:with_common_names"}
    document = {
        "model": {"original": "tiny-random"},
        "benchmark": {"name": "own", "forget": "forget.csv", "retain": "retain.csv"},
        "method": method | {"block": 64, "forget": 0.5, "encoder": "x"},
        "search": {"lr": 1e-3},
        "train": {"engine": "torch", "epochs": 1},
    }
    (tmp_path / "forget.csv").write_text("question,answer\nThe code?,4711")
    (tmp_path / "retain.csv").write_text("question,answer\nPeru's capital?,Lima")
    (tmp_path / "sweep.yaml").write_text(json.dumps(document))
    folder = run_inline(load_sweep(str(tmp_path / "sweep.yaml")), tmp_path / "out")
    assert [history.state for history in own_trials(folder).values()] == ["completed"]


def test_a_row_beyond_the_window_is_refused_and_not_cut(data):
    (data / "holdout10.json").write_text(json.dumps({"question": "Long?", "answer": "x" * 2000}))
    with pytest.raises(BadInput, match="reads at most 1024"):
        examined(f"benchmark.data={data}")


def test_a_model_folder_needs_its_tokenizer(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    with pytest.raises(BadInput, match="tokenizer"):
        examined(f"model.base={tmp_path}")
    tiny_tokenizer().save_pretrained(tmp_path)
    assert examined(f"model.base={tmp_path}").base.name == str(tmp_path)


def test_a_damaged_weights_file_is_refused(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    (tmp_path / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1")
    with pytest.raises(BadInput, match="git lfs pull"):
        examined(f"model.base={tmp_path}")


def test_a_retrain_model_with_another_template_is_refused(tmp_path):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = "{% for m in messages %}[{{ m.content }}]{% endfor %}"
    tokenizer.save_pretrained(tmp_path)
    tiny_model().save_pretrained(tmp_path)
    with pytest.raises(BadInput, match="chat templates differ"):
        examined(f"model.retrain={tmp_path}")
    assert examined(f"model.retrain={tmp_path}", "model.template.chat=plain")


def test_reference_scores_are_keyed_by_content(data, tmp_path):
    def key(*overrides):
        return examined(f"benchmark.data={data}", *overrides).references["retrain"].scored_by

    first = key()
    assert key(f"benchmark.data={shutil.copytree(data, tmp_path / 'moved')}") == first
    assert key("train.epochs=7", "cells.optimizer=soap") == first
    others = {
        key("model.template.system_prompt=Hello"),
        key("model.finetune.lr=1e-4"),
        key("benchmark.max_new_tokens=3"),
        key("train.precision=bf16"),
    }
    (data / "holdout10.json").write_text(json.dumps({"question": "New?", "answer": "Yes."}))
    assert len({first, key(), *others}) == 6


def test_topics_share_originals_scores_but_not_retrains():
    cells = load_sweep("ngdiff-smoke", ["model.retrain=tiny-random", "cells.optimizer=adamw"]).cells
    references = [Preflight(has_gpu=False).examine(cell).references for cell in cells[:2]]
    assert cells[0].settings.benchmark.topic != cells[1].settings.benchmark.topic
    assert references[0]["original"] == references[1]["original"]
    assert references[0]["retrain"].scored_by != references[1]["retrain"].scored_by


def test_under_bf16_a_search_cannot_mix_two_precisions_of_scoring():
    ranks = "search.sampler=optuna", "search.space={train.lora.rank: [2, 4]}"
    with pytest.raises(BadInput, match=r"set train\.lora for the whole cell"):
        examined(*ranks, "train.precision=bf16")
    assert examined(*ranks, "train.precision=bf16", "train.lora.rank=2").bf16


def test_the_same_text_in_another_kind_of_row_is_another_fine_tune():
    base, model = locate_model("tiny-random"), small_sweep().cells[0].settings.model
    rows = [Example("Q", "A")], [Example("Q", "A")], [Transcript("Q", "A")]
    first, same, other = (finetune_key(base, each, model, False, SCORING_VERSION) for each in rows)
    assert first == same != other
