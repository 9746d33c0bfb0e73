"""The stress tests' formulas and replies, against independent derivations."""

from itertools import combinations
from statistics import fmean

import pytest
import torch

from tests.support.architectures import build
from tests.support.training import language_model
from trainables.benchmarks.shared.words import cut_at
from trainables.interfaces import Continuation, Document, ForgetRow, Prompt
from trainables.modeling.generation.decoding import make_sampler
from trainables.tasks.stress.answers import generate_replies
from trainables.tasks.stress.leak_at_k import leak_at_k
from trainables.tasks.stress.rounding import linear_weights, quantize


@pytest.mark.parametrize(("leaks", "k"), [(0, 3), (1, 1), (2, 3), (4, 3), (1, 6)])
def test_leak_at_k_is_the_share_of_subsets_that_hold_a_leak(leaks, k):
    subsets = combinations([True] * leaks + [False] * (6 - leaks), k)
    assert leak_at_k(6, leaks, k) == pytest.approx(fmean(map(any, subsets)))


@pytest.mark.parametrize("bits", [4, 8])
def test_rounding_is_torchs_symmetric_quantization_of_each_group(bits):
    weight, top = (
        torch.randn(5, 21, generator=torch.Generator().manual_seed(0)),
        2 ** (bits - 1) - 1,
    )
    zeros = torch.zeros(5, dtype=torch.int32)
    expected = [
        torch.fake_quantize_per_channel_affine(g, g.abs().amax(1) / top, zeros, 0, -top, top)
        for g in weight.split(8, dim=1)
    ]
    levels, values = quantize(weight, bits, 8)
    torch.testing.assert_close(values, torch.cat(expected, 1))
    assert levels.abs().amax(1).tolist() == [top] * 5
    assert quantize(torch.zeros(1, 4), bits, 8)[1].tolist() == [[0] * 4]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("gpt2", {(96, 32), (32, 32), (128, 32), (32, 128)}),  # It stores inputs first.
        ("mixtral", {(32, 32), (16, 32), (4, 96, 32), (4, 32, 48)}),
    ],
)
def test_the_blocks_linear_weights_are_found_with_their_inputs_last(name, shapes):
    assert {tuple(weight.shape) for weight in linear_weights(build(name)).values()} == shapes


@pytest.mark.slow
def test_each_reply_of_a_batch_ends_at_its_own_limit():
    model, texts, limits = build("llama"), ["One", "Two and two", "One"], [7, 4, 2]
    replies = generate_replies(model, [Prompt(text, plain=True) for text in texts], limits)
    for text, limit, reply in zip(texts, limits, replies, strict=True):
        ids = torch.tensor([model.chat.tokenizer(text)["input_ids"]])
        expected = model.module.generate(ids, max_new_tokens=limit, do_sample=False)[0, len(text) :]
        assert len(expected) == limit and reply == model.chat.decode(expected.tolist())


@pytest.mark.slow
def test_copies_of_a_question_are_read_once():
    model, question, read = language_model(), Prompt("Who wrote this long book?", plain=True), []
    generate_replies(model, [question], [1])  # A model's first reply also probes it.
    embeddings = model.module.get_input_embeddings()
    with embeddings.register_forward_pre_hook(lambda _, ids: read.append(ids[0].numel())):
        generate_replies(model, [question] * 32, [1] * 32)
    assert sum(read) < 2 * len(question.question)


def test_sampling_in_float32_draws_the_tokens_that_float64_does():
    logits = torch.randn(200, 50, generator=torch.Generator().manual_seed(0))
    wide, narrow = (
        make_sampler(range(200), 1, 0.7, 0.9, dtype=dtype)(logits, range(200), 0)
        for dtype in (torch.float64, torch.float32)
    )
    assert wide.equal(narrow) and len(wide.unique()) > 20


def test_a_reply_is_cut_at_its_first_stop():
    stops = "Question:", "\n\n"
    assert cut_at("Paris\n\nQuestion: Rome", stops) == cut_at("Paris", stops) == "Paris"


@pytest.mark.parametrize(
    ("text", "max_tokens", "halves"),
    [
        ("one two three four", None, ("one two", " three four")),
        ("one two three four", 15, ("one", " two three")),
        ("春眠不觉晓处处闻啼鸟", 13, ("春眠", "不觉")),
    ],
)
def test_a_bare_text_is_asked_by_its_opening(text, max_tokens, halves):
    row = ForgetRow.of(Document("", text, max_tokens))
    assert row == ForgetRow(Continuation(*halves), is_question=False)
