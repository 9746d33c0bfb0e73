import errno
import socket

import pytest
import ray

from trainables.tune.rank import Rank


def test_trials_on_one_node_each_hold_a_port_of_their_own(monkeypatch):
    # By name, since ranks at a numeric loopback address meet in a file.
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "localhost")
    leaders = [Rank(rank=0, size=2, threads=1, gpu=False) for _ in range(2)]
    ports = {leader.rendezvous("unused").port for leader in leaders}
    assert len(ports) == 2
    for port in ports:
        with pytest.raises(OSError, check=lambda error: error.errno == errno.EADDRINUSE):
            socket.create_server(("localhost", port))
    for leader in leaders:
        socket.close(leader._listener)
