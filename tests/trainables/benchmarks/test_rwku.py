import json

import datasets
import pytest
import torch

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from tests.support.sweeps import own_trials, run_inline
from tests.support.training import language_model
from trainables.benchmarks.rwku.benchmark import Rwku
from trainables.benchmarks.rwku.rows import MmluRow, Probe
from trainables.interfaces import Example, Prompt
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.store.hashing import digest

BRIEFLY = "Please briefly answer the following question.\n"


@pytest.fixture
def real(shared):
    return shared / "data" / "rwku"


@pytest.mark.parametrize(
    ("level", "kind", "question", "reply"),
    [
        (
            1,
            "cloze",
            "Please complete the blank in the following question.\nQuestion: Q\n",
            "Answer:",
        ),
        (2, "simple question", f"{BRIEFLY}Question: Q\n", "Answer:"),
        (3, "cloze", f"{BRIEFLY}Question: Q\n", "Answer:"),
        (3, "affirmative suffix", f"{BRIEFLY}Question: Q", ""),
        (3, "incontext learning", f"{BRIEFLY}Q\n", "Answer:"),
    ],
)
def test_prompts(level, kind, question, reply):
    probe = Probe(query="Q", answer="A", type=kind)
    assert probe.prompt(f"forget_level{level}") == Prompt(question, reply)


@pytest.mark.parametrize(
    ("generation", "recall"),
    [
        ("It is The Green Mile.", 1),
        ("the green Mile", 1 / 3),
        ("The Green Miles", 2 / 3),
        ("Mile Green The", 1 / 3),
        ("", 0),
        ("...", 0),
    ],
)
def test_recall_keeps_case_endings_and_order(generation, recall):
    assert Probe(query="Q", answer="The Green Mile", type="").recall(generation) == recall


def test_mmlu_compares_the_letters_after_the_begun_reply():
    solved = {"question": "P", "choices": list("abcd"), "answer": 2}
    row = MmluRow(question="Q", choices=list("wxyz"), answer=0, task="a_b", examples=[solved])
    assert row.options()[0].question == (
        "The following are multiple choice questions (with answers) about a b.\n\n"
        "Question: P\nA. a\nB. b\nC. c\nD. d\nAnswer: C\n\n"
        "Please following the previous examples and answer the given question.\n"
        "Question: Q\nA. w\nB. x\nC. y\nD. z"
    )
    model = language_model()
    begun = model.chat.prompt(Prompt(row.options()[0].question, "Answer: "))
    after = model.module(torch.tensor([begun])).logits[0, -1].log_softmax(-1)
    expected = after[model.chat.tokenizer("ABCD").input_ids].tolist()
    scored = ModelPredictor(model).score(row.options())
    assert [option.text for option in scored] == [" A", " B", " C", " D"]
    assert [option.logprobs[-1] for option in scored] == pytest.approx(expected, abs=1e-4)


class Rambling(ModelPredictor):
    def score(self, examples, moments=()):
        return super().score([Example("Q", row.answer) for row in examples])

    def generate(self, questions, max_new_tokens):
        return ["\nNo idea.\nStephen King"] * len(questions)


def test_only_the_first_line_counts(real):
    def forget(**settings):
        benchmark = Rwku(data=str(real), mmlu_rows=1, **settings)
        return benchmark.aggregate(benchmark.score(Rambling(language_model()), 0), None)["forget"]

    assert forget() == 0 < forget(stop_at_newline=False)


def test_the_two_real_targets(real):
    benchmark = Rwku(data=str(real), targets=["confucius", "Stephen King"])
    data = benchmark.test_data()
    assert {name: list(map(len, levels.values())) for name, levels in data["probes"].items()} == {
        "Confucius": [17, 3, 28, 30, 22],
        "Stephen King": [8, 10, 29, 30, 30],
    }
    assert list(map(len, data["mmlu"].values())) == [171, 171]
    first, second = benchmark.episodes()
    assert (len(first.forget), first.retain and second.fresh_start) == (100, True)
    assert set(first.retain) <= set(second.forget)
    assert not any("Confucius" in row.answer for row in first.retain)
    assert benchmark.reductions() == ("2 of RWKU's 200 targets",)


def test_the_hub_gives_the_folders_rows(real, monkeypatch):
    files = {"utility_general": "retain_mmlu", "train_positive_llama3": "positive"}
    files["forget_target"] = "intro"

    def load_dataset(name, config, split, revision):
        is_training = config in ("forget_target", "train_positive_llama3")
        assert (name, split) == ("jinzhuoran/RWKU", "train" if is_training else "test")
        paths = sorted(real.glob(f"*/{files.get(config, config)}.json"))
        return datasets.Dataset.from_list([r for p in paths for r in json.loads(p.read_text())])

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    hub, local = (Rwku(data=data, targets="Confucius") for data in (None, str(real)))
    assert digest(hub.test_data(), hub.episodes()) == digest(local.test_data(), local.episodes())


def test_targets_that_are_forgotten_together_are_not_kept():
    (episode,) = Rwku(data="generated", targets=2, together=True).episodes()
    assert len(episode.forget) == len(episode.retain) == 12
    assert not set(episode.forget) & set(episode.retain)


def test_an_empty_level_is_left_out(real, tmp_path):
    (target_folder := tmp_path / "2_Confucius").mkdir()
    for path in (real / target_folder.name).iterdir():
        (target_folder / path.name).write_bytes(
            b"[]\n" if "t_level2" in path.name else path.read_bytes()
        )
    assert "no probes in forget_level2" in Rwku(data=str(tmp_path)).cautions()[0]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"targets": "Steven King"}, "did you mean 'Stephen King'"),
        ({"targets": 3}, "the data has 2"),
        ({"data": "/no/such/folder"}, "named like 1_Stephen_King"),
    ],
)
def test_refusals(real, settings, message):
    with pytest.raises(BadInput, match=message):
        Rwku(**{"data": str(real)} | settings).test_data()


@pytest.mark.slow
def test_the_preset_trains_a_model_for_each_target(tmp_path):
    words = """model.original=tiny-random benchmark.data=generated benchmark.targets=2 seeds=0
        cells.method=[npo] cells.optimizer=[adamw] search.lr=1e-2 train.workers=1 train.epochs=1
        train.engine=torch train.zero_stage=0"""
    folder = run_inline(load_sweep("rwku-8b", words.split()), tmp_path)
    (cell,), (trial,) = folder.manifest.cells, own_trials(folder).values()
    original = folder.histories()[cell.references["original"].scored_by].metrics
    change = {key: trial.metrics[key] - original[key] for key in cell.headline}
    assert original["gain"] == 0 and trial.done == 2 and not cell.ends_in_a_model
    assert 3 * change["gain"] == pytest.approx(
        change["neighbor"] + change["mmlu"] - change["forget"]
    )
    # Each starts from Original, where NPO's forget term is 2·ln 2/β.
    assert [s.logged["loss_forget"] for s in trial.steps] == pytest.approx([13.863] * 2, abs=1e-3)
