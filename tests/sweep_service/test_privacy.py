"""Nothing private leaves the run folder unless the user asks."""

import json
import shutil
import socket
from pathlib import Path

import pytest
from click.testing import CliRunner

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import Tracking
from sweep_service.cli import main
from sweep_service.privacy import has_private_rows, redacted_cautions, redacted_reason
from sweep_service.reporting.render import pages
from sweep_service.run.admission.checks import check_folder
from sweep_service.tracking import store, tracker
from tests.support.invented_results import cell, invented, marked, parts_of
from tests.support.plugins import Stream
from tests.support.scripted_trials import cell_of
from tests.support.sweeps import small_sweep
from trainables.runtime.failures import AttemptEnded, error_outcome
from trainables.runtime.quote_detection import notes_without_quotes
from trainables.store.folder import RunFolder
from trainables.store.records import History, Manifest, Outcome, Trial

pytestmark = pytest.mark.slow

SECRET = "zebra4711"
OWN = {"name": "own", "forget": "/rows/forget.csv", "retain": "/rows/retain.csv"}


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr(
        pages, "draw_chart", lambda chart: {"png": b"\x89PNG" + bytes(20), "pdf": b""}
    )


def holding(root, *places):
    files = (file for place in places for file in [root / place, *(root / place).rglob("*")])
    return {e.name for e in files if e.is_file() and SECRET.encode() in e.read_bytes()}


def sweep(*words):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


@pytest.mark.parametrize(("task", "is_shown"), [("relearning", True), ("lab.tasks:Probe", False)])
@pytest.mark.parametrize("state", ["failed", "completed"])
def test_a_plug_in_tasks_message_is_withheld_even_on_public_rows(task, is_shown, state):
    manifest = Manifest(id="id", name="sweep", versions={}, cells=[cell_of()])
    trial = Trial(id="task", cell="cell", stage="downstream", total=1, task=task)
    history = History(trial, 1, outcome=Outcome(state=state, reason=f"KeyError: {SECRET}"))
    assert (SECRET in redacted_reason(manifest, history)) == is_shown


def talkative(path, benchmark=OWN, quote_rows=False, method="npo"):
    """The secret is in a generation, an exhibit, a caution and an error."""

    def script(own, trial, done):
        if trial.lr == 1e-3:
            return error_outcome(KeyError(SECRET), "bad_input")
        asked = {"side": "forget", "question": "Code?", "answer": SECRET, "generation": SECRET}
        exhibits = {"generations": [asked], "dreams": [{"dream": SECRET, "reward": 0.25}]}
        return marked(trial, done) | {"exhibits": exhibits}

    settings = {"benchmark": benchmark, "method": method, "seeds": [0]}
    caution = f"2 texts are cut at 8 tokens, such as the row that begins '{SECRET}'"
    cells = [cell({}, settings, cautions=(caution,), total=1)]
    return invented(path, cells, script, quote_rows=quote_rows)


@pytest.mark.parametrize(
    ("benchmark", "private"),
    [
        ("tofu", False),
        ({"name": "squad", "data": "generated"}, False),
        ({"name": "tofu", "data": "/rows"}, True),
        ({"name": "squad", "practice": {"data": "/rows.json"}}, True),
        ({"name": "mathematics", "training": {"data": "/rows.json"}}, True),
        ({"name": "streamed_context", "filler": "/diary.txt"}, True),
        (OWN | {"forget": {"dataset": "lab/a"}, "retain": {"dataset": "lab/b"}}, True),
        ("lab:Benchmark", True),
    ],
)
def test_only_published_and_invented_rows_are_public(benchmark, private):
    assert has_private_rows(cell({}, {"benchmark": benchmark})) == private


@pytest.mark.parametrize("benchmark", [OWN, "lab:Benchmark"])
def test_private_rows_are_shown_only_while_the_user_asks(tmp_path, benchmark):
    talkative(tmp_path, benchmark)
    assert SECRET in sweep("report", tmp_path, "report.quote_rows=true")
    quoting = {"generations.csv", "exhibit_dreams.tex", "trials.md", "report.html", "report.json"}
    assert holding(tmp_path, "report") >= quoting

    said = sweep("report", tmp_path) + sweep("status", tmp_path, "--json")
    assert SECRET not in said and not holding(tmp_path, "report")
    assert "KeyError" in said
    pointer = next(word for word in said.split() if word.startswith("trials/")).rstrip(".")
    assert SECRET in (tmp_path / pointer).read_text()


def test_public_rows_are_quoted(tmp_path):
    assert SECRET in parts_of(talkative(tmp_path, "tofu"))["Table:generations"].rows[0]


