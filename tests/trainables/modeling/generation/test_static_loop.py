"""A GPU's way of decoding, on CPU: rare readings, idle rows, and steps replayed without Python."""

import gc
import weakref
from contextlib import contextmanager
from unittest.mock import MagicMock, create_autospec

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map
from transformers import AutoModelForCausalLM

from tests.support.architectures import LONGROPE, build, module_of
from tests.support.training import language_model
from trainables.modeling.generation import decoding, static_batch, static_loop
from trainables.modeling.generation.decoding import (
    generate_greedy,
    generate_sampled,
    generation_batches,
)
from trainables.modeling.generation.kv_prefix import supports_kv_prefix
from trainables.modeling.generation.state import GenerationState
from trainables.modeling.generation.static_batch import StaticBatch, supports_static_batch
from trainables.modeling.generation.step_graph import graphs_refused
from trainables.modeling.loading.pretrained import load_pretrained
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.precision import scoring_weights

PROMPTS = [(5, 6, 7), (5, 6, 8, 9, 10), (11,), (5, 6, 7, 40), (90, 91), (17, 3, 3, 3, 3, 3, 80)]


class RecordedGraph(TorchDispatchMode):
    """As a CUDA graph does, it repeats operations on the same memory, with frozen Python values."""

    def __init__(self):
        super().__init__()
        self.operations, self.replays = [], 0

    def __torch_dispatch__(self, op, _, args=(), kwargs=None):
        # Aliases, so that a parameter whose data is swapped is read where it was.
        held = tree_map(lambda x: x.detach() if torch.is_tensor(x) else x, (args, kwargs or {}))
        self.operations.append((op, *held, result := op(*args, **kwargs or {})))
        return result

    def replay(self):
        self.replays += 1
        with torch.autocast("cpu", enabled=False):
            for op, args, kwargs, result in self.operations:
                pairs = zip(tree_leaves(result), tree_leaves(op(*args, **kwargs)), strict=True)
                for old, new in pairs:
                    if torch.is_tensor(old) and old.data_ptr() != new.data_ptr():
                        old.copy_(new)


@pytest.fixture
def graphs(monkeypatch):
    """Decode at a GPU's pace. Gives the graphs that were captured."""
    made = []

    @contextmanager
    def record(graph, **_):
        made.append(graph)
        with graph:
            yield

    monkeypatch.setattr(static_loop.Pace, "for_model", lambda _: static_loop.Pace(4, 0.5, 0, 3))
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(torch.cuda, "graph", create_autospec(torch.cuda.graph, side_effect=record))
    for name in ("Stream", "stream", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    return made


@torch.no_grad()
def plainly(model, prompts, count, stops=(0,)):
    """Each row alone, without a cache."""
    replies = [[] for _ in prompts]
    for ids, new in zip(prompts, replies, strict=True):
        while len(new) < count:
            with model.autocast():
                logits = model.module(torch.tensor([(*ids, *new)]), use_cache=False).logits
            if (token := int(logits[0, -1].argmax())) in stops:
                break
            new.append(token)
    return replies


@pytest.mark.slow
@pytest.mark.parametrize("name", ["llama", "gpt_neox", "gpt2", "gemma2"])
def test_replayed_steps_give_each_row_its_own_tokens(graphs, name):
    model = build(name)
    stops = [0, *(row[2] for row in plainly(model, PROMPTS[:3], 3))]
    model.module.generation_config.eos_token_id = stops
    assert generate_greedy(model, PROMPTS, 14) == plainly(model, PROMPTS, 14, stops)
    assert not graphs_refused(model.module)
    assert len(graphs) > 1 and graphs[0].replays > 1  # Dropping rows took a new graph.


@pytest.mark.slow
def test_samples_are_the_same_at_any_pace_and_in_slices(request, monkeypatch):
    model, readings = build("llama"), []
    model.module.generation_config.eos_token_id = list(range(30))
    expected = generate_sampled(model, PROMPTS, 12, range(6), top_p=0.9)
    request.getfixturevalue("graphs")
    record = GenerationState.record
    monkeypatch.setattr(GenerationState, "record", lambda *a: readings.append(record(*a)))
    monkeypatch.setattr(decoding, "_SAMPLED_LOGITS", 2 * model.vocabulary)
    assert generate_sampled(model, PROMPTS, 12, range(6), top_p=0.9) == expected
    assert len(set(map(len, expected))) > 2 and len(readings) == 12 // 4


def frozen_count(model, _):
    def shift(_module, _args, kwargs, output):
        earlier = kwargs["cache"].get_seq_length() if kwargs.get("cache") is not None else 0
        return output * (1 + 1e-5 * earlier)

    model.blocks[0].register_forward_hook(shift, with_kwargs=True)


def reads_a_value(model, _):
    model.blocks[0].register_forward_hook(lambda _, __, out: out if out.isfinite().all() else None)


def cannot_capture(*_):
    torch.cuda.graph.side_effect = RuntimeError("operation not permitted")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [(frozen_count, "another result"), (reads_a_value, "host"), (cannot_capture, "not permitted")],
)
def test_a_step_that_a_graph_cannot_hold_runs_plainly(graphs, caplog, spoil, reason):
    model = build("llama")
    spoil(model, graphs)
    for _ in range(2):
        assert generate_greedy(model, PROMPTS[:2], 6) == plainly(model, PROMPTS[:2], 6)
    assert graphs_refused(model.module) and caplog.text.count(reason) == 1
    assert sum(graph.replays for graph in graphs) <= 1


