"""The `sweep` command, as a user runs it."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from click.testing import CliRunner

from sweep_service.cli import main
from tests.support.sweeps import SMALL

SWEEP = str(Path(sys.executable).with_name("sweep"))
OFFLINE = os.environ | {"HF_HUB_OFFLINE": "1"}
QUICK = (*SMALL, "model.original=tiny-random", "model.retrain=tiny-random")

# Loaded by every Python process of the sweep. It stops a look-up or connection before it is made.
GUARD = """
import os, sys

def guard(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        with open(os.environ["STRAY_HOSTS"], "a") as log:
            print(host, sys.argv[0], file=log)
        raise OSError("not loopback")

sys.addaudithook(guard)
"""


def sweep(*words, env=OFFLINE, **options):
    command = [SWEEP, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=900, **options)


def copy_trouble_lab(folder):
    shutil.copy(Path(__file__).with_name("trouble_lab.py"), folder)
    return folder


def trouble_cells(*names):
    listed = ", ".join(f"{{name: 'trouble_lab:{name}', label: {name}}}" for name in names)
    return f"cells.method=[{listed}]"


def watched(tmp_path, *words):
    """Run a sweep, noting where its processes listen and whom they try to reach."""
    (tmp_path / "sitecustomize.py").write_text(GUARD)
    (tmp_path / "stray").touch()
    environment = OFFLINE | {"PYTHONPATH": str(tmp_path), "STRAY_HOSTS": str(tmp_path / "stray")}
    addresses, family = set(), set()
    with (tmp_path / "stdout").open("w") as stdout, (tmp_path / "stderr").open("w") as stderr:
        driver = psutil.Popen(
            [SWEEP, *map(str, words)], stdout=stdout, stderr=stderr, env=environment
        )
        while driver.poll() is None:
            family |= {driver, *driver.children(recursive=True)}
            for process in family:
                with suppress(psutil.Error):
                    sockets = process.net_connections()
                    addresses |= {
                        end.ip for each in sockets for end in (each.laddr, each.raddr) if end
                    }
            time.sleep(1)
    assert driver.returncode == 0, (tmp_path / "stderr").read_text()
    assert (tmp_path / "stray").read_text() == ""
    assert addresses and addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert survivors(family) == []
    return (tmp_path / "stdout").read_text()


def survivors(processes, seconds=20):
    _, alive = psutil.wait_procs(processes, timeout=seconds)
    return [each for each in alive if each.status() != psutil.STATUS_ZOMBIE]


def invoke(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
