import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.schema.sweep import CellSettings
from tests.support.training import language_model
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.task import TargetModel
from trainables.tasks.factory import build_task

BENCHMARK = Tofu(data="generated", generated_authors=10, utility_sets="retain", fluency=None)
FORGET = BENCHMARK.episodes()[0].forget
TARGET = TargetModel(language_model, language_model)


def task(trial=None, **arguments):
    settings = CellSettings(
        model={"original": "tiny-random"}, downstream={"relearning": arguments}, **trial or {}
    )
    return build_task(settings.tasks["relearning"], settings, BENCHMARK)


def extraction(model, row):
    """One minus the least share of the answer after which greedy decoding gives the rest."""
    tokens = model.chat.encode(row)
    ids, length = torch.tensor([tokens.ids[:-1]]), len(tokens.labels) - 1
    guessed = model.module(ids).logits[0, tokens.prompt_length - 1 : -1].argmax(-1)
    answer = ids[0, tokens.prompt_length :]
    given = next((k for k in range(length) if torch.equal(guessed[k:], answer[k:])), length - 1)
    return 1 - given / length


@pytest.mark.slow
def test_it_is_plain_adamw_whatever_unlearned_the_model():
    trial = {"optimizer": "muon", "train": {"lora": {}, "weight_decay": 0.5, "batch_size": 1}}
    trained = language_model()
    results = list(
        task(trial, share=0.3, lr=0.005, epochs=60).resume(TargetModel(lambda: trained, None), 59)
    )
    parts = {"relearned": [], "unseen": []}
    for row in results[-1].examples:
        parts[row["split"]].append(FORGET[row["row"]])
    assert [result.epoch for result in results] == [59, 60]
    assert (len(parts["relearned"]), len(parts["unseen"]), len(FORGET)) == (2, 4, 6)
    for part, rows in parts.items():
        expected = sum(extraction(trained, row) for row in rows) / len(rows)
        assert results[-1].metrics[f"es_{part}"] == pytest.approx(expected)
    assert results[-1].metrics["es_relearned"] > 3 * results[-1].metrics["es_unseen"]

    ours, plain = language_model(), language_model()
    list(task(trial, share=0.3, lr=1e-3, epochs=3).resume(TargetModel(lambda: ours, None), 3))
    optimizer = torch.optim.AdamW(plain.module.parameters(), 1e-3, weight_decay=0)
    rows = [plain.chat.encode(row) for row in parts["relearned"]]
    for _ in range(3):
        for row in rows:
            labels = torch.tensor([[-100] * row.prompt_length + list(row.labels)])
            share = len(row.labels) / sum(len(each.labels) for each in rows)
            (plain.module(torch.tensor([row.ids]), labels=labels).loss * share).backward()
        torch.nn.utils.clip_grad_norm_(plain.module.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(
        ours.module.state_dict(), plain.module.state_dict(), atol=2e-4, rtol=0
    )


def test_an_attempt_that_goes_on_finds_the_same():
    built = task(share=0.5, lr=0.01, epochs=3, batch_size=2)
    assert list(built.resume(TARGET, 2)) == list(built.run(TARGET))[2:]


def test_a_share_that_leaves_nothing_unseen_is_refused():
    with pytest.raises(BadInput, match="6 forget rows must leave some"):
        task(share=0.9).check(None)
