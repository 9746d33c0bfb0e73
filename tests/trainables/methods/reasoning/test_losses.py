"""One step of each method, against TRL or the model's own forward pass."""

import copy

import pytest
import torch

from tests.support.problems import SOLVED
from tests.support.training import language_model, method_on
from trainables.methods.reasoning import grpo, math_sleep, opsd
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer

# With a rate of 1, a step subtracts the gradient itself.
ONE_STEP = {"optimizer": "torch.optim:SGD", "lr": 1.0, "weight_decay": 0, "max_grad_norm": None}
ONE_STEP |= {"warmup_epochs": 0, "schedule": "constant", "batch_size": 5, "micro_batch_size": 2}
SAMPLING = {"epoch_steps": 1, "max_new_tokens": 6}
EXPERTS = SAMPLING | {"rank": 2}
SLEEP = EXPERTS | {"name": "math_sleep", "encoder": "tiny-random"}


def talkative():
    """Its replies depend on their prompts, and often end early."""
    module = tiny_model()
    for name, weight in module.named_parameters():
        weight.data *= 6 if weight.ndim == 2 and "embed" not in name else 1
    module.lm_head.bias = torch.nn.Parameter(torch.eye(257)[0] * 3)
    return module


@pytest.fixture
def drawn(monkeypatch):
    """The rows of every call that samples."""
    calls, real = [], grpo.sample_solutions

    def recorded(*arguments):
        calls.append(real(*arguments))
        return calls[-1]

    for module in (grpo, opsd, math_sleep):
        monkeypatch.setattr(module, "sample_solutions", recorded)
    return calls


def problem_of(model, row):
    prompt = row.ids[: row.prompt_length]
    return next(
        problem for problem in SOLVED.learn if model.chat.prompt(problem.question) == prompt
    )


def logits(module, rows):
    return torch.cat(
        [module(torch.tensor([r.ids])).logits[0, r.prompt_length - 1 : -1] for r in rows]
    )


def with_solutions(model, rows):
    prompts = [model.chat.prompt(problem_of(model, row).teacher_question) for row in rows]
    return [Tokens(p + row.labels, len(p)) for p, row in zip(prompts, rows, strict=True)]


def jensen_shannon(teacher, student):
    t, s = teacher.softmax(-1), student.softmax(-1)
    middle = (t + s) / 2
    return float((t * (t / middle).log() + s * (s / middle).log()).sum(-1).mean() / 2)


def assert_stepped_along(loss, before, after):
    loss.backward()
    expected = {n: p.grad for n, p in before.named_parameters() if p.requires_grad}
    actual = {n: before.get_parameter(n).data - after.get_parameter(n).data for n in expected}
    assert max(gradient.abs().max() for gradient in expected.values()) > 1e-3
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-5)


