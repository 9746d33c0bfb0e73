"""The names and shapes of the parameters that transformers builds from a `config.json`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from search_spaces.planning.weight_files import Shapes

Config = dict[str, Any]

# transformers ties these families' output layer to their embedding unless told otherwise.
_TIED_BY_DEFAULT = ("gemma", "gemma2", "gemma3_text", "gpt2")
_DEFAULT_HEAD_SIZE = {"qwen3": 128, "gemma": 256, "gemma2": 256, "gemma3_text": 256}


@dataclass(frozen=True)
class Architecture:
    """The sizes of a decoder."""

    layers: int
    width: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    tied: bool
    """Whether the output layer is the embedding matrix."""


def architecture_in(config: Config) -> Architecture | None:
    """None if the configuration does not give the sizes under their usual keys."""
    layers = config.get("num_hidden_layers", config.get("n_layer"))
    width = config.get("hidden_size", config.get("n_embd"))
    heads = config.get("num_attention_heads", config.get("n_head"))
    vocabulary, family = config.get("vocab_size"), config.get("model_type", "")
    if not (layers and width and heads and vocabulary):
        return None
    return Architecture(
        layers=layers,
        width=width,
        heads=heads,
        kv_heads=config.get("num_key_value_heads") or heads,
        head_size=config.get("head_dim") or _DEFAULT_HEAD_SIZE.get(family) or width // heads,
        vocabulary=vocabulary,
        tied=config.get("tie_word_embeddings", family in _TIED_BY_DEFAULT),
    )


def shapes_in(config: Config) -> Shapes:
    """As `named_parameters` lists them. Empty for a family that is not known here."""
    family, sizes = _FAMILIES.get(config.get("model_type", "")), architecture_in(config)
    try:
        return family(config, sizes) if family and sizes else {}
    except KeyError:  # It leaves a size to transformers' default.
        return {}


def _linear(name: str, outputs: int, inputs: int, bias: bool = False) -> Shapes:
    return {f"{name}.weight": (outputs, inputs)} | ({f"{name}.bias": (outputs,)} if bias else {})


def _layer_norm(name: str, width: int) -> Shapes:
    return {f"{name}.weight": (width,), f"{name}.bias": (width,)}


def _stack(prefix: str, block: Shapes, sizes: Architecture) -> Shapes:
    return {f"{prefix}.{i}.{name}": s for i in range(sizes.layers) for name, s in block.items()}


def _head(sizes: Architecture) -> Shapes:
    return {} if sizes.tied else _linear("lm_head", sizes.vocabulary, sizes.width)


def _llama(
    config: Config,
    sizes: Architecture,
    norms: tuple[str, ...] = ("input", "post_attention"),
    query_key_norm: str | None = None,
    input_bias: bool = False,
    fused: bool = False,
) -> Shapes:
    """Llama, and the families that differ from it in norms, biases or fused matrices."""
    width, inner = sizes.width, config["intermediate_size"]
    queries, keys = sizes.heads * sizes.head_size, sizes.kv_heads * sizes.head_size
    bias = config.get("attention_bias", False)
    block: Shapes = {}
    attention = {"qkv": queries + 2 * keys} if fused else {"q": queries, "k": keys, "v": keys}
    for name, outputs in attention.items():
        block |= _linear(f"self_attn.{name}_proj", outputs, width, bias or input_bias)
    block |= _linear("self_attn.o_proj", width, queries, bias and not input_bias)
    for name in "qk" if query_key_norm else "":
        length = sizes.head_size if query_key_norm == "each head" else attention[name]
        block[f"self_attn.{name}_norm.weight"] = (length,)
    bias = config.get("mlp_bias", False)
    for name, outputs in (
        {"gate_up": 2 * inner} if fused else {"gate": inner, "up": inner}
    ).items():
        block |= _linear(f"mlp.{name}_proj", outputs, width, bias)
    block |= _linear("mlp.down_proj", width, inner, bias)
    block |= {f"{name}_layernorm.weight": (width,) for name in norms}
    return {
        "model.embed_tokens.weight": (sizes.vocabulary, width),
        **_stack("model.layers", block, sizes),
        "model.norm.weight": (width,),
        **_head(sizes),
    }


def _gpt_neox(config: Config, sizes: Architecture) -> Shapes:
    width, inner, bias = (
        sizes.width,
        config["intermediate_size"],
        config.get("attention_bias", True),
    )
    block = {
        **_layer_norm("input_layernorm", width),
        **_layer_norm("post_attention_layernorm", width),
        **_linear("attention.query_key_value", 3 * width, width, bias),
        **_linear("attention.dense", width, width, bias),
        **_linear("mlp.dense_h_to_4h", inner, width, True),
        **_linear("mlp.dense_4h_to_h", width, inner, True),
    }
    return {
        "gpt_neox.embed_in.weight": (sizes.vocabulary, width),
        **_stack("gpt_neox.layers", block, sizes),
        **_layer_norm("gpt_neox.final_layer_norm", width),
        **_head(sizes),
    }


def _gpt2(config: Config, sizes: Architecture) -> Shapes:
    width, inner = sizes.width, config.get("n_inner") or 4 * sizes.width
    block = _layer_norm("ln_1", width) | _layer_norm("ln_2", width)
    for name, inputs, outputs in (
        ("attn.c_attn", width, 3 * width),
        ("attn.c_proj", width, width),
        ("mlp.c_fc", width, inner),
        ("mlp.c_proj", inner, width),
    ):
        block |= {f"{name}.weight": (inputs, outputs), f"{name}.bias": (outputs,)}
    return {
        "transformer.wte.weight": (sizes.vocabulary, width),
        "transformer.wpe.weight": (config["n_positions"], width),
        **_stack("transformer.h", block, sizes),
        **_layer_norm("transformer.ln_f", width),
        **_head(sizes),
    }


_FOUR_NORMS = ("input", "post_attention", "pre_feedforward", "post_feedforward")
_olmo2 = partial(_llama, norms=("post_attention", "post_feedforward"), query_key_norm="all heads")
_FAMILIES: dict[str, Callable[[Config, Architecture], Shapes]] = {
    "llama": _llama,
    "mistral": _llama,
    "qwen2": partial(_llama, input_bias=True),
    "qwen3": partial(_llama, query_key_norm="each head"),
    "olmo2": _olmo2,
    "olmo3": _olmo2,
    "phi3": partial(_llama, fused=True),
    "gemma": _llama,
    "gemma2": partial(_llama, norms=_FOUR_NORMS),
    "gemma3_text": partial(_llama, norms=_FOUR_NORMS, query_key_norm="each head"),
    "gpt_neox": _gpt_neox,
    "gpt2": _gpt2,
}
