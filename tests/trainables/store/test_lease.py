import os
import socket
import time
from unittest.mock import patch

import pytest

from search_spaces.errors import BadInput
from trainables.store import lease
from trainables.store.files.factory import open_files
from trainables.store.lease import HeldLease, Lease, LeaseLost, hold_lease, live_lease


@pytest.fixture
def files(tmp_path):
    return open_files(str(tmp_path))


def test_a_second_driver_is_refused_until_the_first_has_left(files):
    with (
        hold_lease(files),
        pytest.raises(BadInput, match=f"process {os.getpid()}"),
        hold_lease(files),
    ):
        pass
    assert live_lease(files) is None


@pytest.mark.parametrize(
    ("host", "pid", "age"),
    [
        (socket.gethostname(), 2**22 + 1, 0),
        (socket.gethostname(), os.getpid(), 10**6),  # Its number was given to a newer process.
        ("elsewhere", 1, 0),
        ("elsewhere", 1, -(10**6)),  # Its clock is far ahead.
    ],
    ids=["gone", "number reused", "elsewhere", "clock ahead"],
)
def test_a_dead_drivers_lease_does_not_block(files, monkeypatch, host, pid, age):
    monkeypatch.setattr(lease, "LIFE_SECONDS", 0.1 if host == "elsewhere" else 10**7)
    monkeypatch.setattr(lease, "RENEW_SECONDS", 0.1)
    dead = Lease(holder="dead", host=host, pid=pid, renewed=time.time() - age)
    files.write("leases/000007.json", dead.model_dump_json())
    with hold_lease(files):
        assert files.names("leases") == ["000007.json", "000008.json"]
    assert files.names("leases") == []


def test_a_damaged_lease_does_not_block_and_a_copy_of_one_stays(files):
    for name in ("000001.json", "000001 (copy).json"):
        files.write(f"leases/{name}", "{")
    with hold_lease(files):
        assert live_lease(files)
    assert files.names("leases") == ["000001 (copy).json"]


def test_a_driver_elsewhere_that_renews_is_respected(files, monkeypatch):
    with patch("socket.gethostname", return_value="elsewhere"):
        other = HeldLease(files, 1)

    def meanwhile(_):
        with patch("socket.gethostname", return_value="elsewhere"):
            other.renew()

    monkeypatch.setattr(time, "sleep", meanwhile)
    with pytest.raises(BadInput, match="on elsewhere"), hold_lease(files):
        pass


def test_a_driver_that_wakes_to_find_another_stops_and_leaves_its_lease(files, monkeypatch):
    sleeper = HeldLease(files, 1)
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    with hold_lease(files) as successor:
        for action in (sleeper.check, sleeper.release):
            with pytest.raises(LeaseLost):
                action()
        successor.renew()
