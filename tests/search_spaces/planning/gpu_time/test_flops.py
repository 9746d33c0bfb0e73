"""Counted FLOPs against torch's count of what the real code runs, on a tiny model."""

from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
from pydantic import TypeAdapter
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode
from transformers import AutoConfig, AutoModelForCausalLM

from search_spaces.loading.sweep_file import load_sweep
from search_spaces.planning.gpu_time import decoder as counted
from search_spaces.planning.gpu_time.decoder import Decoder, Packing
from search_spaces.planning.gpu_time.losses import LOSSES, sides_of
from search_spaces.planning.gpu_time.optimizers import optimizer_work
from search_spaces.planning.gpu_time.trial import training_of
from search_spaces.planning.gpu_time.workloads import Rows, Workload
from search_spaces.planning.models import model_config
from search_spaces.schema.sweep import AnyOptimizer
from tests.support.training import FORGET, RETAIN, language_model, method_on
from trainables.interfaces import Episode
from trainables.modeling.forward.batch_sizes import BatchSizes
from trainables.modeling.generation.decoding import generate_greedy
from trainables.modeling.generation.prefill import read_text
from trainables.modeling.generation.static_loop import Pace
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.optim.routing import recipe

SIZES = {"hidden_size": 32, "intermediate_size": 80, "num_hidden_layers": 3, "vocab_size": 300}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "eos_token_id": 256}
LLAMA = "meta-llama/Llama-3.2-1B-Instruct"

pytestmark = pytest.mark.slow


def flops_of(work):
    def in_place(_, left, right, **__):
        return 2 * left[0] * left[1] * left[2] * right[2]

    counter = FlopCounterMode(display=False, custom_mapping={torch.ops.aten.baddbmm_: in_place})
    with sdpa_kernel(SDPBackend.MATH), counter:  # It does not count the CPU's fused attention.
        work()
    return counter.get_total_flops()


@pytest.fixture
def build(tmp_path, monkeypatch):
    """A model whose last layout the count takes too. `test_positions.py` checks the count's own."""

    def model_with(tied=True):
        config = AutoConfig.for_model("llama", tie_word_embeddings=tied, **SIZES)
        config.save_pretrained(tmp_path)
        torch.manual_seed(0)
        model = language_model(AutoModelForCausalLM.from_config(config), bf16=True)
        lay_out = model.layout

        def layout(sequences):
            result, model.sequences = lay_out(sequences), len(sequences)
            monkeypatch.setattr(
                Decoder, "pack", lambda *_: Packing(*result.inputs["input_ids"].shape)
            )
            return result

        model.layout = layout
        return model

    return model_with


def rows_of(model, examples):
    tokens = list(map(model.chat.encode, examples))
    return Rows(len(tokens), tokens[0].prompt_length, fmean(len(row.labels) for row in tokens))


SPECIAL = {"rmu": {"block": 1}, "dpo": {"refusals": "No idea"}}
SPECIAL |= {
    f"{n} kl": SPECIAL.get(n, {}) | {"name": n, "retain_loss": "kl"} for n in ("npo", "rmu")
}
NAMES = [settings.model_fields["name"].default for settings in LOSSES]


@pytest.mark.parametrize(
    ("name", "train", "tied"),
    [
        *((name, {}, True) for name in (*NAMES, "npo kl", "rmu kl")),
        ("npo", {}, False),
        ("npo", {"gradient_checkpointing": True}, True),
        ("npo", {"lora": {"rank": 4}}, True),
        ("npo", {"weights": r"layers\.[12]\."}, False),
    ],
)
def test_a_step(build, tmp_path, name, train, tied):
    model, method = build(tied), {"name": name} | SPECIAL.get(name, {})
    episode = Episode(forget=FORGET[:4], retain=RETAIN[3:4] * 4)
    if name == "npo_sam":  # Its sides have a pass each, and the count takes one layout for all.
        episode = Episode(forget=episode.retain, retain=episode.retain)
    with method_on(model, method, **train) as trial:
        trial.begin(episode)
        actual = flops_of(trial.advance)
    words = [f"cells.method=[{method}]", "cells.optimizer=adamw", f"model.original={tmp_path}"]
    (cell,) = load_sweep(
        "tofu-1b", [*words, f"train={train | {'batch_size': 4}}".replace("\\\\", "\\")]
    ).cells
    workload = Workload(rows_of(model, episode.forget), rows_of(model, episode.retain), (), "")
    training = replace(training_of(cell), sides=sides_of(cell.settings.method, workload))
    assert model.sequences == 4 * (sum(not side.apart for side in training.sides) or 1)
    # The first block in training needs no gradient of its input, which the count does not spare it.
    assert training.step_passes().flops == pytest.approx(actual, rel=0.05 if train else 0.005)


