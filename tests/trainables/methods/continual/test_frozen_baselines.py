"""In-context learning, InCA and Cartridges."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import mahalanobis

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.sweep import CellSettings
from tests.support.training import (
    EPISODE,
    FORGET,
    RETAIN,
    language_model,
    method_on,
    through_a_file,
    weights_of,
)
from trainables.interfaces import Continuation, Conversation, Episode, Example
from trainables.methods.continual.inca import Gaussians
from trainables.methods.factory import check_method
from trainables.modeling.scoring.context_predictor import ContextPredictor
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.runtime.preflight import Preflight

INCA = {"name": "inca", "encoder": "tiny-random", "tags": 1, "summary_tokens": 3, "shortlist": 2}
CARTRIDGES = {"name": "cartridges", "tokens": 30, "conversations": 7, "max_new_tokens": 3}
CARTRIDGES |= {"min_chunk_tokens": 20, "max_chunk_tokens": 40}
TEXTS = [Continuation("", f"Part {i} of a text. ") for i in range(100)]
QUERY = Example("Which?", "cat")


def classes(*labels):
    rows = (Example(f"Name it.\n{label * 4} {i}", label) for label in labels for i in range(3))
    return Episode(learn=tuple(rows))


def learn(method, episode):
    method.begin(episode)
    return method.advance()


def logprobs(predictor, row=QUERY):
    return predictor.score([row])[0].logprobs


@pytest.mark.parametrize(
    "settings", ["in_context", INCA, CARTRIDGES], ids=lambda value: str(value)[:20]
)
def test_it_resumes_exactly_and_leaves_the_model_as_it_was(settings):
    model, episodes = language_model(), [classes("cat", "dog"), classes("owl"), classes("bee")]
    before = {name: p.clone() for name, p in model.module.named_parameters()}
    asked = [Example("Name it.\nowlowl", label) for label in ("cat", "dog", "owl", "bee")]

    def finished(method):
        steps = [method.advance()] if method.unit == "epoch" else []
        steps.append(learn(method, episodes[2]))
        return steps, [list(answer.logprobs) for answer in method.predictor().score(asked)]

    with method_on(model, settings, epochs=2) as method:
        learn(method, episodes[0])
        learn(method, episodes[1])
        state = through_a_file(method.state())
        expected = finished(method)
    with method_on(model, settings, epochs=2) as method:
        method.begin(episodes[1], state)
        assert finished(method) == expected
    torch.testing.assert_close(dict(model.module.named_parameters()), before, rtol=0, atol=0)


def test_examples_in_context_are_earlier_turns():
    model, turns = language_model(), []
    with method_on(model, "in_context") as method:
        for row in RETAIN[:2]:
            assert not learn(method, Episode(learn=(row,))).exhibits
            turns += [("user", row.question), ("assistant", row.answer)]
        whole = logprobs(ModelPredictor(model), Conversation("Which?", "cat", tuple(turns)))
        assert logprobs(method.predictor()) == pytest.approx(whole, abs=1e-5)


def test_what_does_not_fit_is_the_oldest_and_is_reported():
    model = language_model()
    with method_on(model, "in_context") as method:
        advance = learn(method, Episode(learn=tuple(TEXTS)))
        kept = (1024 - 256 - len("Question: ")) // len(TEXTS[-1].answer)
        assert advance.exhibits["dropped_context"][0]["dropped_rows"] == 100 - kept
        newest = ContextPredictor(model, "".join(row.answer for row in TEXTS[-kept:]))
        assert logprobs(method.predictor()) == pytest.approx(logprobs(newest))


def test_incas_distances_equal_scipys_under_the_pooled_covariance():
    generator, gaussians = np.random.default_rng(0), Gaussians()
    points = {label: generator.normal(i, size=(4 + i, 3)) for i, label in enumerate("abc")}
    for part in (slice(2), slice(2, None)):
        for label, members in points.items():
            gaussians.add(label, torch.from_numpy(members[part]))
    centred = np.concatenate([members - members.mean(0) for members in points.values()])
    inverse = np.linalg.inv(np.cov(centred.T, bias=True) + 0.1 * np.eye(3))
    queries = generator.normal(size=(2, 3))
    expected = [
        [mahalanobis(q, members.mean(0), inverse) for members in points.values()] for q in queries
    ]
    assert gaussians.distances(torch.from_numpy(queries), 0.1).numpy() == pytest.approx(
        np.array(expected)
    )


def test_inca_shortlists_old_and_new_classes_alike():
    with method_on(language_model(), INCA | {"tags": 0, "shortlist": 1}) as method:
        learn(method, classes("cat", "dog"))
        learn(method, classes("owl"))
        questions = [f"Name it.\n{label * 4} 7" for label in ("dog", "owl", "cat")]
        assert method.predictor().generate(questions, 5) == ["dog", "owl", "cat"]
        scores = method.predictor().score([Example(questions[0], x) for x in ("dog", "cat")])
        assert [np.exp(answer.logprobs.sum()) for answer in scores] == [1, 0]


def test_a_cartridge_starts_as_the_corpus_opening_and_moves_towards_the_teacher():
    model, corpus = language_model(), Episode(learn=tuple(TEXTS[:3]))
    text = "".join(row.answer for row in corpus.learn)
    settings = CARTRIDGES | {"min_chunk_tokens": 99, "max_chunk_tokens": 99, "top_k": 257}
    with method_on(model, settings, lr=2e-2, epochs=5) as method:
        method.begin(corpus)
        start, teacher = logprobs(method.predictor()), logprobs(ContextPredictor(model, text))
        assert start == pytest.approx(logprobs(ContextPredictor(model, text[:30])), abs=1e-6)
        losses = [method.advance().logged["loss"] for _ in range(5)]
        assert losses[-1] < losses[0]
        assert abs(logprobs(method.predictor()) - teacher).sum() < abs(start - teacher).sum()


def test_a_cartridge_that_holds_the_whole_corpus_has_nothing_to_learn():
    """Teacher and student then agree, so any shift between their tokens would show."""
    settings = CARTRIDGES | {"min_chunk_tokens": 99, "max_chunk_tokens": 99, "top_k": 257}
    norms = []
    for tokens in (99, 10):
        with method_on(language_model(), settings | {"tokens": tokens}, lr=0.0) as method:
            norms.append(learn(method, Episode(learn=tuple(TEXTS[:3]))).logged["grad_norm"])
    assert norms[0] < 1e-3 * norms[1]


def test_a_cartridge_does_not_depend_on_the_micro_batch():
    results = []
    for size in (None, 1):
        with method_on(language_model(), CARTRIDGES, micro_batch_size=size) as method:
            results.append((learn(method, Episode(learn=FORGET)).logged, weights_of(method)))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "episode", "cause"),
    [
        ({"method": "in_context"}, EPISODE, "needs learn rows"),
        ({"method": "in_context"}, classes("a"), "has no learning rate"),
        ({"method": INCA}, Episode(learn=FORGET), "chooses among classes"),
        ({"method": CARTRIDGES, "train": {"lora": {}}}, classes("a"), "train.lora does not apply"),
    ],
)
def test_what_cannot_run_is_refused_beforehand(settings, episode, cause):
    cell = CellSettings(model={"original": "tiny-random"}, **settings)
    with pytest.raises(BadInput, match=cause):
        check_method(cell, [episode])


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ([], "reads at most 1024"),
        (["train.gradient_checkpointing=true"], "train.gradient_checkpointing does not apply"),
        (["train={engine: deepspeed, zero_stage: 3}"], "keep train.zero_stage below 3"),
        (["optimizer={name: sophia, curvature: sampled}"], "draws no labels"),
        (["optimizer={name: 'trainables.optim.sophia:Sophia', curvature: sampled}"], "no labels"),
    ],
)
def test_what_cartridges_cannot_run_with_is_refused_before_the_sweep(overrides, cause):
    (cell,) = load_sweep("sleep-smoke", ["cells.method=[cartridges]", *overrides]).cells
    with pytest.raises(BadInput, match=cause):
        Preflight(has_gpu=False).examine(cell)
