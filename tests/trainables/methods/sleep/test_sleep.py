"""Sleep over many cycles, and in a sweep."""

import json

import pytest
import torch

from search_spaces.loading.sweep_file import load_sweep
from tests.support.sleep import LESSON, SLEEP, STEPWISE
from tests.support.sweeps import own_trials, run_inline
from tests.support.training import FORGET, RETAIN, language_model, method_on
from trainables.interfaces import Continuation, Episode
from trainables.methods.sleep import consolidation
from trainables.methods.sleep.consolidation import Consolidation
from trainables.methods.sleep.prompts import Reservoir
from trainables.runtime.tensor_files import read_tensors

QUICK = SLEEP | {"max_new_tokens": 1, "imitation": False, "on_policy": 0}


def slept(settings, batches):
    """Each consolidation as (batch, level, into), and the last epoch's log."""
    with method_on(language_model(), settings, epochs=batches, **STEPWISE) as method:
        method.begin(LESSON)
        advances = [method.advance() for _ in range(batches)]
        experts = list(map(method.memory.expert_count, range(len(method.memory.levels))))
    rows = [row for advance in advances for row in advance.exhibits.get("consolidations", ())]
    return [(row["batch"], row["level"], row["into"]) for row in rows], experts, advances[-1].logged


def test_experts_grow_fill_their_slots_and_are_reset_but_in_the_slowest_level():
    done, experts, logged = slept(QUICK | {"intervals": [1, 2, 3], "slots": 1}, 5)
    new, oldest = "new expert", "oldest expert"
    assert done == [
        *[(1, 1, new), (2, 1, oldest), (2, 2, new)],
        *[(3, 1, new), (4, 1, oldest), (4, 2, oldest), (5, 1, new)],
    ]
    assert experts == [0, 1, 1]
    assert (logged["consolidations"], logged["consolidations_when_full"]) == (7, 3)


def test_without_expansion_the_slower_branch_is_trained():
    assert slept(QUICK | {"expansion": False}, 2)[:2] == ([(2, 1, "branch")], [0, 0, 0])


def test_one_level_has_nothing_to_consolidate_into():
    assert slept(QUICK | {"levels": 1}, 2)[:2] == ([], [0])


@pytest.mark.parametrize(
    ("ablation", "reward"),
    [({}, 0.5), ({"semantic_reward": False}, 0), ({"imitation": False}, None)],
)
def test_an_ablation_removes_its_reward(monkeypatch, ablation, reward):
    monkeypatch.setattr(consolidation, "edit_reward", lambda *_: 0.0)
    monkeypatch.setattr(
        consolidation, "semantic_rewards", lambda _, p, __: torch.ones(len(p)).numpy()
    )
    assert slept(SLEEP | ablation, 2)[2].get("reward") == reward


@pytest.fixture
def asked(monkeypatch):
    """Each consolidation's prompts and rate."""
    calls, run = [], Consolidation.run

    def noted(self, level, prompts, seed, lr):
        calls.append(([self._model.chat.decode(ids) for ids in prompts], lr))
        return run(self, level, prompts, seed, lr)

    monkeypatch.setattr(Consolidation, "run", noted)
    return calls


@pytest.mark.parametrize("kept", [9, 0])
def test_it_asks_only_earlier_episodes_questions_at_the_rate_of_the_interval(asked, kept):
    settings = QUICK | {"intervals": [2, 99], "kept_prompts": kept}
    with method_on(language_model(), settings, lr=0.01, epochs=2, **STEPWISE) as method:
        for rows in (FORGET[:2], RETAIN[:2]):
            method.begin(Episode(learn=rows))
            method.advance()
            method.advance()
    questions = [f"Question: {row.question}\nAnswer:" for row in FORGET[:2]]
    assert asked == [([""], 0.0075), (questions if kept else [""], 0.0075)]


