import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest

from search_spaces.errors import BadInput
from sweep_service.cli.commands import run
from sweep_service.run import notification
from sweep_service.run.notification import Ending, Notifier
from sweep_service.stopping import Stopped
from tests.support.commands import invoke, survivors
from trainables.store.redaction.secrets import redact

NAME = "$(touch pwned)`touch pwned`'; touch pwned; <!channel> <http://x|y>"
ENDING = Ending(NAME, "/runs/a", "completed")


@pytest.fixture
def server():
    """`/STATUS/…` answers with that status, and `/0/…` never does."""
    received, ended = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if not (status := int(self.path.split("/")[1])):
                return ended.wait()
            self.send_response(status)
            self.send_header("Location", "/200/elsewhere")
            return self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        server.url, server.received = f"http://127.0.0.1:{server.server_port}", received
        yield server
        ended.set()
        server.shutdown()


def warnings_of(command=None, webhook=None):
    warnings = []
    Notifier(command, webhook).send(ENDING, warnings.append)
    return " ".join(warnings)


def test_the_name_reaches_a_command_and_a_webhook_as_text(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = 'printf %s "$SWEEP_NAME" > name; echo $SWEEP_NAME > /dev/null; cat > document'
    assert warnings_of(command, f"{server.url}/200/hunter2") == ""
    assert sorted(path.name for path in tmp_path.iterdir()) == ["document", "name"]
    assert (tmp_path / "name").read_text() == NAME
    [document] = server.received
    assert document == json.loads((tmp_path / "document").read_text())
    assert (document["name"], document["out"], document["state"]) == (NAME, "/runs/a", "completed")
    assert "<" not in document["text"] and document["text"].count("`") == 4


@pytest.mark.parametrize("status", [307, 500])
def test_a_refusal_is_a_warning_without_the_address_and_no_redirect_is_followed(server, status):
    said = warnings_of("exit 3", f"{server.url}/{status}/hunter2")
    assert f"status {status}" in said and "exited with 3" in said and "hunter2" not in said
    assert len(server.received) == 1


def test_hooks_that_hang_are_given_up_with_their_children(server, monkeypatch):
    monkeypatch.setattr(notification, "TIMEOUT_SECONDS", 0.15)
    said = warnings_of("sleep 987.65 & wait", f"{server.url}/0/hunter2")
    assert "did not answer" in said and "was killed" in said
    sleepers = [
        p for p in psutil.process_iter(["cmdline"]) if "987.65" in (p.info["cmdline"] or ())
    ]
    assert survivors(sleepers) == []


def test_the_webhook_is_a_secret(monkeypatch):
    monkeypatch.setenv("SWEEP_WEBHOOK_URL", url := "https://chat.invalid/services/hunter2")
    assert redact(f"posting to {url}") == "posting to [secret]"
    assert "hunter2" not in repr(Notifier.from_environment(None))
    monkeypatch.setenv("SWEEP_WEBHOOK_URL", "chat.invalid/hunter2")
    with pytest.raises(BadInput, match="must be an https") as refusal:
        Notifier.from_environment(None)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("ending", "code", "states"),
    [
        ("completed", 0, ["completed"]),
        ("unfinished", 1, ["unfinished"]),
        (Stopped("a disk is full"), 1, ["stopped"]),
        (Stopped("received SIGINT", 130), 130, []),
        (BadInput("a private row"), 2, ["refused"]),
    ],
)
def test_each_ending_is_told_and_keeps_its_exit_code(server, monkeypatch, ending, code, states):
    def end(*_):
        if isinstance(ending, BaseException):
            raise ending
        return ending

    monkeypatch.setattr(run, "_run_and_print", end)
    monkeypatch.setenv("SWEEP_WEBHOOK_URL", f"{server.url}/500/hunter2")
    assert invoke("run", "smoke", "--notify-command", "exit 7").exit_code == code
    assert [document["state"] for document in server.received] == states
    assert "private" not in json.dumps(server.received)
