"""The deployment files, as far as they can be checked without Docker or Kubernetes."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft4Validator

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SECRETS = {
    name: f"value-of-{name}"
    for name in ["RAY_AUTH_TOKEN", "POSTGRES_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY"]
}


def load(path):
    # The CRDs run to megabytes, which takes the pure Python loader many seconds.
    return yaml.load(path.read_text(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))


def manifest(kind):
    return load(DEPLOY / "kuberay" / f"{kind}.yaml")


def closed(schema):
    """A CRD's schema that refuses the unknown fields which Kubernetes would drop."""
    schema = dict(schema)
    if "properties" in schema:
        schema["properties"] = {key: closed(value) for key, value in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    for key in ["items", "additionalProperties"]:
        if isinstance(schema.get(key), dict):
            schema[key] = closed(schema[key])
    return schema


@pytest.mark.parametrize("kind", ["raycluster", "rayjob"])
def test_kuberay_accepts_the_manifest_and_would_refuse_a_misspelling(shared, kind):
    crd = load(shared / "kuberay" / f"ray.io_{kind}s.yaml")["spec"]
    document = manifest(kind)
    assert document["kind"] == crd["names"]["kind"]
    versions = {f"{crd['group']}/{version['name']}": version for version in crd["versions"]}
    schema = versions[document["apiVersion"]]["schema"]["openAPIV3Schema"]
    validator = Draft4Validator(closed(schema))
    assert [f"{e.json_path}: {e.message}" for e in validator.iter_errors(document)] == []

    misspelt = json.loads(json.dumps(document).replace("secretRef", "secretReff"))
    assert not validator.is_valid(misspelt)


def test_the_job_runs_on_the_same_cluster():
    assert manifest("rayjob")["spec"]["rayClusterSpec"] == manifest("raycluster")["spec"]


def test_the_cluster_names_the_images_ray_and_asks_for_a_token():
    cluster = manifest("raycluster")["spec"]
    assert f"ray=={cluster['rayVersion']}" in (ROOT / "constraints.txt").read_text().split()
    assert cluster["authOptions"]["mode"] == "token"


@pytest.fixture(scope="module")
def compose():
    """Runs `compose config` on the given variables alone, whatever the shell and .env hold."""
    path = os.pathsep.join([os.environ["PATH"], str(ROOT / ".venv/servers/bin")])
    base = {"PATH": path, "HOME": str(Path.home())}

    def works(command):
        if not shutil.which(command[0], path=path):
            return False
        version = subprocess.run([*command, "version"], env=base, capture_output=True)
        return version.returncode == 0

    command = next(filter(works, [["docker", "compose"], ["docker-compose"]]), None)
    if command is None:
        pytest.skip("needs `docker compose` or docker-compose, on PATH or in .venv/servers/bin")

    def config(variables, *overlays):
        files = [f"--file={DEPLOY / name}" for name in ["compose.yaml", *overlays]]
        arguments = [*command, f"--env-file={os.devnull}", *files, "config", "--format=json"]
        return subprocess.run(arguments, env=base | variables, capture_output=True, text=True)

    return config


def services_of(result):
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)["services"]


@pytest.fixture(scope="module", params=[[], ["compose.gpu.yaml"]], ids=["cpu", "gpu"])
def services(compose, request):
    return services_of(compose(SECRETS, *request.param))


@pytest.mark.parametrize("empty", [False, True], ids=["unset", "empty"])
@pytest.mark.parametrize("secret", SECRETS)
def test_compose_refuses_to_start_without_a_secret(compose, secret, empty):
    others = {name: value for name, value in SECRETS.items() if name != secret}
    result = compose(others | ({secret: ""} if empty else {}))
    assert result.returncode != 0
    assert re.search(f"{secret} .*docs/how-to/deploy.md", result.stderr)


def test_ports_are_published_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port.get("host_ip") for port in ports} == {"127.0.0.1"}
    assert [name for name, service in services.items() if "network_mode" in service] == []


def test_secrets_are_only_in_the_environment_of_those_who_need_them(services):
    def holders(secret):
        return {name for name, service in services.items() if secret in json.dumps(service)}

    nodes = {"ray-head", "ray-worker"}
    assert {name: holders(value) for name, value in SECRETS.items()} == {
        "RAY_AUTH_TOKEN": nodes,
        "POSTGRES_PASSWORD": {"postgres", "mlflow"},
        "S3_ACCESS_KEY": nodes | {"s3", "bucket"},
        "S3_SECRET_KEY": nodes | {"s3", "bucket"},
    }
    elsewhere = json.dumps([service | {"environment": None} for service in services.values()])
    assert [name for name, value in SECRETS.items() if value in elsewhere] == []


def test_a_hub_token_reaches_every_node_and_the_shells_aws_keys_reach_none(compose):
    services = services_of(compose(SECRETS | {"HF_TOKEN": "hub", "AWS_SECRET_ACCESS_KEY": "own"}))
    for node in ["ray-head", "ray-worker"]:
        assert services[node]["environment"]["HF_TOKEN"] == "hub"
        assert services[node]["environment"]["AWS_SECRET_ACCESS_KEY"] == SECRETS["S3_SECRET_KEY"]
