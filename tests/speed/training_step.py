"""One AdamW step of SmolLM2 on 4 forget and 4 retain rows: the mean of steps 2 and 3.

Each side runs in a process of its own, whose peak resident memory is reported.
"""

import copy
import multiprocessing
import os
import resource
from concurrent.futures import ProcessPoolExecutor

import torch

from tests.speed import plain
from tests.speed.setting import cpu_seconds, load, tofu_folder
from tests.support.training import method_on
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.interfaces import Episode
from trainables.modeling.devices import keep_freed_memory

METHODS = ("grad_diff", "npo", "rmu")


def side(name, ours):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    model, (whole,) = load(), Tofu(data=tofu_folder()).episodes()
    episode = Episode(forget=whole.forget[:4], retain=whole.retain[:4])
    if ours:
        keep_freed_memory()  # As a rank does.
        with method_on(model, name, lr=1e-5, engine="deepspeed") as method:
            method.begin(episode)
            timed = [cpu_seconds(lambda: method.advance().logged["loss"]) for _ in range(3)]
    else:
        frozen = None if name == "grad_diff" else copy.deepcopy(model.module)
        rows = [list(map(model.chat.encode, each)) for each in (episode.forget, episode.retain)]
        optimizer = torch.optim.AdamW(model.module.parameters(), lr=1e-5)
        timed = [
            cpu_seconds(lambda: step(name, model.module, frozen, rows, optimizer)) for _ in range(3)
        ]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {"seconds": (timed[1][0] + timed[2][0]) / 2, "peak_mb": peak, "first_loss": timed[0][1]}


def step(name, module, frozen, rows, optimizer):
    loss = plain.loss(name, module, frozen, *rows)
    loss.backward()
    torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    return loss.item()


def apart(name, ours):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(side, name, ours).result()


def measure():
    results = {}
    for name in METHODS:
        ours, baseline = apart(name, True), apart(name, False)
        results[name] = {
            "ours": ours,
            "plain": baseline,
            "ratio": baseline["seconds"] / ours["seconds"],
        }
    return results