def test_scoring(build, tmp_path):
    model = build()
    actual = flops_of(lambda: ModelPredictor(model).score(FORGET))
    work = Decoder.of(str(tmp_path), "bf16").score([rows_of(model, FORGET)], 0)
    assert work.flops == pytest.approx(actual, rel=0.005)


def test_generation(build, tmp_path, monkeypatch):
    model, prompts = build(), [tuple(range(first, 20)) for first in range(5)]
    generate_greedy(model, prompts, 2)  # The first call also probes the cache.
    # As on a GPU, every step has the whole cache and all rows.
    monkeypatch.setattr(Pace, "for_model", lambda _: Pace(99, graph_steps=99))
    actual = flops_of(lambda: generate_greedy(model, prompts, 9))
    decoder = Decoder.of(str(tmp_path), "bf16")
    work = decoder.read([Rows(5, 20, 1)], 0) + decoder.decode(5, 20, 9, cache=1000)
    assert work.flops == pytest.approx(actual, rel=0.005)


@pytest.mark.parametrize("model", [LLAMA, "Qwen/Qwen3-8B"])
@pytest.mark.parametrize("precision", ["bf16", "fp32"])
def test_batches_have_the_sizes_that_a_gpu_gets(model, precision):
    config, decoder = AutoConfig.for_model(**model_config(model)), Decoder.of(model, precision)
    sizes = BatchSizes.from_config(config, on_gpu=True, bf16=precision == "bf16")
    fixed = counted.GPU_PASS, counted.MASKED_CHUNK, counted.DECODED_ROWS
    assert (sizes.scoring, sizes.chunk, sizes.rows) == fixed
    assert (sizes.causal, sizes.static_cache) == (decoder.causal_positions, decoder.cache_positions)
    assert sizes.document_cache == 2 * decoder.cache_positions


def test_a_long_text_is_counted_in_the_chunks_that_it_is_read_in():
    config, chunks = AutoConfig.for_model(**model_config(LLAMA)), []

    def forward(input_ids, **_):
        chunks.append(input_ids.shape[1])
        return torch.zeros(1, 1, 1)

    sizes = BatchSizes.from_config(config, on_gpu=True, bf16=True)
    read_text(SimpleNamespace(batch_sizes=sizes, forward=forward), (1,) * 40_000)
    masked = sum(size * sum(chunks[: i + 1]) for i, size in enumerate(chunks) if i)
    # The published count of weights, less the embedding and the norms.
    weights = 1_235_814_400 - 128_256 * 2048 - 33 * 2048
    expected = 2 * weights * 40_000 + 4 * 2048 * 16 * (chunks[0] ** 2 / 2 + masked)
    assert Decoder.of(LLAMA, "bf16").read_text(40_000).flops == pytest.approx(expected)


@pytest.mark.parametrize("routing", ["role", "released"])
@pytest.mark.parametrize("name", ["soap", "kl_shampoo", "shampoo", "muon", "spectral"])
def test_an_optimizer_over_one_period(name, routing):
    periodic = {} if name in ("muon", "spectral") else {"precondition_frequency": 2}
    settings = TypeAdapter(AnyOptimizer).validate_python(
        {"name": name, "routing": routing} | periodic
    )
    config = AutoConfig.for_model("llama", **SIZES | {"num_hidden_layers": 1, "vocab_size": 40})
    module = AutoModelForCausalLM.from_config(config)
    optimizer = recipe(module, settings, 1e-3, 0.0).build()

    def steps(count):
        for _ in range(count):
            for weight in module.parameters():
                weight.grad = torch.randn_like(weight)
            optimizer.step()

    steps(1)
    shapes = {name: tuple(weight.shape) for name, weight in module.named_parameters()}
    work = optimizer_work(settings, shapes, SIZES["hidden_size"], bf16=True)
    assert 2 * work.step.flops == pytest.approx(flops_of(lambda: steps(2)))
