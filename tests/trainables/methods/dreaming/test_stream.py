"""Full Sleep on a benchmark whose episodes are rows to learn."""

import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from tests.support.self_edits import FULL_SLEEP, MEMORY, TRAIN
from tests.support.sweeps import prepared
from tests.support.training import language_model, method_on, through_a_file, weights_of
from trainables.interfaces import Continuation, Episode, Example
from trainables.methods.dreaming import seal
from trainables.methods.dreaming.stream_tasks import hold_out, practice_on
from trainables.methods.sleep.sleep import Sleep

EPISODES = [
    Episode(learn=tuple(Example(f"Sort:\n{label}{i}", label) for i in range(2) for label in labels))
    for labels in ("ab", "cd")
]
TEXT = Episode(learn=(Continuation("", "One two three four five six."),))
LEVELS = MEMORY | {"intervals": [1, 2], "prompts": 1, "max_new_tokens": 1}
SETTINGS = FULL_SLEEP | {"memory": LEVELS, "wake": {"epochs": 1, "batch_size": 4}}
SETTINGS |= {"dreams": 2, "reward": "best", "max_new_tokens": 3, "tasks": 1}
SETTINGS |= {"generator": FULL_SLEEP["generator"] | {"epochs": 1}}


def test_a_dream_is_a_further_question_and_is_rewarded_on_rows_that_were_not_read():
    rows = tuple(Example(f"Sort:\n{label}{i}", label) for i in range(4) for label in "ab")
    read, held = hold_out(Episode(learn=rows), seed=0)
    assert len(held) == 2 and sorted(read + held, key=rows.index) == list(rows)
    assert hold_out(Episode(learn=rows, reward_queries=held), 0) == (rows, ())
    exercises = practice_on(read, held, language_model().chat).exercises
    assert {row for exercise in exercises for row in exercise.task.learn} == set(read)
    for exercise in exercises:
        task, gold = exercise.task, [row.answer for row in held]
        assert task.questions == tuple(row.question for row in held)
        assert task.edit(" new\n- more").rows == (Example("Sort:\nnew", task.learn[0].answer),)
        assert task.edit("\n") is None
        assert (exercise.score(gold), exercise.score([gold[0], "z"])) == (1, 0.5)


def test_a_dream_of_a_text_is_rewarded_for_the_texts_recital():
    [exercise] = practice_on(*hold_out(TEXT, 0), language_model().chat).exercises
    assert exercise.task.questions[0].question == "One two three"
    assert exercise.score([" four five six."]) == 1
    assert exercise.task.edit("- Seven.").rows == (Continuation("", "Seven."),)


@pytest.mark.slow
@pytest.mark.parametrize("episode", [EPISODES[0], TEXT], ids=["questions", "text"])
def test_the_memory_reads_the_rewarded_dreams_and_no_others(monkeypatch, episode):
    readings, begin = [], Sleep.begin
    monkeypatch.setattr(Sleep, "begin", lambda s, e: readings.append(e.learn) or begin(s, e))
    monkeypatch.setattr(seal, "reward_dreams", lambda *_: [False, True])
    with method_on(language_model(), SETTINGS | {"rounds": 1}, **TRAIN) as method:
        method.begin(episode)
        advance = method.advance()
    first, held = hold_out(episode, 0)
    ignored, rewarded = (row["dream"].strip() for row in advance.exhibits["dreams"])
    assert readings[0] == first and readings[1][:-1] == held and ignored != rewarded
    assert rewarded in (readings[1][-1].question.removeprefix("Sort:\n"), readings[1][-1].answer)
    assert advance.logged["dreamed_rows"] == 1


def test_without_dreaming_it_is_sleep():
    weights = []
    for settings in (SETTINGS | {"dreaming": False}, {"name": "sleep"} | LEVELS):
        with method_on(language_model(), settings, **TRAIN) as method:
            for episode in EPISODES:
                method.begin(episode)
                method.advance()
            weights.append(weights_of(method))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.slow
def test_it_resumes_bit_for_bit_within_an_episode_and_between_two():
    def run(done=0, state=None):
        states = []
        with method_on(language_model(), SETTINGS, **TRAIN) as method:
            if state:
                method.begin(EPISODES[0], state)
            for unit in range(done, 3):
                if unit % 2 == 0:
                    method.begin(EPISODES[unit // 2])
                method.advance()
                states.append(through_a_file(method.state()))
        return states

    *between, last = run()
    assert between[0].rank_state["stream"]["dreamed"]
    for done, state in enumerate(between, 1):
        torch.testing.assert_close(run(done, state)[-1].weights, last.weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("benchmark.train_rows=1", "too few to hold some out"),
        ("method.memory.intervals=[64, 128]", "learns nothing before batch 64"),
        ("method.shuffle_tasks=true", "needs a benchmark of tasks"),
    ],
)
def test_what_cannot_dream_is_refused_before_the_sweep(tmp_path, override, message):
    small = ["model.original=tiny-random", "benchmark={data: generated, classes: 6, tasks: 3}"]
    with pytest.raises(BadInput, match=message):
        prepared(load_sweep("dream-stream", [*small, override]), tmp_path)
