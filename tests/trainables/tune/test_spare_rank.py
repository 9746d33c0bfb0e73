import subprocess
import sys

import pytest

PROGRAM = """
import sys, time
from trainables.tune.spare_rank import SpareRank
SpareRank.follow(None, int(sys.argv[1]))
print("following", flush=True)
time.sleep(600)
"""


@pytest.mark.slow
def test_a_spare_rank_ends_when_its_trainable_is_killed():
    trainable = subprocess.Popen(["sleep", "600"])
    command = [sys.executable, "-c", PROGRAM, str(trainable.pid)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as rank:
        try:
            assert rank.stdout.readline() == "following\n" and rank.poll() is None
            trainable.kill()  # Nobody waits for it, so it stays a zombie.
            assert rank.wait(60) == 0
        finally:
            rank.kill(), trainable.kill(), trainable.wait()
