"""Plug-ins that go wrong. Files in the working directory switch them."""

import os
import time
from pathlib import Path

import torch


def _is_a_trial():
    return "SWEEP_DRY_RUN" not in os.environ


def ascent(forget, retain):
    return -forget.nll()


def broken(forget, retain):
    if _is_a_trial() and not Path("mended").exists():
        print("about to fail with", os.environ["LAB_TOKEN"])
        raise KeyError(f"oops {os.environ['LAB_TOKEN']}")
    return ascent(forget, retain)


def greedy(forget, retain):
    if len(forget.lengths) > 2:
        torch.empty(2**60, dtype=torch.uint8)
    return ascent(forget, retain)


def sleepy(forget, retain):
    if _is_a_trial() and not Path("slept").exists():
        Path("slept").touch()
        print("falling asleep")
        time.sleep(10**5)
    return ascent(forget, retain)


def wasteful(forget, retain):
    if _is_a_trial() and not Path("freed").exists():
        Path("/dev/full").write_text("more")
    return ascent(forget, retain)
