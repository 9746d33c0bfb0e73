"""`sweep list` and `sweep logs`, and the advice in messages."""

import ast
import json
import logging
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from sweep_service.cli.advice import without_out_option
from tests.support.commands import OFFLINE, invoke, sweep
from tests.support.invented_results import ONE_RATE, grid, invented
from tests.support.manual import ROOT
from trainables.store.controls import ProgressRecord, write_progress
from trainables.store.lease import hold_lease
from trainables.store.records import Outcome
from trainables.store.trial_log import HEAD_CHARACTERS, TAIL_CHARACTERS, TrialLog, read_logs
from trainables.tune.output import copying_output


def test_list_finds_sweeps_in_every_state_and_passes_over_other_folders(tmp_path):
    cells = grid(ONE_RATE, method="a")
    invented(tmp_path / "done", cells)
    # Two references, and then one trial of three and half of the next.
    running = invented(tmp_path / "team/running", cells, steps=5)
    write_progress(running.files, ProgressRecord(seconds_left=600))
    invented(tmp_path / "damaged", cells, steps=0).files.write("manifest.json", "{")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/manifest.json").write_text("{}")
    with hold_lease(running.files):
        sweeps = json.loads(invoke("list", tmp_path, "--json").stdout)["sweeps"]
        assert re.search(r"running +1/3 +10 min", invoke("list", tmp_path).stdout)
        assert "about 10 min left" in invoke("status", tmp_path / "team/running").stdout
    assert [(s["out"], s["state"], s["progress"], s["seconds_left"]) for s in sweeps] == [
        (f"{tmp_path}/damaged", "unreadable", None, None),
        (f"{tmp_path}/done", "completed", {"done": 3, "total": 3, "unit": "trial"}, 0),
        (f"{tmp_path}/team/running", "running", {"done": 1, "total": 3, "unit": "trial"}, 600),
    ]
    assert invoke("list", tmp_path / "nowhere").exit_code == 2


@pytest.fixture
def begun(tmp_path):
    folder = invented(tmp_path, grid(ONE_RATE, method="a"), steps=3)
    return folder, list(folder.histories())[-1]


def test_logs_show_each_rank_and_attempt_with_its_traceback(begun, monkeypatch, capsys):
    folder, name = begun
    monkeypatch.setenv("LAB_TOKEN", "hunter2hunter2")
    for stream in ("stdout", "stderr"):  # So that they are put back.
        monkeypatch.setattr(sys, stream, getattr(sys, stream))
    logger = logging.Logger("plug-in")
    for attempt, rank in ((1, 0), (1, 1), (2, 0)):
        with copying_output(TrialLog(folder.files, name, attempt, rank)):
            if not logger.handlers:
                logger.addHandler(logging.StreamHandler())
            print(f"\x1b]0;title\x07{attempt}.{rank} hunter2hunter2")
            logger.warning("logged in %s.%s", attempt, rank)
    print("between trials")
    assert "1.1 hunter2hunter2" in capsys.readouterr().out  # Ray's own log has it too.
    folder.trial(name).end(1, Outcome(state="failed", reason="KeyError", traceback="in my_lab.py"))

    assert invoke("logs", folder.files.url, "--trial", name).stdout.splitlines() == [
        *("--- attempt 1, rank 0", "]0;title1.0 [secret]", "logged in 1.0"),
        *("--- attempt 1, rank 1", "]0;title1.1 [secret]", "logged in 1.1"),
        *("--- attempt 1 failed: KeyError", "in my_lab.py"),
        *("--- attempt 2, rank 0", "]0;title2.0 [secret]", "logged in 2.0"),
    ]
    assert not any(b"hunter2" in folder.files.read(path) for path in folder.files.sizes())
    assert name in invoke("logs", folder.files.url).stdout
    for wrong in (name[:-1], "../cells"):
        refused = invoke("logs", folder.files.url, "--trial", wrong)
        assert refused.exit_code == 2 and "unknown trial" in refused.stderr


def test_a_long_log_keeps_both_ends_and_no_part_of_a_secret_at_a_cut(begun, monkeypatch):
    folder, name = begun
    monkeypatch.setenv("LAB_TOKEN", secret := "QWERTYUIOPZXCVBNM")
    log = TrialLog(folder.files, name, 1, 0)
    for text in ("first \udc80", *[secret * 1000] * 100, "last"):
        log.write(text)
    log.save()
    text = read_logs(folder.files, name)[1, 0]
    assert text.startswith("first") and text.endswith("last") and not re.search("[A-Z]", text)
    left_out = len("first ?last") + 100_000 * len("[secret]") - HEAD_CHARACTERS - TAIL_CHARACTERS
    assert f"[{left_out:,} characters left out]" in text
    assert len(text) < HEAD_CHARACTERS + TAIL_CHARACTERS + 100


def test_resume_does_not_advise_an_option_that_only_run_takes(begun):
    folder, _ = begun
    folder.files.remove("manifest.json")
    resumed, run = (
        invoke("resume", folder.files.url),
        invoke("run", "smoke", "--out", folder.files.url),
    )
    assert resumed.exit_code == 2 and "again in a new folder" in resumed.stderr
    assert "with another --out" in run.stderr


def test_every_advice_on_out_that_resume_can_meet_has_another_wording():
    places = ("trainables", "sweep_service/run/admission", "sweep_service/cluster/survey.py")
    paths = [p for place in places for p in [*(ROOT / place).rglob("*.py"), ROOT / place]]
    paths.append(ROOT / "sweep_service/run/resume.py")
    sources = (path.read_text("utf-8") for path in paths if path.is_file())
    nodes = [node for text in sources if "--out" in text for node in ast.walk(ast.parse(text))]
    docstrings = [node.value for node in nodes if isinstance(node, ast.Expr)]
    texts = [str(n.value) for n in nodes if isinstance(n, ast.Constant) and n not in docstrings]
    assert len(advice := [text for text in texts if "--out" in text]) > 5
    assert [
        t for t in map(without_out_option, advice) if "--out" in t and "sweep run" not in t
    ] == []


@pytest.mark.slow
def test_the_token_is_blamed_only_by_a_cluster_that_wants_one(tmp_path):
    class JobsApi(BaseHTTPRequestHandler):
        def do_GET(self):
            is_known = self.path == "/api/version"
            self.send_response(401 if server.wants_token else 200 if is_known else 404)
            self.end_headers()
            self.wfile.write(b'{"ray_version": "2.61.0"}' if is_known else b"does not exist")

        def log_message(self, *_):
            pass

    def complaint():
        others = {name: value for name, value in OFFLINE.items() if not name.startswith("RAY_")}
        address = f"http://127.0.0.1:{server.server_port}"
        result = sweep("logs", "typo", "--address", address, env=others | {"HOME": str(tmp_path)})
        assert result.returncode == 2
        return result.stderr

    with HTTPServer(("127.0.0.1", 0), JobsApi) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.wants_token = False
        assert "knows no job 'typo'" in complaint()
        server.wants_token = True
        assert "RAY_AUTH_TOKEN" in complaint()
        server.shutdown()
        server.socket.shutdown(2)  # It keeps the port, and refuses connections.
        assert "Start the cluster" in (said := complaint()) and "token" not in said.lower()
