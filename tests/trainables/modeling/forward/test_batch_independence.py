"""In any batch, a row gets what plain transformers gives it alone."""

import numpy as np
import pytest
import torch

from tests.support.architectures import CASES, module_of
from tests.support.training import language_model
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.limits import BeyondWindow
from trainables.modeling.generation.decoding import generate_greedy, generate_sampled
from trainables.modeling.scoring.labels import logprobs
from trainables.modeling.scoring.predictor import ModelPredictor

DRAWN = np.random.default_rng(0).integers(2, 257, 200).tolist()
# Short, crossing 24 tokens at two different steps, and long.
ROWS = [(5, 6, *DRAWN[i * 50 :][:n]) for i, n in enumerate((3, 18, 21, 44))]


def alone(module, ids):
    return module(torch.tensor([ids]), use_cache=False).logits[0].log_softmax(-1)


def labelled_alone(module):
    return torch.cat([alone(module, ids[:-1])[range(len(ids) - 1), ids[1:]] for ids in ROWS])


@pytest.mark.parametrize("model_type", CASES)
def test_scores_and_gradients(model_type):
    module = module_of(model_type, **CASES[model_type])
    model, rows = language_model(module), [Tokens(ids, 1) for ids in ROWS]
    expected, weight = labelled_alone(module), module.get_input_embeddings().weight
    scores = np.concatenate([score.logprobs for score in ModelPredictor(model).score_tokens(rows)])
    assert scores == pytest.approx(expected.detach().numpy(), abs=1e-4)
    (actual,), (wanted,) = (
        torch.autograd.grad(values.mean(), weight) for values in (logprobs(model, rows), expected)
    )
    torch.testing.assert_close(actual, wanted, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("model_type", CASES)
@torch.no_grad()
def test_answers(model_type):
    module, expected = module_of(model_type, **CASES[model_type]), []
    for ids in ROWS:
        expected.append([])
        while len(new := expected[-1]) < 8:
            if not (token := int(alone(module, (*ids, *new))[-1].argmax())):
                break
            new.append(token)
    assert generate_greedy(language_model(module), ROWS, 8) == expected


def test_hidden_states_of_rows_that_ran_apart_keep_their_order():
    module = module_of("llama", **CASES["llama"])
    rows = [ROWS[0], ROWS[3], ROWS[1]]
    actual = language_model(module).run(rows, [0], to_head=False)
    for ids, places in zip(rows, actual.token_indices, strict=True):
        expected = module(torch.tensor([ids]), output_hidden_states=True).hidden_states[1][0]
        torch.testing.assert_close(actual.blocks[0][places], expected, atol=1e-4, rtol=1e-4)


def test_experts_of_limited_capacity_get_a_row_at_a_time():
    def drop_the_overflow(_module, _inputs, output):
        taken = torch.arange(output.shape[0] * output.shape[1]).view(*output.shape[:2], 1)
        return output * (taken < 30)

    module = module_of("llama")
    module.model.layers[0].mlp.register_forward_hook(drop_the_overflow)
    actual = logprobs(language_model(module), [Tokens(ids, 1) for ids in ROWS])
    torch.testing.assert_close(actual, labelled_alone(module), atol=1e-4, rtol=1e-4)


def test_nothing_reaches_the_length_at_which_dynamic_scaling_would_remember_it():
    rope = {"rope_type": "dynamic", "factor": 4.0}
    model = language_model(module_of("llama", rope_parameters=rope, max_position_embeddings=30))
    with pytest.raises(BeyondWindow, match="at most 30"):
        model.run(ROWS)
    with pytest.raises(BeyondWindow, match="max_new_tokens"):
        generate_greedy(model, ROWS[:3], 8)
    generate_sampled(model, ROWS[:3], 50, range(3))
    assert model.module.model.rotary_emb.max_seq_len_cached == 30


def test_each_sample_has_the_room_that_its_own_prompt_leaves():
    model = language_model(module_of("gpt2", n_positions=30))
    together = generate_sampled(model, ROWS[:3], 12, range(3))
    assert [len(row) for row in together[1:]] == [10, 7] and len(together[0]) > 10
    assert together == [
        generate_sampled(model, [ids], 12, [i])[0] for i, ids in enumerate(ROWS[:3])
    ]
