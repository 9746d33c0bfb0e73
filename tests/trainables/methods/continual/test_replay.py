"""Experience replay."""

import pytest
import torch

from tests.support.sleep import SLEEP
from tests.support.training import (
    FORGET,
    RETAIN,
    language_model,
    method_on,
    through_a_file,
    weights_of,
)
from trainables.interfaces import Continuation, Episode
from trainables.training import stream

TRAIN = {"epochs": 1, "warmup_epochs": 0, "optimizer": "torch.optim:SGD", "lr": 0.05}


def learn(method, *episodes):
    for rows in episodes:
        method.begin(Episode(learn=rows))
        logged = method.advance().logged
    return logged


@pytest.fixture
def steps(monkeypatch):
    """The rows of each step."""
    taken, step = [], stream.nll_step
    monkeypatch.setattr(stream, "nll_step", lambda *args: taken.append(args[2]) or step(*args))
    return taken


@pytest.mark.parametrize(("kept_rows", "second"), [(0, RETAIN), (5, RETAIN + FORGET)])
def test_in_one_batch_it_is_fine_tuning_on_the_new_rows_and_the_stored_ones(kept_rows, second):
    settings = {"name": "replay", "kept_rows": kept_rows}
    with method_on(language_model(), settings, batch_size=12, **TRAIN) as replay:
        learn(replay, FORGET, RETAIN)
        actual = weights_of(replay)
    with method_on(language_model(), "finetune", batch_size=12, **TRAIN) as finetune:
        learn(finetune, FORGET, second)
        torch.testing.assert_close(actual, weights_of(finetune))


@pytest.mark.slow
def test_it_replays_the_rows_whose_questions_sleep_keeps(steps):
    with method_on(language_model(), SLEEP | {"kept_prompts": 3}, **TRAIN) as sleep:
        learn(sleep, FORGET, RETAIN)
        prompts = sleep.state().rank_state["sleep"]["kept"]
    with method_on(language_model(), {"name": "replay", "kept_rows": 3}, **TRAIN) as replay:
        logged = learn(replay, FORGET, RETAIN)
        learn(replay, FORGET[:4])
    replayed = steps[-1][4:]
    assert sorted(row.ids[: row.prompt_length] for row in replayed) == sorted(prompts)
    assert (logged["kept_rows"], logged["kept_tokens"]) == (3, sum(len(r.ids) for r in replayed))


def test_a_text_is_read_in_order_beside_an_earlier_chunk(steps):
    model, chunks = language_model(), tuple(Continuation("", f"{i}..") for i in range(6))
    with method_on(model, "replay", batch_size=1, **TRAIN) as replay:
        learn(replay, chunks)
    numbers = [[int(model.chat.decode(row.ids)[0]) for row in rows] for rows in steps]
    assert numbers[0] == [0] and [new for new, _ in numbers[1:]] == [1, 2, 3, 4, 5]
    assert all(stored < new for new, stored in numbers[1:])


def test_its_store_is_in_its_checkpoint():
    settings = {"name": "replay", "kept_rows": 4}
    with method_on(language_model(), settings, **TRAIN) as replay:
        learn(replay, FORGET)
        state = through_a_file(replay.state())
        expected = learn(replay, RETAIN, FORGET)
    with method_on(language_model(), settings, **TRAIN) as replay:
        replay.begin(Episode(learn=FORGET), state)
        assert learn(replay, RETAIN, FORGET) == expected