@pytest.mark.slow
def test_no_graph_outlives_the_weights_it_was_made_on(graphs):
    model, replies = build("llama"), []
    model.bf16 = True
    for _ in range(2):
        with scoring_weights(model):
            assert supports_kv_prefix(model)
            replies.append(generate_greedy(model, PROMPTS[:2], 5))
            assert replies[-1] == plainly(model, PROMPTS[:2], 5)
        model.blocks[0].mlp.down_proj.weight.data *= -3
    assert replies[0] != replies[1] and len(graphs) == 2 and not graphs_refused(model.module)
    alive = list(map(weakref.ref, graphs))
    graphs.clear()
    torch.cuda.graph.reset_mock()
    gc.collect()
    assert not any(graph() for graph in alive)


def test_a_model_that_a_static_cache_misleads_decodes_in_transformers_loop(monkeypatch):
    model = build("llama")
    monkeypatch.setattr(
        static_batch._StaticLayer, "update", lambda it, *_, **__: (it.keys, it.values)
    )
    assert not supports_static_batch(model, 20)
    assert generate_greedy(model, PROMPTS[:2], 4) == plainly(model, PROMPTS[:2], 4)


@pytest.mark.slow
def test_rounding_to_bfloat16_does_not_cost_a_real_model_its_caches():
    source = locate_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    model = language_model(load_pretrained(AutoModelForCausalLM, source), bf16=True)
    with scoring_weights(model), model.autocast():
        assert supports_static_batch(model, 100) and supports_kv_prefix(model)


@torch.no_grad()
def test_under_bf16_the_cache_takes_the_bytes_that_batches_are_sized_by():
    model = build("llama")
    model.bf16 = True
    with model.autocast():
        batch = StaticBatch(model, PROMPTS, 9, whole_width=True)
    held = sum(layer.keys.nbytes + layer.values.nbytes for layer in batch._layers)
    # Keys and values, of two layers with one head of 16 features, in two bytes each.
    assert held == len(PROMPTS) * 16 * (2 * 2 * 16 * 2)


def test_running_out_of_memory_halves_the_batches():
    model, prompts, sizes = build("llama"), [(5,) * 28] * 600, []
    for model.halvings in range(3):
        sizes.append(max(map(len, generation_batches(model, prompts, [4] * 600))))
    assert sizes == [256, 128, 64]


def test_long_prompts_share_the_reading_of_their_common_beginning():
    model, read = build("llama"), []
    start = tuple(range(1, 101))
    prompts = [(*start, 7, 8), tuple(range(150, 220)), (5, 6), (*start, 9), (*start[:9], *start)]
    expected = plainly(model, prompts, 3)
    model.halvings = 6  # A first pass of 64 tokens, and chunks of 32.
    assert generate_greedy(model, prompts, 3) == expected
    embeddings = model.module.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, ids, __: read.append(ids[0].numel()))
    generate_greedy(model, prompts, 1)
    assert (sum(read), max(read)) == (sum(map(len, prompts)) - len(start), 64)


def test_longrope_never_reads_a_prompt_in_chunks():
    model = language_model(module_of("llama", rope_parameters=LONGROPE))
    model.halvings, prompts = 8, [tuple(range(1, 41))]
    assert generate_greedy(model, prompts, 6) == plainly(model, prompts, 6)
