"""MLflow's web UI, served to this machine only."""

import os
import socket
import subprocess
import sys

from search_spaces.errors import BadInput
from sweep_service.tracking.store import QUIET_MLFLOW

# MLflow's job runner would start a dozen more processes, for features that a sweep does not use.
_NO_JOBS = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}


def check_port(port: int) -> None:
    """On a port that is taken, the printed address would open another server's runs."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise BadInput(f"--port: {port} cannot be used ({reason}); choose another") from None


def serve(uri: str, port: int, scratch: str) -> int:
    """Run the server until it is stopped, and return its exit code."""
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1", "--host", "127.0.0.1"]
    command += ["--port", str(port), "--backend-store-uri", uri, "--artifacts-destination", scratch]
    # A line for each request would push the printed address off the screen.
    command += ["--uvicorn-opts", "--log-level warning"]
    # `-m` imports from the working directory, which may be a run folder of someone else's.
    with subprocess.Popen(command, cwd=scratch, env=os.environ | QUIET_MLFLOW | _NO_JOBS) as server:
        try:
            return server.wait()
        finally:
            server.terminate()
