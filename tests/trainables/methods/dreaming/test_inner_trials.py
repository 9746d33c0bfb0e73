from dataclasses import dataclass, replace

import pytest
import torch

from search_spaces.errors import BadInput
from tests.support.self_edits import FULL_SLEEP, HEAD, MEMORY, SEAL, TRAIN, Letter, letter, practice
from tests.support.training import language_model, method_on
from trainables.errors import Diverged
from trainables.interfaces import Completion, Continuation, Example, Prompt
from trainables.methods.dreaming import inner_trials
from trainables.methods.dreaming.adapter_training import fit, single_rank, temporary_adapter
from trainables.methods.dreaming.full_sleep import random_experts
from trainables.methods.dreaming.inner_trials import NO_EDIT, Dream
from trainables.methods.dreaming.selection import reward_dreams, select_dreams
from trainables.methods.sleep.consolidation import Consolidation
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.self_edits import Edit, attempts

TASK = letter("one")
YES, NO = TASK.edit("a"), TASK.edit("é")
EVERYWHERE = {"adapter": {"rank": 2}}


def fingerprint(model):
    module = model.module
    return (
        [(name, value.numpy().tobytes()) for name, value in module.state_dict().items()],
        [(p.requires_grad, p.grad) for p in module.parameters()],
        [(name, type(item)) for name, item in module.named_modules()],
        ModelPredictor(model).score([Example("Who?", "Nobody.")])[0].logprobs.tobytes(),
    )


@pytest.mark.parametrize("settings", [SEAL, FULL_SLEEP], ids=["seal", "full_sleep"])
def test_an_inner_trial_leaves_its_model_bit_identical(settings):
    model = language_model()
    gentle = {"lr": 0.02, "epochs": 5, "weight_decay": 0.1}
    everywhere = {"adapter": HEAD | {"targets": ["lm_head", "q_proj", "down_proj"]}}
    with method_on(model, settings | everywhere, **TRAIN | gentle) as method:
        start = fingerprint(model)
        with method.inner_trials([TASK]) as trials:
            values = trials.answers(NO_EDIT, [TASK])
            before = fingerprint(model)
            assert [trials.answers(edit, [TASK]) for edit in (YES, NO)] == [[("y",)], [("n",)]]
            assert values not in ([("y",)], [("n",)])
            trials.gradient_norms(TASK, [Dream(YES)])
            with pytest.raises(Diverged):
                wild = replace(trials, context=replace(trials.context, lr=1e38))
                wild.answers(replace(YES, epochs=4), [TASK])
            assert fingerprint(model) == before
        assert (before != start) == (settings is FULL_SLEEP)
        assert fingerprint(model) == start


@pytest.mark.parametrize(
    "edit",
    [
        None,
        replace(YES, epochs=6),
        replace(YES, epochs=4, lr=1e38),
        Edit((Continuation("", "long " * 300),)),
    ],
    ids=["malformed", "too many steps", "its own rate diverges", "past the window"],
)
def test_an_edit_that_cannot_run_is_a_failed_attempt(edit):
    settings = SEAL | {"max_steps": 5}
    with (
        method_on(language_model(), settings, **TRAIN) as method,
        method.inner_trials([TASK]) as trials,
    ):
        assert trials.answers(edit, [TASK]) is None
        assert trials.answers(replace(YES, epochs=5), [TASK]) == [("y",)]


def test_an_edit_decides_its_own_training(monkeypatch):
    seen = []
    monkeypatch.setattr(
        inner_trials, "fit", lambda c, rows, _: seen.append((c.lr, c.train.epochs, rows))
    )
    with (
        method_on(language_model(), SEAL, **TRAIN) as method,
        method.inner_trials([TASK]) as trials,
    ):
        trials.answers(YES, [TASK])
        trials.answers(replace(YES, lr=0.5, epochs=7, all_tokens=True), [TASK])
    results = [(lr, epochs, len(rows[0].labels)) for lr, epochs, rows in seen]
    assert results == [(0.1, 1, 1), (0.5, 7, len("Question: one?\nAnswer: =y") - 1)]


def plain_loss(model, rows):
    """Hugging Face's own mean over tokens."""
    width = max(len(row.ids) for row in rows)
    ids = torch.tensor([row.ids + (0,) * (width - len(row.ids)) for row in rows])
    labels = torch.full_like(ids, -100)
    for i, row in enumerate(rows):
        labels[i, row.prompt_length : len(row.ids)] = torch.tensor(row.labels)
    return model.module(input_ids=ids, labels=labels).loss


