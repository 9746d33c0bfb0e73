import gc
import json
import os
import weakref
from contextlib import nullcontext
from functools import partial
from hashlib import sha256

import pytest
import torch
from safetensors.torch import load_file, save_file

from search_spaces.errors import BadInput
from search_spaces.schema.model import Template
from search_spaces.schema.train import Lora
from tests.support.training import EPISODE, method_on
from trainables.benchmarks.tofu.fluency import fluency_scores
from trainables.modeling.loading.pretrained import load_meta_model, load_module, load_tokenizer
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer
from trainables.modeling.model_cache import ModelCache
from trainables.modeling.sentence_encoder import embed_texts
from trainables.modeling.trainable_weights import add_adapter


@pytest.mark.parametrize("train", [{}, {"lora": {}, "gradient_checkpointing": True}])
def test_the_model_cache_frees_a_trained_model_and_gives_the_starting_weights_again(train):
    cache, wanted = (
        ModelCache(torch.device("cpu")),
        (locate_model("tiny-random"), Template(), False, True),
    )
    model = cache.load(*wanted)
    with method_on(model, **train) as method:
        method.begin(EPISODE)
        method.advance()
    assert model.digest is None
    trained, alive_at_load = weakref.ref(model.module), []
    del model, method

    def fetch(source):
        alive_at_load.append(trained() is not None)
        return nullcontext(source)

    model = cache.load(*wanted, fetch)
    assert alive_at_load == [False]
    torch.testing.assert_close(model.module.state_dict(), tiny_model().state_dict(), rtol=0, atol=0)


@pytest.mark.slow
def test_the_model_cache_frees_weights_that_outlive_their_module():
    """ZeRO stages 1 and 2 bind methods to each weight, which so comes to refer to itself."""
    cache, alive_at_load = ModelCache(torch.device("cpu")), []
    wanted = locate_model("tiny-random"), Template(), False, True
    weight = cache.load(*wanted).module.lm_head.weight
    weight.bound, weight = weight.detach, weakref.ref(weight)

    def fetch(source):
        alive_at_load.append(weight() is not None)
        return nullcontext(source)

    gc.disable()
    try:
        cache.load(*wanted, fetch)
    finally:
        gc.enable()
    assert alive_at_load == [False]


def test_a_folder_is_known_by_its_weights_and_not_its_name(tmp_path):
    module = tiny_model()
    for name in ("a", "b"):
        module.save_pretrained(tmp_path / name)
    before = locate_model(str(tmp_path / "a")).digest
    assert locate_model(str(tmp_path / "b")).digest == before
    module.lm_head.weight.data[0, 0] += 1
    module.save_pretrained(tmp_path / "a")
    assert locate_model(str(tmp_path / "a")).digest != before


def test_missing_weights_are_not_filled_at_random(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    weights = {k: v.clone() for k, v in load_file(tmp_path / "model.safetensors").items()}
    del weights["lm_head.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    with pytest.raises(BadInput, match=r"lacks 1 of its weights, such as lm_head\.weight"):
        load_module(locate_model(str(tmp_path)))


def edit_json(path, **values):
    path.write_text(json.dumps(json.loads(path.read_text()) | values))


def edit_weights(folder, change):
    weights = {k: v.clone() for k, v in load_file(folder / "model.safetensors").items()}
    save_file(weights | change(weights), folder / "model.safetensors")


@pytest.fixture
def saved(tmp_path):
    for part in (tiny_model(), tiny_tokenizer()):
        part.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def on_the_hub(saved, tmp_path, monkeypatch):
    """The folder as `lab/model` in the hub's cache, with no network."""
    commit, repository = "c" * 40, tmp_path / "hub" / "models--lab--model"
    for name in ("refs", "snapshots"):
        (repository / name).mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return saved.rename(repository / "snapshots" / commit)


def test_an_adapter_beside_whole_weights_is_refused(on_the_hub):
    pinned = locate_model("lab/model")
    add_adapter(tiny_model(), Lora(), seed=0).save_pretrained(on_the_hub)
    for attempt in (
        lambda: locate_model(str(on_the_hub)),
        lambda: locate_model("lab/model"),
        lambda: load_module(pinned),
    ):
        with pytest.raises(BadInput, match="both a whole model and an adapter"):
            attempt()


def test_a_quantised_checkpoint_is_refused_by_its_configuration(on_the_hub):
    edit_json(on_the_hub / "config.json", quantization_config=None)
    locate_model("lab/model")
    edit_json(on_the_hub / "config.json", quantization_config={"quant_method": "gptq", "bits": 4})
    for name in ("lab/model", str(on_the_hub)):
        with pytest.raises(BadInput, match=r"is quantised .*gptq"):
            locate_model(name)


@pytest.mark.parametrize("dtype", [torch.int8, torch.float8_e4m3fn])
def test_a_quantised_checkpoint_is_refused_by_its_weights(saved, dtype):
    edit_weights(saved, lambda weights: {"lm_head.weight": weights["lm_head.weight"].to(dtype)})
    with pytest.raises(BadInput, match=r"is quantised \(lm_head\.weight is stored as"):
        locate_model(str(saved))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"vocab_size": 300}, r"lm_head\.weight in the shape \[257, 64\]"),
        ({"num_hidden_layers": 1}, r"no place for, such as model\.layers\.1\."),
    ],
)
def test_weights_that_do_not_fit_the_configuration(saved, config, message):
    edit_json(saved / "config.json", **config)
    with pytest.raises(BadInput, match=message):
        load_module(locate_model(str(saved)))


