"""The driver, token and disk checks. The hub is a server on loopback."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import constants

from search_spaces.errors import BadInput
from trainables.runtime import node_checks
from trainables.runtime.node_checks import check_disk, check_driver, check_token
from trainables.store.records import ModelSource

TOKEN, COMMIT = "hf_" + "good" * 8, "a" * 40
GATED = [ModelSource(name="lab/gated", revision=COMMIT, digest=COMMIT)]
SHARDS = ["model-1-of-2.safetensors", "model-2-of-2.safetensors"]
SIZES = dict.fromkeys([*SHARDS, "pytorch_model.bin", "original/model.safetensors"], 2 * 10**9)


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        given = self.headers.get("Authorization")
        refused = self.path.endswith("/auth-check") and given != f"Bearer {TOKEN}"
        files = [{"rfilename": name, "size": size} for name, size in SIZES.items()]
        self.send_response((403 if given else 401) if refused else 200)
        if refused:
            self.send_header("X-Error-Code", "GatedRepo")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "lab/gated", "siblings": files}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of a machine that has no token."""
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "token"))
        for name in ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield tmp_path / "hub"
        server.shutdown()


@pytest.mark.parametrize(
    ("driver", "build", "advice"),
    [
        (None, "13.0", "there is no GPU"),
        ((13, 0), None, "built without CUDA"),
        ((12, 8), "13.0", "install driver 580 or later, or a build of torch for CUDA 12"),
    ],
)
def test_a_driver_that_cannot_run_torch_is_refused(driver, build, advice, monkeypatch):
    monkeypatch.setattr(node_checks, "driver_cuda_version", lambda: driver)
    monkeypatch.setattr(torch.version, "cuda", build)
    with pytest.raises(BadInput, match=advice):
        check_driver()


@pytest.mark.parametrize("number", [12020, 13000])
def test_an_earlier_minor_version_and_a_later_driver_pass(number, monkeypatch):
    def get_version(pointer):
        pointer._obj.value = number
        return 0

    library = SimpleNamespace(cuDriverGetVersion=get_version)
    monkeypatch.setattr("ctypes.CDLL", lambda _: library)
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    assert {12020: "CUDA 12.2,", 13000: "CUDA 13.0,"}[number] in check_driver()


@pytest.mark.parametrize(
    ("token", "advice"),
    [("", "no Hugging Face token"), ("hf_other", "gives no access"), ("hf_é", "HF_TOKEN")],
)
def test_a_gated_model_needs_a_token_which_is_never_shown(cache, token, advice, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", token)
    with pytest.raises(BadInput, match=advice) as raised:
        check_token(GATED)
    assert "hf_" not in str(raised.value)
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert check_token(GATED) == "lab/gated can be downloaded"


def test_a_model_needs_no_token_once_all_its_shards_are_there(cache):
    (snapshot := cache / "models--lab--gated/snapshots" / COMMIT).mkdir(parents=True)
    index = {"weight_map": dict(zip("ab", SHARDS, strict=True))}
    (snapshot / "model.safetensors.index.json").write_text(json.dumps(index))
    for shard in SHARDS:
        with pytest.raises(BadInput, match="gated"):
            check_token(GATED)
        (snapshot / shard).touch()
    assert check_token(GATED) == "no model has to be downloaded"
    assert check_disk(GATED).startswith("0.00 GB to download")


def test_the_disk_must_hold_the_files_that_transformers_would_take(cache, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    free = 4.1e9
    assert check_disk(GATED) == f"4.00 GB to download, and 4.10 GB free in {cache}"
    free = 3.9e9
    with pytest.raises(BadInput, match="set HF_HOME to a larger disk"):
        check_disk(GATED)
