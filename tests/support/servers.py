"""Real PostgreSQL, MLflow, S3 and Ray servers, on loopback and with fresh secrets.

Each is a process group of its own, which is the only thing that `stop` ever signals.
"""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import requests

from sweep_service.tracking.store import QUIET_MLFLOW

BIN = Path(sys.executable).parent
PATH = os.pathsep.join([str(BIN), str(BIN.parent / "servers/bin"), os.environ["PATH"]])


def missing(*programs):
    return [name for name in programs if not shutil.which(name, path=PATH)]


def free_port():
    """Below the ports that the system hands out, one of which may be gone before a server binds."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def wait_for(condition, what, seconds=180, every=0.2):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if found := condition():
                return found
        time.sleep(every)
    raise TimeoutError(f"waited {seconds} s for {what}")


class Server:
    def __init__(self, command, log, environment, **options):
        self._command, self._log = [str(word) for word in command], log
        self._options = {"env": environment, "start_new_session": True, **options}
        self.start()

    def start(self):
        with self._log.open("a") as log:
            self.process = psutil.Popen(self._command, stdout=log, stderr=log, **self._options)

    def family(self):
        with suppress(psutil.NoSuchProcess):
            return [self.process, *self.process.children(recursive=True)]
        return []

    def stop(self):
        """kill -9, also of the descendants that have left the group."""
        family = self.family()
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class Site(ExitStack):
    """Servers that share one environment, as the nodes of a cluster do."""

    def __init__(self):
        super().__init__()
        # A short path, since Ray's sockets go below it.
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="s", dir="/tmp")))
        self.root.chmod(0o755)
        (self.root / "logs").mkdir()
        # With this file Ray takes the cloud to be known, and asks no metadata address.
        (self.root / "ray_bootstrap_config.yaml").write_text("{}")
        self.secrets = {
            name: secrets.token_hex(16)
            for name in ("RAY_AUTH_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "HF_TOKEN")
        }
        self.environment = os.environ | QUIET_MLFLOW | self.secrets
        self.environment |= {
            "PATH": PATH,
            "HOME": str(self.root),
            "HF_HUB_OFFLINE": "1",
            "AWS_ACCESS_KEY_ID": "sweeper",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "RAY_AUTH_MODE": "token",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "REPORTER_UPDATE_INTERVAL_MS": "600000",  # Ray's charts of load, which nobody sees.
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:1/",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }

    def __exit__(self, kind, *details):
        logs = [*self.root.glob("logs/*"), *self.root.glob("r/session_latest/logs/job-driver-*")]
        for log in logs if kind else ():
            print(f"--- {log.name}", log.read_text(errors="replace")[-1500:], sep="\n")
        return super().__exit__(kind, *details)

    def serve(self, name, *command, **options):
        options = {"cwd": self.root} | options
        server = Server(command, self.root / f"logs/{name}.log", self.environment, **options)
        self.callback(server.stop)
        return server

    def s3(self):
        """Returns the settings by which a client finds it. Its bucket is `sweeps`."""
        from s3fs import S3FileSystem

        (self.root / "s3").mkdir()
        key, secret = self.environment["AWS_ACCESS_KEY_ID"], self.secrets["AWS_SECRET_ACCESS_KEY"]
        user = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}]}
        (self.root / "s3.json").write_text(
            json.dumps({"identities": [user | {"actions": ["Admin"]}]})
        )
        port = free_port()
        ports = [
            f"-{part}.port{kind}={port if (part, kind) == ('s3', '') else free_port()}"
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        ]
        self.s3_server = self.serve(
            "s3", "weed", "server", "-s3", "-dir=s3", "-s3.config=s3.json", *ports, *_WEED
        )
        self.environment["AWS_ENDPOINT_URL"] = endpoint = f"http://127.0.0.1:{port}"
        wait_for(lambda: requests.get(endpoint, timeout=5).status_code == 403, "S3")
        store = S3FileSystem(key=key, secret=secret, endpoint_url=endpoint)
        wait_for(lambda: store.makedirs("sweeps", exist_ok=True) or True, "a bucket")
        wait_for(lambda: store.pipe_file("sweeps/ready", b"x" * 10_000), "a volume")
        return {k: v for k, v in self.environment.items() if k.startswith("AWS_")}

    def postgres(self):
        """Returns a URI without the password, which is in PGPASSWORD."""
        data, port, password = self.root / "postgres", free_port(), self.root / "password"
        data.mkdir()
        password.write_text(self.secrets["PGPASSWORD"])
        # PostgreSQL refuses to run as root.
        user = {"user": "nobody"} if os.geteuid() == 0 else {}
        if user:
            shutil.chown(data, **user)
        init = ["initdb", "-D", data, "-U", "mlflow", "-A", "scram-sha-256", "--pwfile", password]
        subprocess.run(
            init, env=self.environment, cwd=data, check=True, capture_output=True, **user
        )
        self.serve(
            "postgres", "postgres", "-D", data, "-p", port, "-h", "127.0.0.1", "-k", "", **user
        )
        wait_for(
            lambda: socket.create_connection(("127.0.0.1", port)).close() or True, "PostgreSQL"
        )
        return f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"

    def mlflow(self, database):
        port = free_port()
        command = ["mlflow", "server", "--workers", 1, "--host", "127.0.0.1", "--port", port]
        server = self.serve("mlflow", *command, "--backend-store-uri", database)
        return server, f"http://127.0.0.1:{port}"

    def ray_head(self, cpus):
        """Sets `head`, the server, and `jobs`, the address of its Jobs API."""
        port, dashboard = free_port(), free_port()
        self.ray_address = f"127.0.0.1:{port}"
        options = [
            "--head",
            "--port",
            port,
            "--dashboard-port",
            dashboard,
            "--temp-dir",
            self.root / "r",
        ]
        self.head = self._ray("head", cpus, *options, "--ray-client-server-port", free_port())
        self.jobs = f"http://127.0.0.1:{dashboard}"
        self.environment["RAY_API_SERVER_ADDRESS"] = self.jobs
        wait_for(lambda: self.head.process.poll() is not None or self.ray_nodes(), "Ray's head")
        if self.head.process.returncode is not None:  # `ray start` can time out on its own node.
            self.head.start()
            wait_for(self.ray_nodes, "Ray's head")

    def ray_worker(self, name, cpus, *options, within=()):
        return self._ray(name, cpus, "--address", self.ray_address, *options, within=within)

    def ray_nodes(self):
        token = {"Authorization": f"Bearer {self.secrets['RAY_AUTH_TOKEN']}"}
        answer = requests.get(f"{self.jobs}/api/v0/nodes", headers=token, timeout=30)
        answer.raise_for_status()
        return sum(node["state"] == "ALIVE" for node in answer.json()["data"]["result"]["result"])

    def _ray(self, name, cpus, *options, within=()):
        # Port 0 lets the system choose, so that nodes on one machine do not collide.
        ports = ["--min-worker-port=0", "--max-worker-port=0", "--dashboard-agent-listen-port"]
        resources = [
            "--num-cpus",
            cpus,
            "--resources",
            '{"TPU": 0}',
            "--object-store-memory",
            10**8,
        ]
        return self.serve(
            name,
            *within,
            "python",
            "-c",
            _RAY,
            "start",
            "--block",
            "--include-log-monitor=false",  # It polls, and no driver here reads the workers' logs.
            *resources,
            *ports,
            free_port(),
            *options,
        )


# The `ray` command refuses to start a worker under the setting that keeps Ray on loopback.
_RAY = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda address=None: "127.0.0.1"
main()
"""
_WEED = (
    "-ip=127.0.0.1",
    "-ip.bind=127.0.0.1",
    "-s3.ip.bind=127.0.0.1",
    "-s3.iam=false",
    "-master.telemetry=false",
    "-master.volumeSizeLimitMB=200",
    "-volume.max=100",
    "-s3.port.iceberg=0",
)
