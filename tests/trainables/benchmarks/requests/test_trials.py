"""Requests in whole sweeps."""

import pytest
import torch

from search_spaces.errors import BadInput
from tests.support.invented_results import parts_of
from tests.support.sweeps import own_trials, prepared, run_inline, run_trials, small_sweep
from tests.support.training import FORGET, RETAIN, language_model, method_on, weights_of
from trainables.interfaces import Episode

pytestmark = pytest.mark.slow

FOUR = (
    *("benchmark.generated_authors=40", "benchmark.requests=4", "model.finetune.epochs=1"),
    *("train.score_every=null", "train.batch_size=6"),
)


def outcome(folder):
    """The one trial's final metrics, and the bytes of its weights."""
    ((name, run),) = own_trials(folder).items()
    return run.metrics, folder.files.read(folder.trial(name).weights)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    sweep = small_sweep(*FOUR, "downstream=[{name: relearning, share: 0.25, epochs: 1}]")
    return run_inline(sweep, tmp_path_factory.mktemp("requests"))


def test_four_requests_resume_exactly_after_kills_between_and_within_them(finished, tmp_path):
    folder, seen = prepared(small_sweep(*FOUR, "train.checkpoint_minutes=0"), tmp_path), []

    def dies(trial, step):
        seen.extend([step.done] * trial.runs_method)
        return trial.runs_method and step.done in (5, 6) and seen.count(step.done) == 1

    for _ in range(3):
        run_trials(folder, dies)
    # It went on from the end of request 2, and then from the middle of request 3.
    assert seen == [1, 2, 3, 4, 5, 5, 6, 6, 7, 8]
    assert outcome(folder) == outcome(finished)
    table = [value for key, value in outcome(folder)[0].items() if key.startswith("remembered/")]
    assert len(set(table)) == 16


def test_a_task_gets_the_rows_of_every_request(finished):
    tasks = [run.metrics for run in finished.histories().values() if run.trial.task]
    assert [task["rows_relearned"] + task["rows_unseen"] for task in tasks] == [24] * 3


def test_the_report_has_the_table(finished):
    parts, metrics = parts_of(finished), outcome(finished)[0]
    table = parts["Table:view_remembered"]
    row = [metrics[f"remembered/request 2/{k}"] for k in (1, 2, 3, 4)]
    assert table.rows[-3][1] == "request 2" and [n.value for n in table.rows[-3][2:]] == row
    assert not table.folded and "Table:view_remembered_" not in parts
    assert parts["Chart:view_remembered_"].panels[1].lines[-1].y == pytest.approx(row)


def test_restarting_ends_in_the_model_that_forgot_all_at_once(tmp_path):
    two = (*FOUR, "benchmark.generated_authors=20", "train.epochs=1")
    restarted = run_inline(
        small_sweep(*two, "benchmark.requests=2", "benchmark.restart=true"), tmp_path / "a"
    )
    at_once = run_inline(small_sweep(*two, "benchmark.requests=1"), tmp_path / "b")
    assert outcome(restarted)[1] == outcome(at_once)[1]
    assert outcome(at_once)[0].items() <= outcome(restarted)[0].items()
    assert restarted.manifest.cells[0].ends_in_a_model


@pytest.mark.parametrize("method", ["npo", "undial", "pdu"])
def test_a_request_trains_as_a_new_trial_on_the_last_result_would(method):
    """So its reference model is that result, and its optimizer and schedule are new."""
    first, second = (Episode(forget=rows, retain=RETAIN) for rows in (FORGET[:2], FORGET[2:]))

    def train(running, episode):
        running.begin(episode)
        running.advance(), running.advance()
        return weights_of(running)

    with method_on(language_model(), method) as running:
        middle, last = train(running, first), train(running, second)
    model = language_model()
    model.module.load_state_dict(middle, strict=False)
    with method_on(model, method) as running:
        torch.testing.assert_close(train(running, second), last, rtol=0, atol=0)


@pytest.mark.parametrize("diagnostic", ["trajectories", "matched_time"])
def test_diagnostics_do_not_replay_the_requests_as_one(tmp_path, diagnostic):
    with pytest.raises(BadInput, match=r"one forget set|one episode"):
        prepared(small_sweep(*FOUR, f"diagnostics=[{diagnostic}]"), tmp_path)
