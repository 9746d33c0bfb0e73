import pytest
import torch
import transformers
from peft import LoraConfig, inject_adapter_in_model
from pydantic import TypeAdapter, ValidationError

from search_spaces.schema.optimizers.base import MatrixSettings
from search_spaces.schema.optimizers.registry import OPTIMIZERS
from search_spaces.schema.sweep import AnyOptimizer
from trainables.optim.routing import parameter_roles, recipe

HIDDEN = 8
parse = TypeAdapter(AnyOptimizer).validate_python


def tiny(model_type, **keys):
    sizes = {"vocab_size": 3100, "hidden_size": HIDDEN, "num_hidden_layers": 1}
    config = transformers.AutoConfig.for_model(model_type, num_attention_heads=2, **sizes | keys)
    return transformers.AutoModelForCausalLM.from_config(config)


def llama(**keys):
    return tiny("llama", intermediate_size=3080, **keys)


def gpt2():
    return tiny("gpt2", n_positions=16, bos_token_id=0, eos_token_id=0)


def mixtral():
    return tiny("mixtral", intermediate_size=12, num_key_value_heads=2, num_local_experts=2)


def named(model, settings, where):
    """The last two parts of the names of the parameters whose group satisfies `where`."""
    names = {parameter: name for name, parameter in model.named_parameters()}
    groups = recipe(model, parse(settings), lr=0.1, weight_decay=0.2).groups
    chosen = (names[parameter] for group in groups if where(group) for parameter in group["params"])
    return {".".join(name.removesuffix(".weight").split(".")[-2:]) for name in chosen}


def has_matrix_rule(group):
    return not group["adamw"]


ATTENTION = {f"self_attn.{letter}_proj" for letter in "qkvo"}
MLP = {"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"}
ENDS = {"model.embed_tokens", "lm_head"}
NORMS = {"0.input_layernorm", "0.post_attention_layernorm", "model.norm"}


@pytest.mark.parametrize(
    ("name", "routing", "expected"),
    [
        ("muon", "role", ATTENTION | MLP),
        ("soap", "role", ATTENTION | MLP),
        ("muon", "released", ATTENTION),
        ("kl_shampoo", "released", ATTENTION),
        ("soap", "released", ATTENTION | MLP | ENDS | NORMS),
    ],
)
def test_llama(name, routing, expected):
    assert named(llama(), {"name": name, "routing": routing}, has_matrix_rule) == expected


@pytest.mark.parametrize("settings", ["adamw", "muon", "torch.optim:SGD"])
def test_only_vectors_are_spared_weight_decay(settings):
    assert named(llama(), settings, lambda group: group["weight_decay"] == 0) == NORMS


def test_tied_embeddings_appear_once_and_frozen_weights_never():
    model = llama(tie_word_embeddings=True)
    model.model.norm.requires_grad_(False)
    groups = recipe(model, parse("soap"), 0.1, 0.0).groups
    routed = [id(parameter) for group in groups for parameter in group["params"]]
    assert sorted(routed) == sorted(id(p) for p in model.parameters() if p.requires_grad)
    assert all(group["params"] for group in groups)


def test_gpt2():
    blocks = {"attn.c_attn", "attn.c_proj", "mlp.c_fc", "mlp.c_proj"}
    assert named(gpt2(), "muon", has_matrix_rule) == blocks
    assert named(gpt2(), "muon", lambda group: group["transposed"]) == blocks
    released = {"name": "muon", "routing": "released"}
    assert named(gpt2(), released, has_matrix_rule) == blocks | {"transformer.wpe"}


@pytest.mark.parametrize(("routing", "count"), [("role", 2), ("released", 5)])
def test_lora_adapters_take_the_role_of_what_they_wrap(routing, count):
    config = LoraConfig(r=2, target_modules=["c_attn", "wpe", "lm_head"], fan_in_fan_out=True)
    model = gpt2()
    with pytest.warns(UserWarning):  # peft objects to adapting a tied head.
        inject_adapter_in_model(config, model)
    groups = recipe(model, parse({"name": "muon", "routing": routing}), 0.1, 0.0).groups
    (matrices,) = filter(has_matrix_rule, groups)
    assert sum(len(group["params"]) for group in groups) == 6
    assert len(matrices["params"]) == count
    assert not matrices["transposed"]


def test_stacked_experts_are_matrices_and_convolutions_are_not():
    model = mixtral()
    model.model.layers[0].conv = torch.nn.Conv1d(HIDDEN, HIDDEN, 3)
    experts = {"mlp.gate", "experts.gate_up_proj", "experts.down_proj"}
    assert named(model, "muon", has_matrix_rule) == ATTENTION | experts


EVERY_ROUTING = [schema() for schema in OPTIMIZERS] + [
    schema(routing="released") for schema in OPTIMIZERS if issubclass(schema, MatrixSettings)
]


@pytest.mark.parametrize("settings", EVERY_ROUTING, ids=lambda settings: settings.name)
@pytest.mark.parametrize("make", [gpt2, mixtral])
def test_the_estimate_of_state_is_exact(make, settings):
    model = make()
    optimizer = recipe(model, settings, 0.1, 0.0).build()
    for parameter in model.parameters():
        parameter.grad = torch.randn_like(parameter)
    optimizer.step()
    for parameter, role in parameter_roles(model).items():
        state = optimizer.state[parameter].values()
        kept = sum(value.numel() for value in state if torch.is_tensor(value) and value.ndim)
        assert kept == settings.state_floats(tuple(parameter.shape), role.in_block, HIDDEN)


@pytest.mark.parametrize(
    ("keys", "limit"), [({}, HIDDEN), ({"routing": "released"}, 3072), ({"max_precond_dim": 5}, 5)]
)
def test_soaps_axis_limit(keys, limit):
    assert (
        recipe(gpt2(), parse({"name": "soap", **keys}), 0.1, 0).defaults["max_precond_dim"] == limit
    )


def test_a_plug_in_gets_its_arguments_and_each_build_its_own_groups():
    plan = recipe(gpt2(), parse({"name": "torch.optim:SGD", "momentum": 0.5}), 0.1, 0.2)
    plan.build().param_groups[0]["lr"] = 7
    actual = [(g["lr"], g["momentum"], g["weight_decay"]) for g in plan.build().param_groups]
    assert actual == [(0.1, 0.5, 0.2), (0.1, 0.5, 0.0)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"name": "torch.optim:SGD", "lr": 1}, "train section"), ("math:sqrt", "not a subclass")],
)
def test_refuses_a_bad_plug_in(settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        recipe(gpt2(), parse(settings), 0.1, 0.0)


@pytest.mark.parametrize(
    "keys", [{"name": "soap", "beta1": 1}, {"name": "spectral", "p": 2}, {"name": "muon", "lr": 1}]
)
def test_refuses_bad_settings(keys):
    with pytest.raises(ValidationError):
        parse(keys)