ROWS = tuple(Continuation("", "A line" + " more" * i) for i in range(3))


def test_fit_equals_a_plain_loop():
    model, results = language_model(), []
    rows = list(map(model.chat.encode, ROWS))
    train = {"epochs": 3, "schedule": "constant", "max_grad_norm": None, "micro_batch_size": 2}
    with method_on(model, SEAL | EVERYWHERE, **TRAIN | train | {"lr": 1e-2}) as method:
        for ours in (True, False):
            with temporary_adapter(model, method.settings.adapter, 3):
                values = [p for p in model.module.parameters() if p.requires_grad]
                optimizer = torch.optim.AdamW(values, 1e-2)
                for _ in range(0 if ours else 3):
                    optimizer.zero_grad()
                    plain_loss(model, rows).backward()
                    optimizer.step()
                if ours:
                    fit(single_rank(method.context), rows, 0)
                results.append(plain_loss(model, rows).item())
    assert results[0] == pytest.approx(results[1], abs=1e-3)
    assert results[0] < plain_loss(model, rows).item() - 0.1


def test_a_dreams_gradient_is_that_of_the_rows_it_adds():
    model = language_model()
    dreams = [Dream(Edit(ROWS + TASK.learn)), Dream(None), Dream(Edit(TASK.learn))]
    with method_on(model, SEAL | EVERYWHERE, micro_batch_size=2) as method:
        with method.inner_trials([TASK]) as trials:
            results = trials.gradient_norms(TASK, dreams)
        with temporary_adapter(
            model, method.settings.adapter, inner_trials.derive_seed(0, ["one"], 0)
        ):
            plain_loss(model, list(map(model.chat.encode, ROWS))).backward()
            parts = [p.grad.flatten() for p in model.module.parameters() if p.requires_grad]
    assert results == [pytest.approx(torch.cat(parts).norm().item(), rel=1e-4), None, 0]


def test_selection_takes_the_largest_gradients_and_some_others():
    norms = [None, 0.0, *range(1, 19)]
    draws = [select_dreams(norms, 5, 0.2, seed) for seed in range(300)]
    assert {tuple(draw[:4]) for draw in draws} == {(19, 18, 17, 16)}
    assert {draw[4] for draw in draws} == set(range(16))
    assert select_dreams(norms, 20, 0, 0)[-2:] == [1, 0]


def test_rewards():
    scores = [0.2, None, (0.1 + 0.1 + 0.4) / 3, 1.0, 1.0, 0.4]
    assert reward_dreams("improved", 0.2, scores) == [False, False, False, True, True, True]
    assert reward_dreams("best", 1.0, scores) == [False, False, False, True, False, False]
    assert reward_dreams("solved", 1.0, scores) == [False, False, False, True, True, False]
    assert reward_dreams("best", 0.0, [None, None]) == [False, False]


def test_a_random_expert_is_one_gate_held_at_one_for_each_row_and_block():
    settings = FULL_SLEEP | {"memory": FULL_SLEEP["memory"] | {"levels": 3}, "wake": {"epochs": 3}}
    with method_on(language_model(), settings) as method, method.inner_trials([TASK]) as trials:
        trials.prepare()
        memory, states = method._memory, torch.randn(1, 1, 64).expand(40, 1, 64)
        assert list(map(memory.expert_count, range(3))) == [0, 1, 1]
        opened = []
        for block in range(2):
            levels = [memory.levels[number][block] for number in (1, 2)]
            for level in levels:
                level.expert_up.normal_()
            usual = [level.experts(states) for level in levels]
            with random_experts(memory, range(40)):
                forced = [level.experts(states) for level in levels]
            assert all(
                torch.equal(e.experts(states), u) for e, u in zip(levels, usual, strict=True)
            )
            chosen = (forced[0] != usual[0]).any(-1, keepdim=True)
            for level, values, other, rows in zip(
                levels, forced, usual, (chosen, ~chosen), strict=True
            ):
                whole = 2 * states @ level.expert_down[0].T @ level.expert_up[0]
                torch.testing.assert_close(
                    values, torch.where(rows, whole, other), atol=1e-4, rtol=0
                )
            opened.append(chosen)
    assert 10 < opened[0].sum() < 30
    assert 10 < (opened[0] != opened[1]).sum() < 30


