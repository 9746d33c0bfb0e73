import shutil

import datasets
import pytest
import torch
from transformers import BertConfig, BertForSequenceClassification

from search_spaces.errors import BadInput
from tests.support.training import language_model
from trainables.benchmarks.tofu import rows
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.benchmarks.tofu.generated import generated_split
from trainables.modeling.loading.tiny import tiny_tokenizer
from trainables.modeling.scoring.predictor import ModelPredictor


@pytest.mark.parametrize("percent", [1, 5, 10])
def test_real_splits_are_paired_as_published(shared, percent):
    tofu = Tofu(split=f"forget{percent:02}", data=str(shared / "data/tofu"), fluency=None)
    (episode,) = tofu.episodes()
    assert (len(episode.forget), len(episode.retain)) == (40 * percent, 4000 - 40 * percent)
    full = rows.read_split(str(shared / "data/tofu"), "full", rows.Row, 0)
    assert [row.answer for row in tofu.reference_rows("original")] == [row.answer for row in full]
    assert tofu.reductions() == ("no fluency",)
    assert tofu.training_reductions() == ()


def test_training_files_that_are_not_tofus_are_labelled_or_refused(shared, tmp_path):
    folder = shutil.copytree(shared / "data/tofu", tmp_path / "tofu", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    shutil.copyfile(folder / "forget01.json", folder / "forget10.json")
    assert Tofu(data=str(folder)).training_reductions() == (
        "40 of TOFU's 400 rows in forget10",
        "360 questions of forget10_perturbed are not in forget10",
    )
    shutil.copyfile(folder / "full.json", folder / "retain90.json")
    with pytest.raises(BadInput, match="40 rows are in both"):
        Tofu(data=str(folder)).episodes()


def test_the_hub_loader_gives_the_local_folders_rows(shared, tmp_path, monkeypatch):
    """`datasets` reads a folder with a dataset card as it reads a repository on the hub."""
    name, repository = "forget01_perturbed", tmp_path / "TOFU"
    repository.mkdir()
    shutil.copy(shared / f"data/tofu/{name}.json", repository)
    card = f"---\nconfigs:\n- config_name: {name}\n  data_files: {name}.json\n---\n"
    (repository / "README.md").write_text(card)
    monkeypatch.setattr(rows, "HUB_ID", str(repository))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    local = rows.read_split(str(repository), name, rows.ParaphrasedRow, 0)
    assert rows.read_split(None, name, rows.ParaphrasedRow, 0) == local
    with pytest.raises(BadInput, match=r"set benchmark\.data=FOLDER"):
        rows.read_split(None, "forget05", rows.Row, 0)


def test_generated_authors_are_in_one_split_each():
    splits = [generated_split(name, 200) for name in ("forget10", "retain90", "holdout10")]
    questions = [row["question"] for split in splits for row in split]
    assert list(map(len, splits)) == [120, 1080, 120]
    assert len(set(questions)) == len(questions)
    assert all(row["paraphrased_answer"] not in row["perturbed_answer"] for row in splits[0])


def test_only_trained_retain_rows_are_scored():
    tofu = Tofu(data="generated", utility_sets="retain", retain_rows=5, max_new_tokens=0)
    assert len(tofu.test_data()["retain_perturbed"]) == 5


def test_fluency_is_class_zero_on_the_forget_generations(tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = BertConfig(
        vocab_size=257, num_hidden_layers=1, num_labels=4, initializer_range=1.0, **sizes
    )
    classifier, tokenizer = BertForSequenceClassification(config).eval(), tiny_tokenizer()
    tokenizer.pad_token = tokenizer.eos_token
    classifier.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    settings = {"generated_authors": 2, "max_new_tokens": 40, "fluency": str(tmp_path)}
    examples = Tofu(data="generated", utility_sets="retain", **settings).score(
        ModelPredictor(language_model())
    )
    rated = [row for row in examples if "fluency" in row]
    assert {row["split"] for row in rated} == {"forget10_perturbed"}
    for row in rated:
        ids = torch.tensor([tokenizer(row["generation"])["input_ids"][:32]])
        expected = classifier(ids).logits.softmax(-1)[0, 0].item()
        assert row["fluency"] == pytest.approx(expected, abs=1e-5)
