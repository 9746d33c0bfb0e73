"""One consolidation: its expert, its loss and its rewards."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch

from search_spaces.schema.methods.sleep.sleep import ENCODER
from tests.support.sleep import LESSON, SLEEP, STEPWISE, logprobs
from tests.support.training import FORGET, RETAIN, language_model, method_on, weights_of
from trainables.interfaces import Continuation
from trainables.methods.sleep import consolidation
from trainables.methods.sleep.consolidation import Consolidation, WeightedSamples
from trainables.methods.sleep.divergence import divergences
from trainables.methods.sleep.memory import Growth
from trainables.methods.sleep.rewards import edit_reward, semantic_rewards
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.sentence_encoder import locate_encoder


@contextmanager
def with_pending_steps(experts=0, **settings):
    """Every level has steps pending, and the second level that many experts."""
    with method_on(language_model(), SLEEP | settings, lr=3e-3, **STEPWISE) as method:
        method.begin(LESSON)
        method.advance()
        torch.manual_seed(0)
        for seed in range(experts):
            transfer = method.memory.plan(0, experts, seed)
            scramble(method.memory.trainee)
            method.memory.activate(transfer)
        yield method, Consolidation(method.context, method.memory, method.settings)


def scramble(trainee):
    for weight in trainee.parameters():
        if weight.ndim == 2 or weight.requires_grad:
            weight.data += 0.003 * torch.randn_like(weight)


def prompts_of(method):
    return [method.context.model.chat.prompt(row.question) for row in FORGET]


def logits(method, rows):
    """Of the labelled tokens, from the model's own forward pass over each row."""
    module = method.context.model.module
    return [module(torch.tensor([row.ids])).logits[0, row.prompt_length - 1 : -1] for row in rows]


def test_a_new_expert_leaves_the_outputs_as_they_were():
    with with_pending_steps(experts=1) as (method, _):
        before = logprobs(method.predictor())
        method.memory.activate(method.memory.plan(0, slots=2, seed=5))
        assert method.memory.expert_count(1) == 2
        torch.testing.assert_close(logprobs(method.predictor()), before, rtol=0, atol=1e-6)


PLANS = {
    "new": (0, 4, Growth.NEW_OR_OLDEST),
    "oldest": (0, 3, Growth.NEW_OR_OLDEST),
    "newest": (0, 4, Growth.NEWEST),
    "emptied": (0, 4, Growth.BRANCH_OR_NEWEST),
    "branch": (0, 0, Growth.NEW_OR_OLDEST),
    "reset": (1, 2, Growth.NEW_OR_OLDEST),
}


@pytest.mark.parametrize("active", [None, 2])
@pytest.mark.parametrize("plan", PLANS)
def test_the_student_is_the_model_after_the_update_and_the_teacher_the_one_before(plan, active):
    level, slots, growth = PLANS[plan]
    with with_pending_steps(experts=3, active_experts=active) as (method, _):
        memory = method.memory
        for layer in memory.levels[0]:
            layer.up += 0.003 * torch.randn_like(layer.up)
        for layer in memory.levels[1]:
            layer.expert_gate.normal_(std=0.1)
        before = logprobs(method.predictor())
        transfer = memory.plan(level, slots, 5, growth)
        with memory.training_expert(transfer):
            scramble(memory.trainee)
        with memory.as_student(transfer):
            student = logprobs(method.predictor())
        assert torch.equal(logprobs(method.predictor()), before)
        memory.activate(transfer)
        memory.update(level)
        torch.testing.assert_close(logprobs(method.predictor()), student, rtol=0, atol=1e-5)
        assert (student - before).abs().max() > 1e-2


