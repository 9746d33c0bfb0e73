from statistics import fmean

import numpy as np
import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from tests.support.self_edits import FULL_SLEEP, SEAL, TRAIN, helps, letter, practice
from tests.support.sweeps import own_trials, prepared, run_inline
from tests.support.training import language_model, method_on
from trainables.benchmarks.factory import open_benchmark
from trainables.benchmarks.squad.adaptation import PassageExercise
from trainables.methods.dreaming import inner_trials
from trainables.methods.dreaming.seal import Seal
from trainables.modeling.scoring.predictor import ModelPredictor

BOTH = pytest.mark.parametrize("settings", [SEAL, FULL_SLEEP], ids=["seal", "full_sleep"])


@torch.no_grad()
def helpful_share(model):
    """The exact chance of a helpful dream, on a task that was never practised."""
    prompt = torch.tensor([model.chat.prompt(letter("another").request())])
    chances = model.module(input_ids=prompt).logits[0, -1].softmax(-1)
    return sum(p for i, p in enumerate(chances.tolist()) if helps(model.chat.decode([i])))


def shares(seed, **settings):
    """Before and after a round of 48 dreams."""
    model = language_model()
    with method_on(model, SEAL | {"dreams": 8} | settings, seed=seed, **TRAIN) as method:
        method.begin(practice(6))
        before, _ = helpful_share(model), method.advance()
    return before, helpful_share(model)


@pytest.mark.slow
def test_rest_em_raises_the_share_of_helpful_dreams_but_not_on_shuffled_rewards():
    true = np.array([shares(seed) for seed in range(3)])
    control = np.array([shares(seed, shuffle_rewards=True) for seed in range(3)])
    print(f"helpful dreams before and after: {true.round(3)}, shuffled {control.round(3)}")
    assert true[:, 0] == pytest.approx(0.5, abs=0.03)
    assert true[:, -1].min() > 0.9
    # Of 24 dreams drawn at random, the helpful share has a standard deviation of 0.1.
    assert control[:, -1] == pytest.approx(0.5, abs=0.2)


@pytest.mark.slow
@BOTH
def test_a_round_rewards_the_helpful_dreams_and_learns_them(settings):
    model = language_model()
    with method_on(model, settings, **TRAIN) as method:
        method.begin(practice())
        before, advance = helpful_share(model), method.advance()
        assert helpful_share(model) > before + 0.1
    shown = advance.exhibits["dreams"]
    assert [row["reward"] for row in shown] == [helps(row["dream"]) for row in shown]
    assert 0 < advance.logged["reward"] == fmean(row["reward"] for row in shown) < 1
    assert advance.logged["dreams"] == len(shown) == 8


@BOTH
def test_a_round_with_no_rewarded_dream_changes_nothing(settings):
    model = language_model()
    start = {name: weight.clone() for name, weight in model.module.state_dict().items()}
    with method_on(model, settings | {"dreams": 2}, **TRAIN | {"weight_decay": 0.1}) as method:
        method.begin(practice(gold="unreachable"))
        key, advance = method.key, method.advance()
        assert (method.key, method.state().weights) == (key, {})
    assert (advance.logged["dreams"], advance.logged["reward"]) == (4, 0)
    torch.testing.assert_close(model.module.state_dict(), start, rtol=0, atol=0)


def test_rounds_take_turns_through_the_practice_tasks():
    with method_on(language_model(), SEAL | {"tasks": 2, "dreams": 1}, **TRAIN) as method:
        method.begin(practice(4))
        names = [row["task"] for _ in range(2) for row in method.advance().exhibits["dreams"]]
    assert sorted(names) == [f"task {i}" for i in range(4)]


def sweep(method, *overrides):
    small = "benchmark={test_passages: 1, validation_passages: 1, max_new_tokens: 4}"
    return load_sweep(
        "dream-smoke", [f"cells.method=[{method}]", small, "train.epochs=2", *overrides]
    )


QUICK = "method={tasks: 1, reward: best, max_new_tokens: 4}"


@pytest.mark.slow
def test_test_questions_never_reach_a_reward(tmp_path, monkeypatch):
    """Neither put to a model during a round, nor graded for one."""
    in_round, asked, graded = [], [], []
    advance, generate, score = Seal.advance, ModelPredictor.generate, PassageExercise.score

    def advancing(self):
        in_round.append(True)
        result = advance(self)
        in_round.clear()
        return result

    def generating(self, questions, most):
        asked.extend((bool(in_round), question) for question in questions)
        return generate(self, questions, most)

    monkeypatch.setattr(Seal, "advance", advancing)
    monkeypatch.setattr(ModelPredictor, "generate", generating)
    monkeypatch.setattr(
        PassageExercise, "score", lambda q, a: graded.extend(q.task.questions) or score(q, a)
    )
    planned = sweep("seal", QUICK)
    run_inline(planned, tmp_path)
    splits = open_benchmark(planned.cells[0].settings.benchmark).test_data()
    held_out = {passage.title for split in splits.values() for passage in split}

    def topics(questions):
        return {question.split("\n")[0].removeprefix("Topic: ") for question in questions}

    results = topics(question for during, question in asked if during)
    assert results == topics(graded) and len(results) == 2
    assert topics(question for during, question in asked if not during) == held_out
    assert not results & held_out


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize(("method", "minutes"), [("full_sleep", 0), ("seal", 10)])
def test_a_trial_killed_in_mid_round_resumes_to_the_same_result(
    tmp_path, monkeypatch, method, minutes
):
    """From a checkpoint or without one, and with no inner trial run twice."""
    planned, fit, fits = (
        sweep(method, QUICK, f"train.checkpoint_minutes={minutes}"),
        inner_trials.fit,
        [],
    )

    def run(name, dies_at=None):
        def counted(*arguments):
            if len(fits) == dies_at:
                raise Killed
            fits.append(fit(*arguments))

        monkeypatch.setattr(inner_trials, "fit", counted)
        folder = run_inline(planned, tmp_path / name)
        [(trial, history)] = own_trials(folder).items()
        steps = [(step.logged, step.metrics, step.exhibits) for step in history.steps]
        weights = folder.files.read(folder.trial(trial).weights)
        return history.attempts, (steps, folder.trial(trial).examples(), weights)

    _, expected = run("whole")
    whole, fits[:] = list(fits), []
    assert len(whole) == 8  # Each round tries two dreams, and is tested on two passages.
    with pytest.raises(Killed):
        run("killed", dies_at=5)
    assert run("killed") == (2, expected)
    assert fits == whole


@pytest.mark.parametrize(
    ("method", "override", "message"),
    [
        ("seal", "method.tasks=9", "takes 9 practice tasks, but the benchmark has 4"),
        ("seal", "method.generator.targets=[nope]", "method.generator.targets: the model has no"),
        ("seal", "train.lora.rank=2", "train.lora does not apply"),
        ("seal", "search.lr=null", "needs a learning rate"),
        ("no_adaptation", "search.lr=1e-3", "has no learning rate"),
        ("full_sleep", "method.memory.levels=1", "random_expert needs experts"),
        ("full_sleep", "method.memory.levels=4", "learns nothing before batch 4"),
        ("finetune", "seeds=0", "needs learn rows"),
    ],
)
def test_bad_settings_are_refused_before_the_sweep(tmp_path, method, override, message):
    with pytest.raises(BadInput, match=message):
        prepared(sweep(method, override), tmp_path)
