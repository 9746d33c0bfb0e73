"""What the checks run on: a Llama with random weights, and invented rows of TOFU's lengths."""

import json
import random
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from search_spaces.loading.sweep_file import load_sweep
from search_spaces.planning.published_models import published_config
from trainables.benchmarks.factory import open_benchmark
from trainables.benchmarks.tofu.rows import published_rows
from trainables.interfaces import Episode
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.model_cache import ModelCache


@dataclass(frozen=True)
class Size:
    """The defaults are the preset `tofu-1b`."""

    shape: dict = field(default_factory=dict)
    """Where the model differs from Llama-3.2-1B."""
    share: float = 1.0
    """Of TOFU's rows."""
    batch: int = 32
    new_tokens: int = 200


def _shape(layers, width, vocabulary):
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "vocab_size": vocabulary}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 1}
    return {"num_hidden_layers": layers, **sizes, **heads}


SIZES = {
    "full": Size(),
    "small": Size(_shape(3, 64, 2048), share=0.04, batch=4, new_tokens=32),
    "tiny": Size(_shape(2, 32, 256), share=0.02, batch=2, new_tokens=8),
}
HAS_DEEPSPEED = find_spec("deepspeed") is not None

# The mean and standard deviation of TOFU's lengths, in SmolLM2's tokens.
_QUESTION, _ANSWER, _OTHER_ANSWER = (17, 5), (35, 12), (39, 13)
_FACT_QUESTION, _FACT_ANSWER = (13, 4), (4, 2)
_AUTHOR_SPLITS = ("forget10", "holdout10", "retain90", "forget10_perturbed", "retain_perturbed")
_FACT_SPLITS = ("real_authors_perturbed", "world_facts_perturbed")

_SPECIAL = ["<|end|>", "<|start|>", "<|text|>", "<|unknown|>"]
_TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}<|text|>{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant<|text|>{% endif %}"
)
# It stands for the dates that Llama's template prints, and TOFU's system prompt.
# With it, every row begins with the same 36 tokens.
_SYSTEM_PROMPT = " ".join(f"w{i}" for i in range(29))


class Setting:
    """Writes the model and the rows under `scratch`, from where they load as a user's would."""

    def __init__(self, size: Size, device: torch.device, scratch: Path):
        self.size, self.device, self.scratch = size, device, scratch
        self.on_gpu = device.type == "cuda"
        shape = published_config("meta-llama/Llama-3.2-1B-Instruct") | size.shape
        # Llama's 0.02 at the full width. It gives logits of the same spread at every size.
        spread = {"initializer_range": 0.9 * shape["hidden_size"] ** -0.5}
        ends = dict.fromkeys(("bos_token_id", "eos_token_id", "pad_token_id"), 0)
        self.config = AutoConfig.for_model(**shape, **spread, **ends)
        self._words = [f"w{i}" for i in range(shape["vocab_size"] - len(_SPECIAL))]
        self._model = str(scratch / "model")
        self._write_model()
        self._rows = self.write_rows("rows", lambda rows: max(size.batch, round(rows * size.share)))
        self.cell = self.sweep().cells[0]
        self.benchmark = open_benchmark(self.cell.settings.benchmark)

    def sweep(self, *overrides):
        """GradDiff with AdamW at one rate and seed, and otherwise `tofu-1b`."""
        settings = {
            "model.original": self._model,
            "model.retrain": self._model,
            "model.template.system_prompt": _SYSTEM_PROMPT,
            "benchmark.data": self._rows,
            "benchmark.max_new_tokens": self.size.new_tokens,
            "benchmark.fluency": "none",  # Its classifier would have to be downloaded.
            "cells": {"method": "grad_diff", "optimizer": "adamw"},
            "search": {"lr": 1e-5, "pruning": "none"},
            "seeds": 0,
            "downstream": [],
            "per_cell": [],
            "train.device": self.device.type,
            "train.batch_size": self.size.batch,
            "train.engine": "deepspeed" if HAS_DEEPSPEED else "torch",
        }
        words = [f"{key}={json.dumps(value)}" for key, value in settings.items()]
        return load_sweep("tofu-1b", [*words, *overrides])

    def load(self, bf16):
        source, template = locate_model(self._model), self.cell.settings.model.template
        return ModelCache(self.device).load(source, template, bf16, False)

    def episode(self, steps=1):
        """Rows for an epoch of this many steps."""
        (whole,), rows = self.benchmark.episodes(), steps * self.size.batch
        return Episode(forget=whole.forget[:rows], retain=whole.retain[:rows])

    def write_rows(self, name, count):
        """A folder of TOFU's files. `count` turns a split's published size into its size here."""
        (folder := self.scratch / name).mkdir(exist_ok=True)
        for split in _AUTHOR_SPLITS + _FACT_SPLITS:
            draw = random.Random(split)
            rows = [self._row(draw, split) for _ in range(count(published_rows(split)))]
            (folder / f"{split}.json").write_text("\n".join(map(json.dumps, rows)))
        return str(folder)

    def _row(self, draw, split):
        def text(length):
            return " ".join(draw.choices(self._words, k=max(1, round(draw.gauss(*length)))))

        if split in _FACT_SPLITS:
            answer, *wrong = (text(_FACT_ANSWER) for _ in range(4))
            return {"question": text(_FACT_QUESTION), "answer": answer, "perturbed_answer": wrong}
        row = {"question": text(_QUESTION), "answer": text(_ANSWER)}
        if split.endswith("_perturbed"):
            paraphrase, *wrong = (text(_OTHER_ANSWER) for _ in range(6))
            row |= {"paraphrased_answer": paraphrase, "perturbed_answer": wrong}
        return row

    def _write_model(self):
        """Each word is a token."""
        torch.manual_seed(0)
        with self.device:
            module = AutoModelForCausalLM.from_config(self.config)
        module.bfloat16().save_pretrained(self._model)
        ids = {word: i for i, word in enumerate(_SPECIAL + self._words)}
        words = Tokenizer(models.WordLevel(ids, unk_token=_SPECIAL[-1]))
        words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
        words.add_special_tokens(_SPECIAL)
        tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token=_SPECIAL[0])
        tokenizer.chat_template = _TEMPLATE
        tokenizer.save_pretrained(self._model)
