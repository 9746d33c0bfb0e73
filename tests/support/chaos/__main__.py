"""`make chaos [SEED=n]`: twenty kills of a sweep on a real cluster."""

import os
import signal
import sys

from tests.support.chaos.scenario import FULL, run_scenario
from tests.support.servers import Site

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are stopped.
    os.environ["SWEEP_CACHE"] = "off"
    with Site() as site:
        os.environ.update(site.s3())
        site.ray_head(cpus=1)
        print(run_scenario(site, FULL, seed=int(sys.argv[1]) if sys.argv[1:] else 0))