@pytest.mark.parametrize(("experts", "slot"), [(1, 1), (2, 0)], ids=["new", "oldest"])
def test_it_changes_only_one_expert_and_brings_the_student_nearer_the_teacher(experts, slot):
    with with_pending_steps(experts, steps=6, rank=8, lr_scale=0.5, imitation=False) as (
        method,
        consolidator,
    ):
        model, memory = method.context.model, method.memory
        frozen = [p.clone() for n, p in model.module.named_parameters() if "memory" not in n]
        rows, before = list(map(model.chat.encode, FORGET)), weights_of(method)
        teacher = torch.cat(logits(method, rows))
        with memory.as_student(memory.plan(0, slots=2, seed=0)):
            untaught = torch.cat(logits(method, rows))
        done = consolidator.run(0, prompts_of(method), [0])
        for name, after in weights_of(method).items():
            if name.startswith("memory.levels.1.") and "expert" in name:
                assert len(after) == 2 and torch.equal(after[1 - slot], before[name][1 - slot])
                assert after[slot].any() and not torch.equal(after[slot], before[name][0])
            else:
                assert torch.equal(after, before[name])
        assert all(map(torch.equal, frozen, model.module.parameters()))
        memory.update(0)
        teacher_logits = torch.cat(logits(method, rows))
    far, near = (divergences(teacher, values, 0.5).mean() for values in (untaught, teacher_logits))
    assert near < 0.8 * far
    assert done.divergence_after < 0.8 * done.divergence_before


def jensen_shannon(teacher, student, beta):
    t, s = teacher.detach().softmax(-1), student.softmax(-1)
    m = beta * t + (1 - beta) * s
    return (beta * t * (t / m).log() + (1 - beta) * s * (s / m).log()).sum(-1).mean()


@pytest.mark.parametrize("logits_at_once", [2**25, 3 * 257])
def test_the_loss_is_the_papers_formula(monkeypatch, logits_at_once):
    """The samples are scripted, so that each reward can be counted here."""
    monkeypatch.setattr(consolidation, "_SLICE", logits_at_once)
    settings = {"alpha": 0.7, "on_policy": 0.2, "beta": 0.4, "gamma": 0.25, "similarity": 1}
    with with_pending_steps(**settings, continuations=2, prefix=[0.5, 0.5], max_new_tokens=9) as (
        method,
        consolidator,
    ):
        teachers = [Tokens((7, 8, 11, 12, 13, 14, 0), 2), Tokens((9, 21, 22, 0), 1)]
        students = [Tokens((7, 8, 11, 31, 0), 2), Tokens((9, 0), 1)]
        attempts = [Tokens((7, 8, 11, 12, *end, 0), 4) for end in ((13, 14), (13, 15))]
        attempts += [Tokens((9, 21, *end, 0), 2) for end in ((), (22, 23))]
        rewards = [1, 0.75 * 0.5, 0, 0.75 * 0.5]
        scripted = iter([[list(row.labels[:-1]) for row in students + attempts]])

        def sampled(model, prompts, *_):
            assert prompts == [row.ids[: row.prompt_length] for row in students + attempts]
            return next(scripted)

        monkeypatch.setattr("trainables.training.sampling.generate_sampled", sampled)
        transfer = method.memory.plan(0, slots=2, seed=0)
        with method.memory.training_expert(transfer):
            scramble(method.memory.trainee)
            samples, earned = consolidator.weighted_samples(
                transfer, teachers, np.random.default_rng(0)
            )
            actual = consolidator.loss(transfer, samples)
            teacher_logits = [torch.cat(logits(method, rows)) for rows in (teachers, students)]
            with method.memory.as_student(transfer):
                learned = [torch.cat(logits(method, rows)) for rows in (teachers, students)]
                tried = logits(method, attempts)
            off, on = (
                jensen_shannon(*pair, 0.4) for pair in zip(teacher_logits, learned, strict=True)
            )
            imitation = sum(
                (rewards[i] - rewards[i ^ 1])
                / 2
                * row_logits.log_softmax(-1)[at, row.labels].mean()
                for i, (row, row_logits) in enumerate(zip(attempts, tried, strict=True))
                for at in [range(len(row.labels))]
            )
            expected = 0.7 * (0.8 * off + 0.2 * on) - 0.3 * imitation / 4
            weights = list(method.memory.trainee.parameters())
            gradients = [torch.autograd.grad(loss, weights) for loss in (actual, expected)]
    assert earned == pytest.approx(rewards)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-6)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("level", [0, 1])
