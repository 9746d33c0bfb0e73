"""Sleep over many cycles, and in a sweep."""

import json

import pytest
import torch

from search_spaces.loading.sweep_file import load_sweep
from tests.support.sleep import LESSON, QUICK, SLEEP, STEPWISE, logprobs
from tests.support.sweeps import own_trials, run_inline
from tests.support.training import FORGET, RETAIN, language_model, method_on
from trainables.interfaces import Continuation, Episode, Example
from trainables.methods.sleep import consolidation
from trainables.methods.sleep.consolidation import Consolidation
from trainables.methods.sleep.memory import Growth
from trainables.methods.sleep.memory_levels import MemoryLevels
from trainables.methods.sleep.prompts import Reservoir
from trainables.methods.sleep.sleep import Sleep
from trainables.runtime.tensor_files import read_tensors


def slept(settings, batches):
    """Each consolidation as (batch, level, into), and the last epoch's log."""
    with method_on(language_model(), settings, epochs=batches, **STEPWISE) as method:
        method.begin(LESSON)
        advances = [method.advance() for _ in range(batches)]
        experts = list(map(method.memory.expert_count, range(len(method.memory.levels))))
    rows = [row for advance in advances for row in advance.exhibits.get("consolidations", ())]
    return [(row["batch"], row["level"], row["into"]) for row in rows], experts, advances[-1].logged


def test_experts_grow_fill_their_slots_and_are_reset_but_in_the_slowest_level():
    settings = {"intervals": [1, 2, 3], "slots": 1, "new_expert": "each_consolidation"}
    done, experts, logged = slept(QUICK | settings, 5)
    new, oldest = "new expert", "oldest expert"
    assert done == [
        *[(1, 1, new), (2, 1, oldest), (2, 2, new)],
        *[(3, 1, new), (4, 1, oldest), (4, 2, oldest), (5, 1, new)],
    ]
    assert experts == [0, 1, 1]
    assert (logged["consolidations"], logged["consolidations_when_full"]) == (7, 3)


def test_a_level_gains_one_expert_in_each_of_its_intervals():
    done, experts, logged = slept(QUICK | {"intervals": [2, 3], "slots": 3}, 10)
    new, newest = "new expert", "newest expert"
    assert [into for *_, into in done] == [new, new, newest, new, newest]
    assert experts == [0, 3] and logged["consolidations_when_full"] == 1


@pytest.mark.parametrize(("scales", "learns"), [(None, False), (1, True)])
def test_the_slowest_branch_learns_only_if_it_is_given_a_rate(scales, learns):
    settings = QUICK | {"intervals": [1, 2], "lr_scales": scales}
    with method_on(language_model(), settings, **STEPWISE) as method:
        method.begin(LESSON)
        method.advance()
        method.advance()
        assert [bool(level[0].up.any()) for level in method.memory.levels] == [True, learns]


@pytest.mark.parametrize(("teacher", "ages"), [("frozen", [0, 1, 1, 3]), ("latest", [0, 1, 2, 3])])
def test_a_frozen_teacher_is_the_model_at_the_end_of_the_last_episode(teacher, ages):
    settings, models, teachers = QUICK | {"intervals": [1, 9], "teacher": teacher}, [], []
    with method_on(language_model(), settings, epochs=2, **STEPWISE) as method:
        for rows in (FORGET, RETAIN[:5]):
            method.begin(Episode(learn=rows))
            for _ in range(2):
                method.advance()
                models.append(logprobs(method.predictor()))
                with method.memory.as_teacher():
                    teachers.append(logprobs(method.predictor()))
    assert [[torch.equal(t, model) for model in models].index(True) for t in teachers] == ages


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "survives"),
    [({}, True), ({"lr_scale": 1e-9}, False), ({"kept_prompts": 0}, False)],
    ids=["consolidated", "not consolidated", "consolidated on other prompts"],
)
def test_a_fact_learned_at_the_fastest_of_three_levels_survives_its_reset(
    monkeypatch, change, survives
):
    """Only the fastest level reads rows, so the fact reaches the slowest by consolidation alone."""
    fact = Example("Key?", "xq")
    settings = QUICK | {"intervals": [8, 16, 64], "lr_scales": [1, 0, 0], "reset": "branch"}
    settings |= {"rank": 8, "steps": 20, "prompts": 1, "beta": 0, "max_new_tokens": 3}
    settings |= {"temperature": 0.05} | change
    train = STEPWISE | {"batch_size": 1, "epochs": 1, "schedule": "constant"}
    with method_on(language_model(), settings, lr=3e-3, **train) as method:
        memory = method.memory

        def knows():
            return method.predictor().generate([fact.question], 3)[0].strip() == fact.answer

        assert not knows()
        with monkeypatch.context() as awake:
            awake.setattr(Sleep, "after_batch", MemoryLevels.after_batch)
            method.begin(Episode(learn=(fact,) * 16))
            method.advance()
        assert knows()
        # In the next episode the levels keep their schedule, and read nothing.
        monkeypatch.setattr(f"{MemoryLevels.advance.__module__}.nll_step", lambda *_: {})
        method.begin(Episode(learn=(fact,) * 16))
        method.advance()
        assert list(map(memory.expert_count, range(3))) == [0, 0, 1]
        assert not any(layer.up.any() for level in memory.levels for layer in level)
        assert knows() == survives