def test_another_head_is_ignored_but_not_a_layers_own_bias(saved):
    edit_weights(saved, lambda _: {"v_head.summary.weight": torch.ones(1, 64)})
    load_module(locate_model(str(saved)))
    edit_weights(saved, lambda _: {"model.layers.0.mlp.up_proj.bias": torch.ones(128)})
    with pytest.raises(BadInput, match=r"up_proj\.bias"):
        load_module(locate_model(str(saved)))


def test_a_classifier_without_its_head_scores_nothing(saved):
    with pytest.raises(BadInput, match=r"such as score\.weight"):
        fluency_scores(locate_model(str(saved)), ["text"])


@pytest.mark.parametrize(
    "load",
    [
        load_module,
        load_meta_model,
        load_tokenizer,
        partial(embed_texts, texts=["a"]),
        partial(fluency_scores, texts=["a"]),
    ],
)
def test_a_models_own_code_is_neither_run_nor_offered(saved, monkeypatch, load):
    (saved / "own.py").write_text(f"open({str(saved / 'ran')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_json(saved / "config.json", model_type="own", auto_map=classes)
    classes = {"AutoTokenizer": ["own.Tokenizer", None]}
    edit_json(saved / "tokenizer_config.json", tokenizer_class="Own", auto_map=classes)
    monkeypatch.setattr("builtins.input", lambda _: "y")
    with pytest.raises(BadInput, match="needs code of its own"):
        load(locate_model(str(saved)))
    assert not (saved / "ran").exists()


def test_a_pickle_runs_no_code(saved):
    class Marker:
        def __reduce__(self):
            return open, (str(saved / "ran"), "w")

    (saved / "model.safetensors").unlink()
    torch.save(tiny_model().state_dict() | {"x": Marker()}, saved / "pytorch_model.bin")
    with pytest.raises(BadInput, match="a pickle that holds code"):
        load_module(locate_model(str(saved)))
    assert not (saved / "ran").exists()


def test_an_ordinary_folders_digest_is_the_one_that_run_folders_hold(saved):
    hashes = {p.name: sha256(p.read_bytes()).hexdigest() for p in saved.iterdir()}
    for name in ("README.md", "optimizer.pt", "tokenizer.model.v3"):
        (saved / name).write_text("decides nothing")
    expected = sha256(json.dumps([hashes], sort_keys=True).encode()).hexdigest()[:20]
    assert locate_model(str(saved)).digest == expected


@pytest.mark.parametrize("name", ["additional_chat_templates/default.jinja", "a/b.safetensors"])
def test_the_digest_covers_files_in_subfolders_that_are_read(saved, name):
    edit_json(saved / "config.json", transformers_weights="a/b.safetensors")
    (saved / name).parent.mkdir()
    digests = set()
    for content in "ab":
        (saved / name).write_text(content)
        digests.add(locate_model(str(saved)).digest)
    assert len(digests) == 2


def test_a_model_that_is_edited_once_pinned(saved, monkeypatch):
    monkeypatch.setattr("trainables.modeling.loading.sources._SETTLED_SECONDS", 0)
    source, path = locate_model(str(saved)), saved / "model.safetensors"
    with monkeypatch.context() as untouched:
        untouched.setattr("trainables.modeling.loading.sources.files_digest", None)
        module = load_module(source)
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(-64, os.SEEK_END)
        file.write(bytes(64))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    torch.testing.assert_close(module.state_dict(), tiny_model().state_dict(), rtol=0, atol=0)
    for load in (load_module, load_tokenizer):
        with pytest.raises(BadInput, match=f"{saved} has changed"):
            load(source)