def test_the_anchor_adds_the_divergence_from_the_updated_model_with_its_experts(level):
    settings = {"anchor": 3, "alpha": 0.7, "beta": 0.4, "semantic_reward": False}
    with with_pending_steps(experts=2, lr_scales=1, **settings) as (method, consolidator):
        memory, chat = method.memory, method.context.model.chat
        rows, extra = list(map(chat.encode, FORGET[:2])), chat.encode(FORGET[2])
        plain = [WeightedSamples([(extra, 0.1)], [(extra, 1e-4)])] * 3
        anchored = consolidator.with_anchor(plain, FORGET[:2], np.random.default_rng(0))
        transfer = memory.plan(level, slots=4, seed=0)
        scramble(memory.trainee)
        actual = consolidator.loss(transfer, anchored) - consolidator.loss(transfer, plain)
        with memory.as_student(transfer):
            student = torch.cat(logits(method, rows))
        for layer in memory.levels[level]:
            layer.update(reset=False)
        expected = 3 * 0.7 * jensen_shannon(torch.cat(logits(method, rows)), student, 0.4)
    assert expected > 1e-4
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-6)


def test_a_row_with_nothing_to_learn_is_no_anchor():
    with with_pending_steps() as (_, consolidator):
        plain, empty = [WeightedSamples([])], [Continuation("", "")]
        assert consolidator.with_anchor(plain, empty, np.random.default_rng(0)) == plain


@pytest.mark.slow
def test_with_the_anchor_more_of_the_update_outlasts_its_consolidation():
    def kept(anchor):
        settings = {"anchor": anchor, "steps": 8, "rank": 8, "prompts": 5, "imitation": False}
        with with_pending_steps(**settings, on_policy=0, lr_scale=0.5) as (method, consolidator):
            before = logprobs(method.predictor()).sum()
            with method.memory.as_updated(0):
                updated = logprobs(method.predictor()).sum()
            prompts = [method.context.model.chat.prompt(row.question) for row in RETAIN]
            consolidator.run(0, prompts, [0], learned=FORGET)
            method.memory.update(0)
            return (logprobs(method.predictor()).sum() - before) / (updated - before)

    assert kept(1) > kept(0) + 0.2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:You are importing from 'trl.experimental'")
@pytest.mark.parametrize("beta", [0, 0.1, 0.5, 1])
def test_the_divergence_and_its_gradient_equal_trls_gkd_loss(beta):
    from trl.experimental.gkd import GKDTrainer

    torch.manual_seed(0)
    teacher, student = 4 * torch.randn(2, 3, 5, 50, dtype=torch.float64)
    student.requires_grad_()
    labels = torch.where(torch.arange(5) < torch.tensor([[5], [2], [3]]), 1, -100)
    losses = (
        divergences(teacher[labels > 0], student[labels > 0], beta).mean(),
        GKDTrainer.generalized_jsd_loss(student, teacher, labels, beta),
    )
    torch.testing.assert_close(*((loss, torch.autograd.grad(loss, student)) for loss in losses))


def test_a_token_that_both_rule_out_adds_nothing():
    student = torch.tensor([[0.0, 1.0, -1e4]], requires_grad=True)
    actual = divergences(torch.tensor([[1.0, 0.0, -1e4]]), student, 0.5)
    torch.testing.assert_close(actual[0], jensen_shannon(*torch.eye(2), 0.5))
    assert torch.autograd.grad(actual, student)[0].isfinite().all()


@pytest.mark.parametrize(
    ("attempt", "target", "reward"),
    [("", "", 1), ("kitten", "sitting", 4 / 7), ("ab", "ac", 0.5), ("abc", "axy", 0), ("", "a", 0)],
)
def test_the_edit_reward(attempt, target, reward):
    assert edit_reward(tuple(attempt.encode()), tuple(target.encode()), 0.5) == pytest.approx(
        reward
    )


@pytest.mark.slow
def test_the_semantic_reward_knows_a_paraphrase():
    pairs = [
        ("A man is playing a guitar.", "A man plays the guitar."),
        ("A man is playing a guitar.", "The stock market fell."),
        (" ", ""),
        ("", "Something."),
    ]
    assert semantic_rewards(locate_encoder(ENCODER), pairs, 0.8).tolist() == [1, 0, 1, 0]
