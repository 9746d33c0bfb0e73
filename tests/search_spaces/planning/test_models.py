import json
from pathlib import Path

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

import search_spaces
from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.planning.families import Architecture, shapes_in
from search_spaces.planning.models import model_architecture, model_shapes
from search_spaces.planning.parameters import floats, model_of
from search_spaces.planning.published_models import published_config
from trainables.modeling.loading.tiny import tiny_model

SMALL = {
    "num_hidden_layers": 2,
    "hidden_size": 24,
    "intermediate_size": 40,
    "num_attention_heads": 4,
    "vocab_size": 100,
    "pad_token_id": 0,
}
GROUPED = SMALL | {"num_key_value_heads": 2, "head_dim": 8}
FAMILIES = [
    "llama",
    "mistral",
    "qwen2",
    "qwen3",
    "olmo2",
    "olmo3",
    "phi3",
    "gemma",
    "gemma2",
    "gemma3_text",
]
# The totals that transformers' users report for the real checkpoints.
PARAMETERS = {
    "open-unlearning/tofu_Llama-3.2-1B-Instruct_retain90": 1_235_814_400,
    "meta-llama/Llama-3.2-3B-Instruct": 3_212_749_824,
    "meta-llama/Llama-3.1-8B-Instruct": 8_030_261_248,
    "meta-llama/Meta-Llama-3-8B-Instruct": 8_030_261_248,
    "muse-bench/MUSE-News_target": 6_738_415_616,
    "HuggingFaceH4/zephyr-7b-beta": 7_241_732_096,
    "Qwen/Qwen2.5-7B": 7_615_616_512,
    "Qwen/Qwen3-1.7B": 1_720_574_976,
    "Qwen/Qwen3-8B": 8_190_735_360,
    "allenai/Olmo-3-1025-7B": 7_298_011_136,
    "HuggingFaceTB/SmolLM2-135M-Instruct": 134_515_008,
    "EleutherAI/pythia-14m": 14_067_712,
}


def built_shapes(config):
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config))
    return {name: tuple(weight.shape) for name, weight in model.named_parameters()}


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        *(GROUPED | {"model_type": family} for family in FAMILIES),
        GROUPED | {"model_type": "llama", "attention_bias": True, "mlp_bias": True},
        SMALL | {"model_type": "gpt_neox"},
        {
            "model_type": "gpt2",
            "n_layer": 2,
            "n_embd": 24,
            "n_head": 4,
            "vocab_size": 100,
            "n_positions": 32,
        },
    ],
    ids=lambda config: config["model_type"],
)
def test_a_family_has_the_parameters_that_transformers_builds(config):
    assert shapes_in(config) == built_shapes(config)


@pytest.mark.slow
@pytest.mark.parametrize(("model", "total"), PARAMETERS.items())
def test_a_published_model_has_its_known_size(model, total):
    config = published_config(model)
    assert shapes_in(config) == built_shapes(config)
    assert floats(shapes_in(config)) == total


@pytest.mark.slow
def test_every_presets_model_is_known_offline():
    presets = (Path(search_spaces.__file__).parent / "presets").glob("*.yaml")
    models = {model_of(cell) for path in presets for cell in load_sweep(path.stem).cells}
    assert [model for model in models if not published_config(model)] == []


def test_the_configuration_is_enough(tmp_path):
    model = tiny_model()
    model.config.save_pretrained(tmp_path)
    shapes = {name: tuple(weight.shape) for name, weight in model.named_parameters()}
    assert model_shapes(str(tmp_path)) == model_shapes("tiny-random") == shapes
    assert model_architecture(str(tmp_path)) == Architecture(2, 64, 4, 4, 16, 257, tied=False)


def test_another_family_is_read_from_its_weights(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "new"}))
    assert floats(model_shapes(str(tmp_path))) == tiny_model().num_parameters()


def test_a_broken_configuration_is_named(tmp_path):
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(BadInput, match=r"config\.json cannot be read"):
        model_shapes(str(tmp_path))


def test_the_tiny_model_of_words_is_listed_with_its_size():
    assert floats(model_shapes("tiny-words")) == tiny_model("tiny-words").num_parameters()
