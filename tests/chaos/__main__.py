"""`make chaos [SEED=n]`: twenty kills of a sweep on a real cluster."""

import signal
import sys

from tests.chaos.storm import FULL, weather

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    print(weather(FULL, seed=int(sys.argv[1]) if sys.argv[1:] else 0))
