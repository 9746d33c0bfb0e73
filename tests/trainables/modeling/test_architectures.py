"""Every shortcut gives what the model's own forward pass gives, whatever the architecture."""

import numpy as np
import pytest
import torch

from tests.support.architectures import ARCHITECTURES, build
from tests.support.training import EPISODE, FORGET, RETAIN, method_on, weights_of
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.scoring.predictor import ModelPredictor


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_scores_equal_a_plain_pass_over_each_row(name):
    model, rows = build(name), FORGET + RETAIN
    scores = ModelPredictor(model).score(rows, [i % 2 == 0 for i in range(len(rows))])
    for i, (row, actual) in enumerate(zip(rows, scores, strict=True)):
        tokens = model.chat.encode(row)
        with torch.no_grad():
            logits = model.module(torch.tensor([tokens.ids])).logits[0]
        logprobs = logits[tokens.prompt_length - 1 : -1].double().log_softmax(-1).numpy()
        labels = np.array(tokens.labels)
        assert actual.logprobs == pytest.approx(logprobs[np.arange(len(labels)), labels], abs=1e-4)
        assert (actual.correct == (logprobs.argmax(-1) == labels)).all()
        if i % 2:
            assert actual.mean is None
            continue
        mean = (np.exp(logprobs) * logprobs).sum(-1)
        assert actual.mean == pytest.approx(mean, abs=1e-4)
        variance = (np.exp(logprobs) * logprobs**2).sum(-1) - mean**2
        assert actual.variance == pytest.approx(variance, abs=1e-4)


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
    assert all(weight.requires_grad for weight in model.blocks[0].parameters())
    assert not any(weight.requires_grad for weight in model.blocks[1].parameters())


def test_a_shared_prompt_is_computed_once():
    model, positions = build("llama"), []
    embeddings = model.module.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, ids, __: positions.append(ids[0].numel()))
    rows = [type(FORGET[0])("Which letter?", answer) for answer in ("ab", "cd", "ef")]
    ModelPredictor(model).score(rows)
    assert sum(positions) == len("Question: Which letter?\nAnswer: ") + len("abcdef")