def test_a_branch_is_emptied_into_a_new_expert_and_keeps_its_pending_steps():
    with method_on(language_model(), QUICK | {"intervals": [2, 9]}, **STEPWISE) as method:
        method.begin(LESSON)
        start = logprobs(method.predictor())
        for _ in range(3):
            method.advance()
        memory, before = method.memory, logprobs(method.predictor())
        fast, slow = (level[0] for level in memory.levels)
        learned, pending = fast.up.clone(), fast.next_up.detach() - fast.up
        memory.activate(memory.plan(0, 2, 0, Growth.BRANCH_OR_NEWEST))
        # Not exactly: the slower level's other expert now reads the stream without the branch.
        assert (logprobs(method.predictor()) - before).norm() < 0.1 * (before - start).norm()
        memory.update(0)
    assert learned.any() and torch.equal(slow.expert_up[1], learned)
    torch.testing.assert_close(fast.up, pending)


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

    def noted(self, level, prompts, seed, lr, *more):
        calls.append(([self._model.chat.decode(ids) for ids in prompts], lr))
        return run(self, level, prompts, seed, lr, *more)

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


def test_the_anchor_has_the_rows_of_the_levels_interval_and_none_of_an_earlier_episode(monkeypatch):
    anchors, read, after_batch = [], [], Sleep.after_batch

    def noted(self, samples, learned, random):
        anchors.append(list(learned))
        return samples

    def noted_batch(self, rows, last_epoch):
        read.extend(rows)
        after_batch(self, rows, last_epoch)

    monkeypatch.setattr(Consolidation, "with_anchor", noted)
    monkeypatch.setattr(Sleep, "after_batch", noted_batch)
    settings = QUICK | {"intervals": [2, 4, 99]}
    with method_on(language_model(), settings, epochs=2, batch_size=1) as method:
        for rows in (FORGET[:3], RETAIN[:1]):
            method.begin(Episode(learn=rows))
            method.advance()
            method.advance()
    # The first level is consolidated after batches 2, 4, 6 and 8, and the second after 4 and 8.
    assert anchors == [read[:2], read[2:4], read[:4], read[4:6], read[6:], read[6:]]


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


def test_gradient_checkpointing_and_micro_batches_change_no_expert_and_bf16_little():
    """The student's blocks are computed again when the model has become the teacher again."""

    def experts(bf16=False, **train):
        model, settings = language_model(bf16=bf16), QUICK | {"intervals": [1, 2]}
        with method_on(model, settings, "torch.optim:SGD", 0.1, **STEPWISE, **train) as method:
            method.begin(LESSON)
            method.advance()
            return torch.cat([layer.expert_up for layer in method.memory.levels[1]])

    exact = experts()
    assert exact.any() and torch.equal(experts(gradient_checkpointing=True), exact)
    assert (experts(micro_batch_size=1) - exact).norm() < 1e-4 * exact.norm()
    assert 0 < (experts(bf16=True) - exact).norm() < 0.2 * exact.norm()


def sweep(*overrides):
    small = "search.lr=1e-2", "train.engine=torch", "train.checkpoint_minutes=0"
    return load_sweep("sleep-smoke", ["cells.method=[sleep]", *small, *overrides])


@pytest.mark.slow
def test_a_trial_killed_in_mid_cycle_resumes_exactly(tmp_path):
    """An epoch is three batches, so that checkpoints fall between two updates of a level."""
    planned = sweep(
        "benchmark={tasks: 2, train_rows: 3, test_rows: 1}",
        "train.batch_size=2",
        "method.reset=branch",
    )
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
    assert history.attempts > 2 and history.steps[-1].logged["experts"] == 2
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