def test_a_chunk_becomes_a_prompt_once_the_fastest_level_holds_it(asked):
    chunks = Episode(learn=tuple(Continuation("", f"{i} and so on") for i in range(4)))
    with method_on(language_model(), QUICK | {"levels": 2}, epochs=1, batch_size=1) as method:
        method.begin(chunks)
        method.advance()
    assert [prompts for prompts, _ in asked] == [[""], ["0 and ", "1 and "]]


def test_the_kept_prompts_are_a_uniform_sample():
    reservoir = Reservoir(size=300, seed=0)
    reservoir.offer((i,) for i in range(1500))
    thirds = [sum(i // 500 == part for (i,) in reservoir.kept) for part in range(3)]
    assert sum(thirds) == 300 and all(80 < count < 120 for count in thirds)


def test_a_failed_start_leaves_the_model_as_it_was():
    model = language_model()
    with pytest.raises(ValueError, match="encoder"), method_on(model, SLEEP | {"encoder": "./no"}):
        pass
    assert not hasattr(model.module, "memory")


def test_gradient_checkpointing_changes_no_expert_and_bf16_little():
    """The student's blocks are computed again when the model has become the teacher again."""

    def experts(bf16=False, **train):
        model, settings = language_model(bf16=bf16), QUICK | {"intervals": [1, 2]}
        with method_on(model, settings, "torch.optim:SGD", 0.1, **STEPWISE, **train) as method:
            method.begin(LESSON)
            method.advance()
            return torch.cat([layer.expert_up for layer in method.memory.levels[1]])

    exact = experts()
    assert exact.any() and torch.equal(experts(gradient_checkpointing=True), exact)
    assert 0 < (experts(bf16=True) - exact).norm() < 0.2 * exact.norm()


def sweep(*overrides):
    small = "search.lr=1e-2", "train.engine=torch", "train.checkpoint_minutes=0"
    return load_sweep("sleep-smoke", ["cells.method=[sleep]", *small, *overrides])


@pytest.mark.slow
def test_a_trial_killed_in_mid_cycle_resumes_exactly(tmp_path):
    """An epoch is three batches, so that checkpoints fall between two updates of a level."""
    planned = sweep("benchmark={tasks: 2, train_rows: 3, test_rows: 1}", "train.batch_size=2")
    whole = run_inline(planned, tmp_path / "whole")
    # The checkpoints are those of the steps before: in an episode, at its end, and in the next.
    for done in (2, 3, 4):
        run_inline(
            planned, tmp_path / "cut", lambda t, step, at=done: t.runs_method and step.done == at
        )
    results = []
    for folder in (whole, run_inline(planned, tmp_path / "cut")):
        ((name, history),) = own_trials(folder).items()
        weights = read_tensors(folder.files, folder.trial(name).weights)[0]
        results.append((weights, [(s.logged, s.metrics, s.exhibits) for s in history.steps]))
    assert history.attempts > 2 and history.steps[-1].logged["consolidations_when_full"]
    assert results[0][1] == results[1][1]
    torch.testing.assert_close(results[0][0], results[1][0], rtol=0, atol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "benchmark",
    [
        {"name": "translation", "data": "generated", "train_rows": 4, "test_rows": 1}
        | {"validation_rows": 1, "grammar": False},
        {"name": "streamed_context", "lengths": 1200, "rows": 2, "chunk_tokens": 200},
    ],
    ids=lambda value: value["name"],
)
def test_it_consolidates_on_the_other_continual_benchmarks(tmp_path, benchmark):
    document = {"model": {"original": "tiny-random"}, "method": SLEEP, "search": {"lr": 1e-3}}
    document["benchmark"] = benchmark | {"max_new_tokens": 2}
    document["train"] = {"engine": "torch", "epochs": 1, "batch_size": 2}
    (tmp_path / "own.yaml").write_text(json.dumps(document))
    folder = run_inline(load_sweep(str(tmp_path / "own.yaml")), tmp_path / "out")
    (history,) = own_trials(folder).values()
    assert history.state == "completed" and len(history.steps) == 2
    assert all(step.exhibits["consolidations"] and step.metrics for step in history.steps)
