"""MLflow's own pages, on this machine only."""

import os
import subprocess
import sys

from sweep_service.tracking.address import QUIET_MLFLOW

# Its job runner would start a dozen more processes, for features that a sweep does not use.
_LEAN = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def serve(uri: str, port: int, scratch: str) -> int:
    """Until it is stopped. Returns its exit code."""
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--backend-store-uri", uri, "--artifacts-destination", scratch]
    # `-m` imports from the working directory, which may be a run folder of someone else's.
    with subprocess.Popen(command, cwd=scratch, env=os.environ | QUIET_MLFLOW | _LEAN) as server:
        try:
            return server.wait()
        finally:
            server.terminate()
