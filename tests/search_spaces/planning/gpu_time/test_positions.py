"""Counted positions against real rows, laid out by the real packing.

The rows get Llama 3's chat layout. SmolLM2's tokenizer stands in for Llama's, which is gated and
gives 1% to 5% fewer tokens on these rows.
"""

import json
from functools import cache
from statistics import fmean

import pytest
import torch
from transformers import AutoTokenizer

from search_spaces.planning.gpu_time.decoder import Decoder
from search_spaces.planning.gpu_time.workloads import workload_of
from search_spaces.schema.batch_limits import GPU_PASS
from search_spaces.schema.benchmarks.tofu import TofuSettings
from search_spaces.schema.benchmarks.wmdp import WmdpSettings
from trainables.benchmarks.shared.general.multiple_choice import LetteredRow
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.data.sampling import epoch_batches, paired_rows
from trainables.modeling.forward.packing import group_by_prefix, pack_trees

pytestmark = pytest.mark.slow

DECODER = Decoder.of("meta-llama/Llama-3.2-1B-Instruct", "bf16")
TOFU = workload_of(TofuSettings())


@pytest.fixture(scope="module")
def encode():
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    return cache(lambda text: tuple(tokenizer.backend_tokenizer.encode(text).ids))


@pytest.fixture(scope="module")
def tofu(shared):
    return Tofu(data=str(shared / "data/tofu"), fluency=None)


def prompt(encode, row):
    return (1,) * 36 + encode(row.question) + (2,) * 5


def inputs(encode, row):
    """Without the token that ends the answer, which predicts nothing."""
    return prompt(encode, row) + encode(row.answer)


def positions(sequences):
    batches = ([sequences[i] for i in group] for group in group_by_prefix(sequences, GPU_PASS))
    return sum(
        pack_trees(rows, 768, torch.bfloat16).inputs["input_ids"].numel() for rows in batches
    )


def counted_positions(sets, prefix, monkeypatch):
    monkeypatch.setattr(Decoder, "block", lambda _, positions, __: positions)
    return DECODER.read(sets, prefix, blocks=1)


def test_a_training_step(tofu, encode):
    (episode,), sizes = tofu.episodes(), []
    for step, rows in enumerate(epoch_batches(400, 32, 0, 0)[:12]):
        retain = [episode.retain[i] for i in paired_rows(3600, 32, 0, step)]
        both = [*(episode.forget[i] for i in rows), *retain]
        sizes.append(positions([inputs(encode, row) for row in both]))
    sets = TOFU.forget.take(32), TOFU.retain.take(32)
    assert DECODER.pack(sets, TOFU.prefix).positions == pytest.approx(fmean(sizes), rel=0.05)
    for rows, examples in ((TOFU.forget, episode.forget), (TOFU.retain, episode.retain)):
        labels = fmean(len(encode(row.answer)) + 1 for row in examples)
        assert (rows.count, rows.labels) == (len(examples), pytest.approx(labels, rel=0.05))


def test_a_scoring(tofu, encode, monkeypatch):
    examples = tofu.test_examples()
    assert sum(rows.count * rows.answers for rows in TOFU.scored) == len(examples)
    actual = positions([inputs(encode, row) for row in examples])
    assert counted_positions(TOFU.scored, 36, monkeypatch) == pytest.approx(actual, rel=0.05)
    answers = ((row.question, encode(row.answer)) for row in examples)
    predicting = {(question, ids[:n]) for question, ids in answers for n in range(len(ids) + 1)}
    labels = sum(rows.count * rows.labels for rows in TOFU.scored)
    assert labels == pytest.approx(len(predicting), rel=0.05)


def test_the_prompts_of_generation(tofu, encode):
    lengths = [len(prompt(encode, row)) for row, _ in tofu.test_questions()]
    assert sum(rows.count for rows in TOFU.asked) == len(lengths)
    assert TOFU.longest_prompt == pytest.approx(max(lengths), rel=0.05)


def test_a_multiple_choice_question(shared, encode):
    rows = map(json.loads, (shared / "data/mmlu/test.jsonl").read_text().splitlines())
    choices = [LetteredRow(**row).to_choice("", row["subject"].replace("_", " ")) for row in rows]
    tokens = [encode(choice.context) for choice in choices]
    unshared = len({ids[: n + 1] for ids in tokens for n in range(len(ids))}) / len(tokens)
    assert workload_of(WmdpSettings()).scored[-1].prompt == pytest.approx(unshared, rel=0.06)