def test_each_ablation_takes_away_its_own_part(monkeypatch):
    def dreams(**changes):
        loud = {"max_new_tokens": 6, "temperature": 0.2, "wake": {"epochs": 2, "lr_scale": 3}}
        with (
            method_on(language_model(), FULL_SLEEP | loud | changes, **TRAIN) as method,
            method.inner_trials([TASK]) as trials,
        ):
            values = method.dreams(trials, [TASK], changes.get("dreams", 2), 1)[0]
            return [item.tokens for item in values]

    monkeypatch.setattr(
        inner_trials.InnerTrials, "gradient_norms", lambda *_: [1.0, None, 2.0, 3.0]
    )
    candidates = dreams(gradient_selection=False, dreams=4)
    assert dreams() == [candidates[3], candidates[2]] != candidates[:2]
    assert dreams(gradient_selection=False, random_expert=False, dreams=4) != candidates
    assert dreams(dreaming=False) == [None]


@dataclass(frozen=True, kw_only=True)
class Lines(Letter):
    def edit(self, text):
        return Edit((Continuation("", f"- {text!a}"), *self.learn))

    def fixed_edit(self):
        return Edit(ROWS)


@pytest.fixture
def trained(monkeypatch):
    """The epochs, batch size and texts of every inner trial."""
    seen = []

    def record(context, rows, seed):
        texts = [context.model.chat.decode(row.ids) for row in rows]
        seen.append((context.train.epochs, context.train.batch_size, texts))

    monkeypatch.setattr(inner_trials, "fit", record)
    return seen


def test_what_each_method_trains_on_at_a_test(trained):
    tasks = [letter(name, Lines) for name in "ab"]

    def tested(settings, pooled):
        trained.clear()
        with method_on(language_model(), settings, **TRAIN) as method:
            method.begin(practice())
            results = attempts(method.predictor(), tasks, pooled)
        return list(map(len, results)), list(trained)

    assert tested("passage_only", False) == ([1, 1], [(1, 4, ["About a."]), (1, 4, ["About b."])])
    assert tested("passage_only", True) == ([1, 1], [(3, 8, ["About a.", "About b."])])
    assert tested("test_time_training", False)[1][0][2] == [row.answer for row in ROWS]
    seal = SEAL | {"test_dreams": 3, "max_new_tokens": 8}
    counts, apart = tested(seal, False)
    assert counts == [3, 3]
    assert [texts[1:] for *_, texts in apart] == [["About a."]] * 3 + [["About b."]] * 3
    counts, [(*_, together)] = tested(seal, True)
    assert counts == [1, 1]
    assert sorted(together) == sorted({text for *_, texts in apart for text in texts})
    assert tested(FULL_SLEEP | {"dreaming": False}, True) == ([1, 1], [])


@dataclass(frozen=True, kw_only=True)
class Shown(Letter):
    def fixed_edit(self):
        return Edit((Completion("Which?", self.learn[0].answer[-2], "="),))


def test_test_time_training_learns_its_own_task_unless_the_tasks_are_shuffled():
    tasks = [replace(letter(name, Shown), questions=(Prompt("Which?", "="),)) for name in "abc"]

    def answers(tasks, pooled=False, **control):
        settings = {"name": "test_time_training", "adapter": HEAD} | control
        with method_on(language_model(), settings, **TRAIN) as method:
            return "".join(one.answers[0] for [one] in attempts(method.predictor(), tasks, pooled))

    assert (answers(tasks), answers(tasks, shuffle_tasks=True)) == ("abc", "bca")
    for refused in ((tasks[:1], False), (tasks, True)):
        with pytest.raises(BadInput, match="shuffle_tasks"):
            answers(*refused, shuffle_tasks=True)


@pytest.mark.parametrize("review", [True, False])
def test_a_review_consolidates_every_level_with_the_passage_as_its_prompt(monkeypatch, review):
    prompted, run, model = set(), Consolidation.run, language_model()

    def recorded(self, level, prompts, *others):
        prompted.update((level, model.chat.decode(prompt)) for prompt in prompts)
        return run(self, level, prompts, *others)

    monkeypatch.setattr(Consolidation, "run", recorded)
    settings = {
        "memory": MEMORY | {"levels": 3, "prompts": 1},
        "wake": {"epochs": 2, "review": review},
    }
    with (
        method_on(model, FULL_SLEEP | settings, **TRAIN) as method,
        method.inner_trials([TASK]) as trials,
    ):
        trials.prepare()
    # The passage is "About one.": its first token, and half of the other nine.
    assert prompted - {(0, ""), (1, "")} == ({(0, "About"), (1, "About")} if review else set())
