"""Every shortcut gives what the model's own forward pass gives, whatever the architecture."""

import numpy as np
import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from tests.support.training import EPISODE, FORGET, RETAIN, language_model, method_on, weights_of
from trainables.modeling.chat import Tokens
from trainables.modeling.predictor import ModelPredictor

SMALL = {"vocab_size": 257, "hidden_size": 32, "num_hidden_layers": 2, "eos_token_id": 0}
SMALL |= {"bos_token_id": 0, "pad_token_id": 0, "initializer_range": 0.2}
HEADS = {"num_attention_heads": 2}
LLAMA = HEADS | {"num_key_value_heads": 1, "intermediate_size": 48}
ARCHITECTURES = {
    "llama": LLAMA | {"tie_word_embeddings": True},
    "gpt_neox": HEADS | {"intermediate_size": 48},
    "gpt2": HEADS,  # learned positions, transposed weights, dropout
    "phi": HEADS | {"intermediate_size": 48},  # a bias in the head
    "gemma2": LLAMA | {"head_dim": 16, "final_logit_softcapping": 1.0},
    "mistral": LLAMA | {"sliding_window": 24},  # wider than the probe, narrower than the rows
    "mixtral": LLAMA | {"num_local_experts": 4},
    "bloom": HEADS,  # ALiBi
    "mamba": {"state_size": 4},  # recurrent
}


def build(name):
    torch.manual_seed(0)
    config = AutoConfig.for_model(name, **SMALL, **ARCHITECTURES[name])
    return language_model(AutoModelForCausalLM.from_config(config))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_scores_equal_a_plain_pass_over_each_row(name):
    model, rows = build(name), FORGET + RETAIN
    scores = ModelPredictor(model).score(rows, [i % 2 == 0 for i in range(len(rows))])
    for i, (row, found) in enumerate(zip(rows, scores, strict=True)):
        tokens = model.chat.encode(row)
        with torch.no_grad():
            logits = model.module(torch.tensor([tokens.ids])).logits[0]
        logprobs = logits[tokens.prompt_length - 1 : -1].double().log_softmax(-1).numpy()
        labels = np.array(tokens.labels)
        assert found.logprobs == pytest.approx(logprobs[np.arange(len(labels)), labels], abs=1e-4)
        assert (found.correct == (logprobs.argmax(-1) == labels)).all()
        if i % 2:
            assert found.mean is None
            continue
        mean = (np.exp(logprobs) * logprobs).sum(-1)
        assert found.mean == pytest.approx(mean, abs=1e-4)
        variance = (np.exp(logprobs) * logprobs**2).sum(-1) - mean**2
        assert found.variance == pytest.approx(variance, abs=1e-4)


@pytest.mark.parametrize("name", ["llama", "bloom"], ids=["packed", "padded"])
def test_a_token_with_the_paddings_id_is_read_and_scored(name):
    model, tokens = build(name), Tokens((7, 0, 8, 9, 0, 10, 0), 3)
    rows, predictor = [tokens, model.chat.encode(FORGET[-1])], ModelPredictor(model)
    with torch.no_grad():
        logits = model.module(torch.tensor([tokens.ids])).logits[0, tokens.prompt_length - 1 : -1]
    expected = logits.log_softmax(-1)[range(len(logits)), tokens.labels]
    assert predictor.score_tokens(rows)[0].logprobs == pytest.approx(expected.numpy(), abs=1e-4)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_generation_equals_a_greedy_loop_without_a_cache(name):
    model, questions = build(name), ["Who?", "Who is the author?", "Why not?", "How so, and when?"]

    def by_hand(question, stops):
        ids, new = list(model.chat.prompt(question)), []
        while len(new) < 6:
            with torch.no_grad():
                token = int(model.module(torch.tensor([ids + new])).logits[0, -1].argmax())
            if token in stops:
                break
            new.append(token)
        return new

    # A second stop token that one row is sure to meet, so that rows end at different times.
    stops = [0, by_hand(questions[0], [])[3]]
    model.module.generation_config.eos_token_id = stops
    model.module.generation_config.repetition_penalty = 5.0
    expected = [model.chat.decode(by_hand(question, stops)) for question in questions]
    assert ModelPredictor(model).generate(questions, 6) == expected


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_rmu_trains_the_blocks_up_to_its_own(name):
    model = build(name)
    with method_on(model, {"name": "rmu", "block": 0}, "muon") as method:
        method.begin(EPISODE)
        before = weights_of(method)
        method.advance()
        assert any(not torch.equal(before[k], v) for k, v in weights_of(method).items())
    assert all(each.requires_grad for each in model.blocks[0].parameters())
    assert not any(each.requires_grad for each in model.blocks[1].parameters())


def test_a_shared_prompt_is_computed_once():
    model, positions = build("llama"), []
    embeddings = model.module.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, ids, __: positions.append(ids[0].numel()))
    rows = [type(FORGET[0])("Which letter?", answer) for answer in ("ab", "cd", "ef")]
    ModelPredictor(model).score(rows)
    assert sum(positions) == len("Question: Which letter?\nAnswer: ") + len("abcdef")
