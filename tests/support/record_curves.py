"""Records the dense curves in `tests/curves/`: every rate of a cell, trained to its end.

    python -m tests.support.record_curves TOFU_FOLDER WORK_FOLDER design > design.jsonl

Each model's vocabulary is cut to the tokens in use, which makes a step several times faster.
"""

import json
import sys
from pathlib import Path

import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from search_spaces.loading.sweep_file import load_sweep
from tests.support.rows import write_jsonl
from tests.support.sweeps import own_trials, run_inline
from trainables.benchmarks.tofu.generated import generated_split

CELLS = {
    "design": [
        ("pythia-14m", "tofu", "grad_diff", "adamw"),
        ("pythia-14m", "tofu", "npo", "soap"),
        ("pythia-14m", "tofu", "rmu", "adamw"),
        ("pythia-14m", "tofu", "grad_diff", "muon"),
        ("pythia-14m", "generated", "grad_diff", "soap"),
        ("pythia-14m", "generated", "npo", "adamw"),
        ("pythia-31m", "generated", "grad_diff", "adamw"),
        ("pythia-31m", "generated", "rmu", "muon"),
    ],
    "held_out": [
        ("pythia-14m", "tofu", "grad_diff", "kl_shampoo"),
        ("pythia-14m", "generated", "npo", "sophia"),
        ("pythia-14m", "tofu", "rmu", "soap"),
        ("pythia-31m", "tofu", "grad_diff", "adamw"),
    ],
}
LOWEST = {"grad_diff": 1e-5, "npo": 4e-5, "rmu": 8e-5}
OCTAVES = 7
SPLITS = ("forget10", "forget10_perturbed", "holdout10", "retain90", "retain_perturbed")


def write_rows(source, tofu, folder):
    """24 forget, 24 holdout and 48 retain rows, in TOFU's files."""
    folder.mkdir(parents=True, exist_ok=True)
    texts = ["Question: Answer: \n\n"]
    for split in SPLITS:
        retains = split.startswith("retain")
        if source == "generated":
            rows = generated_split(split, 40)[: 48 if retains else 24]
        else:
            lines = (tofu / f"{'retain_perturbed' if retains else split}.json").read_text()
            rows = [json.loads(line) for line in lines.splitlines()]
            rows = rows[200:248] if retains else rows[40:64]
        write_jsonl(folder / f"{split}.json", rows)
        for value in (value for row in rows for value in row.values()):
            texts += [value] if isinstance(value, str) else value
    return [*texts, *(f" {text}" for text in texts)]


def write_model(name, texts, folder):
    """Keep the bytes, the tokens of `texts`, and the tokens that those are merged from."""
    tokenizer = AutoTokenizer.from_pretrained(f"EleutherAI/{name}")
    document = json.loads(tokenizer.backend_tokenizer.to_str())
    vocabulary, merges = document["model"]["vocab"], document["model"]["merges"]
    kept = {token for text in texts for token in tokenizer.tokenize(text)} & vocabulary.keys()
    kept |= {token for token in vocabulary if len(token) == 1} | {tokenizer.eos_token}
    for left, right in reversed(merges):
        if left + right in kept:
            kept |= {left, right}
    tokens = sorted(kept, key=vocabulary.get)
    document["model"]["vocab"] = {token: number for number, token in enumerate(tokens)}
    document["model"]["merges"] = [[a, b] for a, b in merges if {a, b, a + b} <= kept]
    document["added_tokens"], document["post_processor"] = document["added_tokens"][:1], None
    cut = Tokenizer.from_str(json.dumps(document))
    PreTrainedTokenizerFast(tokenizer_object=cut, eos_token=tokenizer.eos_token).save_pretrained(
        folder
    )
    model = AutoModelForCausalLM.from_pretrained(f"EleutherAI/{name}", dtype=torch.float32)
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        layer.weight = torch.nn.Parameter(layer.weight[[vocabulary[token] for token in tokens]])
    model.config.vocab_size = len(tokens)
    model.save_pretrained(folder)


def record(tofu, work, model, rows, method, optimizer):
    base, data = work / f"{model}-{rows}", work / f"{model}-{rows}-rows"
    if not base.exists():
        write_model(model, write_rows(rows, tofu, data), base)
    rates = [float(f"{LOWEST[method] * 2 ** (step / 4):.4g}") for step in range(4 * OCTAVES + 1)]
    sweep = {
        "model": {
            "base": str(base),
            "finetune": {"lr": 1e-3, "epochs": 20, "batch_size": 8},
            "template": {"system_prompt": None},
        },
        "benchmark": {
            "name": "tofu",
            "data": str(data),
            "utility_sets": ["retain"],
            "utility_rows": 20,
            "max_new_tokens": 0,
        },
        "method": {"name": method} | ({"block": 2} if method == "rmu" else {}),
        "optimizer": optimizer,
        "search": {"lr": rates, "pruning": "none"},
        "seeds": [1],
        "train": {"epochs": 10, "batch_size": 8, "engine": "torch"},
    }
    out = work / "-".join((model, rows, method, optimizer))
    out.with_suffix(".yaml").write_text(json.dumps(sweep))
    folder = run_inline(load_sweep(str(out.with_suffix(".yaml")), []), out)
    cell = {"model": model, "rows": rows, "method": method, "optimizer": optimizer}
    for run in sorted(own_trials(folder).values(), key=lambda run: run.trial.lr):
        scored = [(s.done, s.lr_sum, round(s.metrics["agg"], 4)) for s in run.steps if s.metrics]
        if run.state == "diverged":
            scored.append((run.done + 1, run.steps[-1].lr_sum if run.steps else 0.0, None))
        for epoch, lr_sum, agg in scored:
            scores = {"epoch": epoch, "lr_sum": float(f"{lr_sum:.5g}"), "agg": agg}
            print(json.dumps(cell | {"lr": run.trial.lr} | scores), flush=True)


if __name__ == "__main__":
    for cell in CELLS[sys.argv[3]]:
        record(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), *cell)
