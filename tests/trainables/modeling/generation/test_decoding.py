import numpy as np
import pytest
import torch
from scipy import stats
from transformers import TemperatureLogitsWarper, TopPLogitsWarper

from tests.support.architectures import build
from trainables.modeling.generation.decoding import generate_greedy, generate_sampled

PROMPTS = [(5, 6, 7), (5, 6, 8, 9, 10), (11,), (5, 6, 7)]


@pytest.mark.parametrize("name", ["llama", "bloom"])
def test_a_sample_depends_on_its_own_prompt_and_seed_alone(name):
    model, seeds = build(name), [(4, row) for row in range(4)]
    model.module.generation_config.eos_token_id = list(range(40))
    together = generate_sampled(model, PROMPTS, 6, seeds)
    pairs = zip(PROMPTS, seeds, strict=True)
    assert together == [generate_sampled(model, [prompt], 6, [seed])[0] for prompt, seed in pairs]
    assert together[0] != together[3]
    assert len(set(map(len, together))) > 1
    assert generate_sampled(model, PROMPTS, 6, seeds, temperature=0) == generate_greedy(
        model, PROMPTS, 6
    )


def test_samples_follow_the_distribution_that_transformers_would_draw_from():
    model, draws = build("llama"), 600
    with torch.no_grad():
        logits = model.module(torch.tensor(PROMPTS[:1])).logits[:, -1]
    warped = TopPLogitsWarper(0.5)(None, TemperatureLogitsWarper(0.6)(None, logits))
    expected = warped[0].double().softmax(-1).numpy() * draws
    rows = generate_sampled(model, PROMPTS[:1] * draws, 1, range(draws), temperature=0.6, top_p=0.5)
    counts = np.bincount([row[0] if row else 0 for row in rows], minlength=len(expected))
    assert ((counts > 0) == (expected > 0)).all()
    assert stats.chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 0.01
