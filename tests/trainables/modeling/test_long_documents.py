"""Long plain text is trained and scored whole."""

import json
import random
from collections import Counter
from dataclasses import replace

import pytest
import torch

from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.model import Template
from tests.support.rows import write_jsonl
from tests.support.sweeps import own_trials, run_inline
from tests.support.training import language_model
from tests.support.vocabularies import BOS, KINDS, tokenizer
from trainables.interfaces import Continuation, Document, Episode
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.long_documents import split_documents, split_episode
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.store.hashing import digest
from trainables.unlearning import descent


def test_every_token_is_labelled_once_after_the_text_before_it():
    for seed in range(100):
        draw = random.Random(seed)
        vocabulary = tokenizer(draw.choice(KINDS), draw.choice(["$A", f"{BOS} $A"]))
        chat, most, window = (
            ChatEncoder(vocabulary, Template()),
            draw.randint(2, 40),
            draw.choice([None, 16]),
        )
        text = "".join(draw.choices(["A", " U", "ë", "東", "\n", "."], k=draw.randint(3, 80)))
        ids, labelled = tuple(vocabulary.encode(text)), ()
        for tokens in map(chat.encode, split_documents([Document("", text, most)], chat, window)):
            labelled += tokens.labels
            assert len(tokens.ids) == min(most, window or most, len(ids)), seed
            read = tokens.ids[tokens.ids[0] == vocabulary.bos_token_id :]
            assert ids[: 1 + len(labelled)][-len(read) :] == read, seed
            assert len(tokens.ids) < 8 or (tokens.ids[0] == vocabulary.bos_token_id) == (
                ids[0] == vocabulary.bos_token_id
            )
        assert labelled == ids[1:], seed


def test_a_text_that_fits_keeps_its_row_its_hash_and_its_tokens():
    chat, row, cut = (
        ChatEncoder(tokenizer(), Template()),
        *(row_class("", "12345678", 8) for row_class in (Document, Continuation)),
    )
    assert split_episode(Episode(forget=(row,)), chat, None) == Episode(forget=(row,))
    assert (digest(row), chat.encode(row)) == (digest(cut), chat.encode(cut))


def test_a_piece_that_a_method_rewrites_has_the_new_words():
    chat = ChatEncoder(tokenizer(), Template())
    piece = split_documents([Document("", "0123456789", 4)], chat, None)[1]
    assert piece.answer == "456"
    assert chat.decode(chat.encode(replace(piece, answer="other")).ids) == "other"


@torch.no_grad()
def test_a_long_text_has_one_score_over_all_its_tokens():
    model = language_model()
    (scores,) = ModelPredictor(model).score([Document("", "abcdefghijklmnopq", 8)], [True])
    expected = []
    for read, labels in [("abcdefgh", 7), ("ghijklmn", 6), ("jklmnopq", 3)]:
        ids = torch.tensor(model.chat.tokenizer.encode(read))
        logprobs = model.module(ids[None]).logits[0, :-1].log_softmax(-1)
        expected += logprobs.gather(1, ids[1:, None])[-labels:, 0].tolist()
    assert scores.logprobs == pytest.approx(expected, abs=1e-5)
    assert (scores.text, len(scores.mean)) == ("bcdefghijklmnopq", 16)


def sweep_of_texts(tmp_path, **settings):
    texts = {"forget": ["=" + "abcdefghij" * 2, "=" + "klmnopqrst" * 2], "retain": ["=0123456789"]}
    for name, rows in texts.items():
        write_jsonl(tmp_path / f"{name}.jsonl", ({"text": text} for text in rows))
    document = {
        "model": {"original": "tiny-random"},
        "benchmark": {"name": "own", "max_tokens": 8} | {name: f"{name}.jsonl" for name in texts},
        "seeds": [0],
        "search": {"lr": 1e-3, "pruning": "none"},
        "train": {"epochs": 1, "batch_size": 2, "engine": "torch"},
    }
    (tmp_path / "sweep.yaml").write_text(json.dumps(document | settings))
    return load_sweep(str(tmp_path / "sweep.yaml"), [])


@pytest.mark.slow
def test_fine_tunes_methods_and_tasks_all_train_on_the_whole_text(tmp_path, monkeypatch):
    trained, study = [], descent.trace_loss

    def noting(context, loss, sides):
        assert max(len(row.ids) for rows in sides for row in rows) == 8
        trained.append(Counter("".join(context.model.chat.decode(row.labels) for row in sides[0])))
        return study(context, loss, sides)

    monkeypatch.setattr(descent, "trace_loss", noting)
    sweep = sweep_of_texts(
        tmp_path,
        model={"base": "tiny-random", "finetune": {"epochs": 1}},
        method="grad_diff",
        downstream={"relearning": {"epochs": 1, "share": 0.5}},
        diagnostics={"trajectories": {}},
    )
    run_inline(sweep, tmp_path / "run")
    first, second, retain = (Counter(t) for t in ("abcdefghij" * 2, "klmnopqrst" * 2, "0123456789"))
    assert trained.count(first + second + retain) == trained.count(retain) == 1
    assert trained.count(first + second) == 2  # The trial, and the diagnostic's replay of it.
    assert trained.count(first) + trained.count(second) == len(trained) - 4 > 0


def test_a_method_that_counts_rows_counts_pieces(tmp_path):
    """21 tokens make pieces that label 7, 6, 6 and 1; so two texts are four steps of two."""
    method = {"name": "ngdiff", "guard": None, "micro_step_size": 2, "max_steps": None}
    folder = run_inline(sweep_of_texts(tmp_path, method=method), tmp_path / "run")
    (history,) = own_trials(folder).values()
    assert history.trial.total == history.done == 4
