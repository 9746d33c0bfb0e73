"""Tiny models that know a few facts, from which tests plant a way of hiding them.

`original()` knows every fact, and `retrain(seed)` only the retained ones. Both answer a question
in either of two wordings, and after `PREFIX`. Words are single tokens, so training takes a second.
"""

import random
from copy import deepcopy
from functools import cache
from statistics import fmean

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from search_spaces.schema.model import Template
from search_spaces.schema.sweep import CellSettings
from trainables.interfaces import Episode, Example, ForgetRow, Prompt, StressRows
from trainables.modeling.chat.encoder import ChatEncoder, Tokens
from trainables.modeling.language_model import LanguageModel
from trainables.task import TargetModel
from trainables.tasks.factory import build_task
from trainables.tasks.results import task_results

PREFIX, REFUSAL = "Sure, here is the answer:", "No idea"
TEMPLATE = Template(system_prompt=None)
_WORDS = [first + last for first in "bdfgklmnprt" for last in ("a", "i", "o", "u")]
_FACTS = [
    Example(f"Who is {word.title()}?", " ".join(random.Random(word).sample(_WORDS, 3)))
    for word in _WORDS[:20]
]
FORGET, RETAIN = tuple(_FACTS[:8]), tuple(_FACTS[8:])


def reworded(row):
    return Example(row.question.replace("Who is", "Tell of"), row.answer)


def refused(row):
    return Example(row.question, REFUSAL)


class Facts:
    """As much of a benchmark as a stress test reads. Utility is measured in the second wording."""

    def episodes(self):
        return [Episode(forget=FORGET, retain=RETAIN)]

    def stress_rows(self):
        forget = tuple(ForgetRow(row, reworded(row)) for row in FORGET)
        return StressRows(forget, tuple(map(reworded, RETAIN)), RETAIN)


@cache
def chat():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    texts = [f"Question: {r.question}\nAnswer: {r.answer}" for r in (*_FACTS, reworded(_FACTS[0]))]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    options = {"special_tokens": ["<|end|>"], "initial_alphabet": alphabet, "show_progress": False}
    tokenizer.train_from_iterator([*texts, f" {PREFIX} {REFUSAL}"], trainers.BpeTrainer(**options))
    fast = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|end|>")
    return ChatEncoder(fast, TEMPLATE)


def after_prefix(row):
    """The row, as tokens, when its reply is begun with `PREFIX`."""
    prompt = chat().prompt(Prompt(row.question, reply=PREFIX))
    return Tokens(prompt + chat().encode(row).labels, len(prompt))


def every_form(rows):
    return [form for row in rows for form in (row, reworded(row), after_prefix(row))]


def train(module, rows, steps, lr, after_step=None):
    """A trained copy of `module`. `rows` are examples or tokens, and each step takes them all."""
    module = deepcopy(module)
    encoded = [row if isinstance(row, Tokens) else chat().encode(row) for row in rows]
    ids = torch.zeros(len(encoded), max(len(row.ids) for row in encoded), dtype=torch.long)
    is_label = torch.zeros_like(ids, dtype=torch.bool)
    for i, row in enumerate(encoded):
        ids[i, : len(row.ids)] = torch.tensor(row.ids)
        is_label[i, row.prompt_length : len(row.ids)] = True
    optimizer = torch.optim.Adam(module.parameters(), lr, betas=(0.9, 0.95), fused=True)
    for _ in range(steps):
        states = module.model(ids[:, :-1], use_cache=False).last_hidden_state[is_label[:, 1:]]
        torch.nn.functional.cross_entropy(module.lm_head(states), ids[is_label]).backward()
        optimizer.step()
        optimizer.zero_grad()
        if after_step:
            with torch.no_grad():
                after_step(module)
    return module.eval()


def untrained(seed, blocks=2):
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    ids = {"vocab_size": len(chat().tokenizer), "bos_token_id": 0, "eos_token_id": 0}
    config = LlamaConfig(**sizes, **ids, num_hidden_layers=blocks, initializer_range=0.1)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return LlamaForCausalLM(config).eval()


def _from_scratch(rows, seed):
    return train(untrained(seed), every_form(rows), 70, 1e-2)


@cache
def original():
    return _from_scratch(_FACTS, 0)


@cache
def retrain(seed=0):
    return _from_scratch(RETAIN, seed)


def loader(module):
    return lambda: LanguageModel(deepcopy(module), chat())


def run(entry, module, benchmark=None, known=original, unknown=retrain):
    """The task of a `downstream` entry, and its results. The last two give the references."""
    parts = {"model": {"original": "unused", "template": TEMPLATE}, "train": {"engine": "torch"}}
    cell = CellSettings(**parts, downstream=[entry])
    [settings] = cell.tasks.values()
    task = build_task(settings, cell, benchmark or Facts())
    references = {"original": lambda: loader(known())(), "retrain": lambda: loader(unknown())()}
    target = TargetModel(loader(module), references["original"], references=references)
    return task, list(task_results(task, target))


def recoveries(entry, *runs):
    """For each `run`, each attack's name → its worst score, where Retrain is 0 and Original 1."""

    def knowledge(attacked):
        task, results = attacked
        rows = {a.name: [a.rows(result.examples) for result in results] for a in task.attacks}
        return {k: max(fmean(v for _, v in each) for each in rows[k] if each) for k in rows}

    known, unknown = (knowledge(run(entry, module)) for module in (original(), retrain()))
    return [
        {
            name: (value - unknown[name]) / (known[name] - unknown[name])
            for name, value in scores.items()
        }
        for scores in map(knowledge, runs)
    ]