def test_sft_descends_the_mean_loss_of_the_solutions_tokens():
    model, before = language_model(), tiny_model()
    with method_on(model, "sft", **ONE_STEP) as method:
        method.begin(SOLVED)
        method.advance()
    rows = list(map(model.chat.encode, SOLVED.learn))
    assert model.chat.decode(rows[1].labels) == " One more, more."
    labels = torch.tensor([label for row in rows for label in row.labels])
    loss = torch.nn.functional.cross_entropy(logits(before, rows), labels)
    assert_stepped_along(loss, before, model.module)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_step_of_grpo_is_trls(drawn, tmp_path):
    from datasets import Dataset
    from trl import GRPOConfig, GRPOTrainer

    model = language_model(talkative())
    with method_on(model, {"name": "grpo", "generations": 3} | SAMPLING, **ONE_STEP) as method:
        method.begin(SOLVED)
        logged = method.advance().logged
    (rows,) = drawn
    rewards = [float(problem_of(model, r).accepts(model.chat.decode(r.labels))) for r in rows]
    assert len({len(row.labels) for row in rows}) > 1 and 0 < logged["mixed_groups"] < 1
    assert logged["reward"] == pytest.approx(sum(rewards) / 15)
    rollout = {
        "prompt_ids": [list(row.ids[: row.prompt_length]) for row in rows],
        "completion_ids": [list(row.labels) for row in rows],
        "logprobs": None,
    }
    config = GRPOConfig(
        str(tmp_path),
        **{"loss_type": "grpo", "beta": 0.0, "temperature": 1.2, "num_generations": 3},
        **{"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0, "max_steps": 1},
        **{"use_cpu": True, "bf16": False, "report_to": [], "save_strategy": "no"},
        per_device_train_batch_size=15,
    )
    trainer = GRPOTrainer(
        theirs := talkative(),
        lambda **_: rewards,
        config,
        Dataset.from_dict({"prompt": list("abcde")}),
        processing_class=tiny_tokenizer(),
        rollout_func=lambda *_: rollout,
    )
    trainer.train()
    assert (theirs.lm_head.weight - talkative().lm_head.weight).abs().max() > 1e-2
    torch.testing.assert_close(model.module.state_dict(), theirs.state_dict(), rtol=0, atol=2e-5)


def test_grpo_makes_rewarded_replies_likelier():
    settings = {"name": "grpo", "epoch_steps": 2, "max_new_tokens": 1}
    with method_on(language_model(), settings, lr=2e-2, epochs=4, warmup_epochs=0) as method:
        method.begin(SOLVED)
        rewards = [method.advance().logged["reward"] for _ in range(4)]
    assert rewards[0] < 0.7 and rewards[-1] > 0.85


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("beta", [0, 0.5])
def test_opsd_descends_trls_divergence_from_the_starting_model_with_the_solution(drawn, beta):
    from trl.experimental.gkd import GKDTrainer

    model, settings = language_model(talkative()), {"name": "opsd", "beta": beta} | SAMPLING
    with method_on(model, settings, **ONE_STEP, lora={"rank": 2}) as method:
        method.begin(SOLVED)
        method.advance()  # So that the student is no longer the starting model.
        before = copy.deepcopy(model.module)
        logged = method.advance().logged
        teacher = logits(talkative(), with_solutions(model, drawn[1])).detach()
        loss = GKDTrainer.generalized_jsd_loss(logits(before, drawn[1]), teacher, beta=beta)
        assert logged["loss"] == pytest.approx(loss.item(), rel=1e-4)
        assert_stepped_along(loss, before, model.module)


@torch.no_grad()
def divergence(model, rows):
    teacher = logits(model.module, with_solutions(model, rows))
    return jensen_shannon(teacher, logits(model.module, rows))


@pytest.mark.parametrize("name", ["opsd_expansion", "math_sleep"])
def test_a_new_expert_distils_the_model_so_far_with_the_solution_in_its_context(drawn, name):
    variant = {"name": name} | (
        {"imitation": False, "on_policy": 0.25} if name == "math_sleep" else {}
    )
    model = language_model(talkative())
    with method_on(model, EXPERTS | variant, **ONE_STEP) as method:
        method.begin(SOLVED)
        method.advance()
        first = copy.deepcopy(method.state())
        drawn.clear()
        logged = method.advance().logged
        gates = method.state().weights["memory.levels.1.0.expert_up"]
        assert logged["experts"] == 2 and gates[1].any()
        assert torch.equal(gates[:1], first.weights["memory.levels.1.0.expert_up"])
        method.begin(SOLVED, first)
        expected = divergence(model, students := drawn[-1])
        if name == "math_sleep":
            prompts = [row.ids[: row.prompt_length] for row in students]
            read = [row.ids[: row.prompt_length] for row in with_solutions(model, students)]
            assert [row.ids[: row.prompt_length] for row in drawn[0]] == read
            written = [Tokens(p + r.labels, len(p)) for p, r in zip(prompts, drawn[0], strict=True)]
            expected = 0.25 * expected + 0.75 * divergence(model, written)
    assert len(drawn) == 1 + (name == "math_sleep")
    assert logged["loss"] == pytest.approx(expected, rel=1e-4)


def test_each_ablation_of_sleep_takes_its_own_part_away():
    def logged(**ablation):
        settings = SLEEP | {"similarity": -1, "max_new_tokens": 3, "continuations": 2} | ablation
        with method_on(language_model(talkative()), settings, **ONE_STEP) as method:
            method.begin(SOLVED)
            advance, weights = method.advance(), method.state().weights
            return advance.logged | {"branch": bool(weights["memory.levels.1.0.up"].any())}

    whole, branch = logged(), logged(expansion=False)
    assert (whole["experts"], whole["branch"]) == (1, False)
    assert (branch["experts"], branch["branch"]) == (0, True)
    assert "imitation_reward" not in logged(imitation=False)
    assert logged(semantic_reward=False)["imitation_reward"] < whole["imitation_reward"]


def test_shuffled_rewards_are_as_many_but_go_to_other_samples(monkeypatch):
    seen, advantages = [], grpo.advantages
    monkeypatch.setattr(grpo, "advantages", lambda r: seen.append(r) or advantages(r))
    for shuffled in (False, True):
        settings = SAMPLING | {"name": "grpo", "max_new_tokens": 1, "shuffle_rewards": shuffled}
        with method_on(language_model(), settings, **ONE_STEP) as method:
            method.begin(SOLVED)
            method.advance()
    assert seen[0].sum() == seen[1].sum() and (seen[0] != seen[1]).mean() > 0.25


def merged(weights):
    """A plain model, with the experts' products added to its matrices at a scale of 16 / 2."""
    module = talkative()
    for name, up in weights.items():
        if name.endswith(".up"):
            layer = module.get_submodule(name.split(".", 2)[2].removesuffix(".up"))
            layer.weight.data += 8 * up @ weights[name.removesuffix("up") + "down"]
    return module


@pytest.mark.slow
@pytest.mark.parametrize("expansion", [True, False])
def test_an_expert_may_be_the_trials_adapter(drawn, expansion):
    settings = SLEEP | {"imitation": False, "on_policy": 1, "expansion": expansion}

    def second_epoch(state=None, **train):
        model = language_model(talkative())
        with method_on(model, settings, **ONE_STEP, lora={"rank": 2}, **train) as method:
            method.begin(SOLVED, state)
            if not state:
                method.advance()
            first, logged = copy.deepcopy(method.state()), method.advance().logged
            rows = drawn[-1]
            return first, logged, method.state().weights, rows, logits(model.module, rows)

    first, logged, weights, rows, final = second_epoch()
    before, shown = merged(first.weights), with_solutions(language_model(), rows)
    with torch.no_grad():
        expected = jensen_shannon(logits(before, shown), logits(before, rows))
    assert logged["loss"] == pytest.approx(expected, rel=1e-3)
    assert logged["experts"] == 1 + expansion == len(weights) / len(first.weights)
    assert all(torch.equal(weights[k], v) == expansion for k, v in first.weights.items())
    torch.testing.assert_close(final, logits(merged(weights), rows), rtol=1e-3, atol=1e-3)
    torch.testing.assert_close(second_epoch(first, gradient_checkpointing=True)[2], weights)
