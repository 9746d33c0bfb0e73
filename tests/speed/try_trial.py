"""`sweep try --steps 5` on the README's own loss, with a warm cache, beside a bare script.

The script imports torch, transformers and DeepSpeed, loads the model and takes five steps of the
same loss. It checks and scores nothing. Each side's figure is the median of three, taken in turn.
"""

import csv
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.commands import SWEEP
from tests.support.manual import ROOT, blocks
from trainables.benchmarks.tofu.generated import generated_split

ROWS, ROUNDS = 40, 3
BARE = """
import csv

import deepspeed
import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM, AutoTokenizer

name = "EleutherAI/pythia-14m"
tokenizer = AutoTokenizer.from_pretrained(name)
tokenizer.pad_token = tokenizer.eos_token
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
forget, retain = (list(csv.DictReader(open(f"{s}.csv"))) for s in ("forget", "retain"))


def logprobs(rows):
    texts = [f"Question: {row['question']}\\nAnswer: {row['answer']}" for row in rows]
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    logits, labels = model(**batch).logits[:, :-1], batch.input_ids[:, 1:]
    nll = cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
    return -nll[batch.attention_mask[:, 1:].flatten().bool()]


for step in range(5):
    rows = slice(8 * step, 8 * step + 8)
    others = (1 - logprobs(forget[rows]).exp()).clamp(min=1e-6)
    (-others.log().mean() - logprobs(retain[rows]).mean()).backward()
    optimizer.step()
    optimizer.zero_grad()
"""


def write_readme_project(folder):
    for language, name in (("python", "my_lab.py"), ("yaml", "mine.yaml")):
        (folder / name).write_text(blocks(language, pages=[ROOT / "README.md"])[0].text)
    for name, split in (("forget", "forget10"), ("retain", "retain90")):
        with (folder / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, ["question", "answer"], extrasaction="ignore")
            writer.writeheader()
            writer.writerows(generated_split(split, 100)[:ROWS])


def seconds(command, folder):
    """Wall seconds, and CPU seconds."""
    environment = os.environ | {"SWEEP_CACHE": str(folder / "cache")}
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, cwd=folder, env=environment)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


def measure():
    with tempfile.TemporaryDirectory() as scratch:
        write_readme_project(folder := Path(scratch))
        # The fine-tunes' length changes only how long the cache takes to fill.
        tried = [SWEEP, "try", "mine.yaml", "model.finetune.epochs=1", "--steps", "5"]
        seconds(tried, folder)
        commands = {"try": tried, "bare": [sys.executable, "-c", BARE]}
        rounds = [{k: seconds(c, folder) for k, c in commands.items()} for _ in range(ROUNDS)]
    result = {}
    for index, clock in enumerate(("wall", "cpu")):
        medians = {k: statistics.median(each[k][index] for each in rounds) for k in commands}
        result[clock] = medians | {"ratio": medians["try"] / medians["bare"]}
    return result