def test_of_private_exhibits_only_a_built_in_methods_numbers_are_shown(tmp_path):
    table = parts_of(talkative(tmp_path / "a"))["Table:exhibit_dreams"]
    assert (table.header[2:], table.rows[0][2:]) == (["reward"], ["0.2500"])
    assert "Table:exhibit_dreams" not in parts_of(talkative(tmp_path / "b", method="lab:loss"))


@pytest.mark.parametrize("asked", [False, True])
def test_a_methods_own_data_is_private_on_a_public_benchmark_too(tmp_path, asked):
    method = {"name": "lab:loss", "data": "/rows/mine.csv"}
    parts = parts_of(talkative(tmp_path, "tofu", asked, method))
    assert ("Table:exhibit_dreams" in parts) == asked
    assert (SECRET in str(parts["Table:trials"].rows)) == asked


def test_a_plug_ins_caution_is_shown_unless_it_quotes():
    notes = ("two rows are short", "bbbb  BBBB is repeated", "a row begins 'aa'")
    clean = notes_without_quotes(notes, Stream())
    assert clean == notes[:1]
    shown = redacted_cautions(cell({}, cautions=notes, harmless_cautions=clean), quote_rows=False)
    assert shown[0] == notes[0] and len(shown) == 2 and "manifest.json" in shown[1]


def test_what_ray_logs_of_a_failure_quotes_nothing():
    assert SECRET not in str(AttemptEnded(error_outcome(KeyError(SECRET))))


def test_mlflow_keeps_no_row_and_no_file_of_the_users_unless_the_sweep_asks(tmp_path):
    from mlflow import MlflowClient

    run = tmp_path / "run"
    talkative(run, quote_rows=True)
    sweep("report", run), sweep("sync", run)
    assert "generations.csv" in holding(run, "artifacts")
    talkative(run, quote_rows=False)

    copy = shutil.copytree(run, tmp_path / "copy")
    sweep("report", copy)
    assert not holding(copy, "report", "artifacts") and holding(run, "artifacts")
    client = MlflowClient(f"sqlite:///{copy}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("sweep").experiment_id])
    assert SECRET not in str([run.data.tags for run in runs])

    sweep("report", run, "report.quote_rows=true")
    (run / "report/my notes.txt").write_text(SECRET)
    sweep("sync", run)
    assert list(run.glob("artifacts/*/artifacts/report/tables/winners.csv"))
    assert not holding(run, "artifacts") and (run / "report/my notes.txt").exists()


def test_an_old_folders_credentials_are_not_reported(tmp_path):
    run = shutil.copytree(Path(__file__).parents[1] / "formats/version-2", tmp_path / "run")
    uri = f"http://me@lab:{SECRET}@host.invalid/?access_token={SECRET}"
    manifest = json.loads((run / "manifest.json").read_text())
    manifest["tracking"]["uri"] = uri
    manifest["cells"][0]["settings"]["method"] = {"name": "lab:loss", "teacher": uri}
    manifest["cells"][0]["axes"]["method"] = f"lab:loss(teacher={uri})"
    (run / "manifest.json").write_text(json.dumps(manifest))
    stored = (run / "sweep.yaml").read_text()
    (run / "sweep.yaml").write_text(stored.replace("uri: null", f"uri: {uri}"))
    said = sweep("report", run) + sweep("status", run, "--json") + sweep("ui", run)
    assert SECRET not in said and not holding(run, "report")
    assert "uri: http://host.invalid/\n" in (run / "report/sweep.yaml").read_text()


def test_a_credential_among_a_plug_ins_arguments_is_refused_unquoted(tmp_path):
    given = small_sweep(f"cells.method=[{{name: 'lab:loss', teacher: 'https://{SECRET}@host/v1'}}]")
    with pytest.raises(BadInput, match=r"only https://host/v1 is known") as refusal:
        check_folder(RunFolder(str(tmp_path)), given)
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize(
    "uri", ["http://{server}/?access_token={secret}", "sqlite:///{path}/a.db?timeout={secret}!"]
)
def test_a_librarys_error_does_not_echo_the_address(tmp_path, uri):
    with socket.socket() as closed, pytest.raises(LookupError) as caught:
        closed.bind(("127.0.0.1", 0))
        server = f"127.0.0.1:{closed.getsockname()[1]}"
        uri = uri.format(server=server, secret=SECRET, path=tmp_path)
        tracker.sync(talkative(tmp_path), Tracking(uri=uri))
    assert SECRET not in store.describe_error(caught.value)


def test_an_address_in_the_wrong_place_is_refused_without_its_password():
    done = CliRunner().invoke(main, ["ui", "runs/a", "tracking.uri=postgresql://me:XX@db/runs"])
    assert done.exit_code == 2
    assert "(tracking.uri=postgresql://me@db/runs)" in done.output
