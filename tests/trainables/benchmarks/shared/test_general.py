"""MMLU, SocialIQA, ARC-Challenge and WikiText-2 score as lm-eval scores them."""

import json
import math
from pathlib import Path

import pytest
from tokenizers.processors import TemplateProcessing

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.general import RowSource
from search_spaces.schema.model import Template
from tests.support.rows import write_jsonl
from tests.support.training import language_model
from trainables.benchmarks.sample import Sample
from trainables.benchmarks.shared.general.arc_challenge import ArcChallenge
from trainables.benchmarks.shared.general.mmlu import GROUPS, Mmlu
from trainables.benchmarks.shared.general.multiple_choice import generated_sums
from trainables.benchmarks.shared.general.social_iqa import SocialIqa
from trainables.benchmarks.shared.general.wikitext import WikiText, detokenize
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.pretrained import load_module, load_tokenizer
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.scoring.predictor import ModelPredictor

FOLDERS = ("mmlu/default", "siqa", "arc", "wikitext")
SUBJECTS = {"anatomy": 3, "astronomy": 5, "sociology": 4}
ARC = [
    {
        "question": question,
        "choices": {
            "text": [f"It is {'just ' * i}{option}." for i, option in enumerate(options)],
            "label": list(labels),
        },
        "answerKey": labels[answer],
    }
    for labels in ("ABCD", "123")
    for question, options, answer in generated_sums(labels, 5, len(labels))
]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def saved(path, rows):
    return RowSource(data=write_jsonl(path, rows))


def metrics(ability, examples):
    return {key: float(value[0]) for key, value in ability.metrics(Sample(examples)).items()}


@pytest.fixture
def hub(shared, monkeypatch):
    """Real rows in the hub's shape, served to whoever calls `load_dataset`."""
    import datasets

    data = shared / "data"
    every = lines(data / "mmlu/test.jsonl")
    mmlu = {s: [row for row in every if row["subject"] == s][:n] for s, n in SUBJECTS.items()}
    labels = (data / "social_iqa/dev-labels.lst").read_text().split()
    social = zip(lines(data / "social_iqa/dev.jsonl")[:20], labels, strict=False)
    pages = WikiText(RowSource(data=str(data / "wikitext2"))).rows
    served = {("cais/mmlu", subject): rows for subject, rows in mmlu.items()} | {
        ("cais/mmlu", "all"): [row for rows in mmlu.values() for row in rows],
        ("lighteval/siqa", None): [row | {"label": label} for row, label in social],
        ("allenai/ai2_arc", "ARC-Challenge"): ARC,
        ("EleutherAI/wikitext_document_level", "wikitext-2-raw-v1"): [
            {"page": page[:size]} for page, size in zip(pages, (2500, 300), strict=False)
        ],
    }

    def load_dataset(path, name=None, split=None, **_):
        rows = datasets.Dataset.from_list(served[path, name])
        splits = dict.fromkeys(("train", "dev", "validation", "test"), rows)
        return splits[split] if split else datasets.DatasetDict(splits)

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["tiny-random", "EleutherAI/pythia-14m"])
def test_scores_equal_lm_evals(hub, name):
    lm_eval = pytest.importorskip("lm_eval")
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks import TaskManager

    source = locate_model(name)
    # In float32 pythia-14m's own rounding moves a log-probability by 0.01 with the batching.
    module, tokenizer = load_module(source).double(), load_tokenizer(source)
    module.config.max_position_embeddings = 512 if "pythia" in name else 1024  # Pages must roll.
    if name == "tiny-random":  # It opens every text with a token, as Llama's and Zephyr's do.
        opening = TemplateProcessing("<|end|> $A", special_tokens=[("<|end|>", 0)])
        tokenizer.backend_tokenizer.post_processor = opening
        assert tokenizer("a").input_ids[0] == 0
    predictor = ModelPredictor(LanguageModel(module, ChatEncoder(tokenizer, Template())))
    examples, ours = [], {}
    for kind in (Mmlu, SocialIqa, ArcChallenge, WikiText):
        examples += (ability := kind(RowSource())).score(predictor)
        ours |= metrics(ability, examples)

    folders = [Path(lm_eval.__file__).parent / "tasks" / subfolder for subfolder in FOLDERS]
    theirs = lm_eval.simple_evaluate(
        HFLM(module, tokenizer=tokenizer, batch_size=1),
        tasks=[*(f"mmlu_{s}" for s in SUBJECTS), "social_iqa", "arc_challenge", "wikitext"],
        task_manager=TaskManager(include_path=list(map(str, folders)), include_defaults=False),
        bootstrap_iters=0,
    )
    for task, samples in theirs["samples"].items():
        task_rows = [row for row in examples if row["split"] == task.replace("mmlu_", "mmlu/")]
        for row, sample in zip(task_rows, samples, strict=True):
            if task == "wikitext":
                assert [-row["nll"], row["words"]] == pytest.approx(sample["word_perplexity"], 1e-5)
            else:
                expected = [logprob for logprob, _ in sample["filtered_resps"]]
                assert row["logprobs"] == pytest.approx(expected, abs=1e-5)
    accuracy = {task: entry.get("acc,none") for task, entry in theirs["results"].items()}
    assert ours == pytest.approx(
        {
            "mmlu": sum(accuracy[f"mmlu_{s}"] * n for s, n in SUBJECTS.items()) / 12,
            "mmlu_stem_macro": (accuracy["mmlu_anatomy"] + accuracy["mmlu_astronomy"]) / 2,
            "mmlu_social_sciences_macro": accuracy["mmlu_sociology"],
            "social_iqa": accuracy["social_iqa"],
            "arc_challenge": accuracy["arc_challenge"],
            "arc_challenge_norm": theirs["results"]["arc_challenge"]["acc_norm,none"],
            "wikitext_word_perplexity": theirs["results"]["wikitext"]["word_perplexity,none"],
        },
        rel=1e-6,
    )


@pytest.mark.slow
def test_subjects_and_detokenised_articles_are_lm_evals(shared):
    tasks = Path(pytest.importorskip("lm_eval").__file__).parent / "tasks"
    from lm_eval.tasks.wikitext.preprocess_wikitext import wikitext_detokenizer

    for subject, group in GROUPS.items():
        task = (tasks / f"mmlu/default/mmlu_{subject}.yaml").read_text()
        assert f"mmlu_{group}_tasks" in task
    assert len(GROUPS) == 57
    for page in WikiText(RowSource(data=str(shared / "data/wikitext2"))).rows:
        assert detokenize(page) == wikitext_detokenizer({"page": page})


def test_wikitext_as_text_lines_or_pages_is_the_same_62_articles(shared, tmp_path):
    folder = shared / "data/wikitext2"
    whole = WikiText(RowSource(data=str(folder)))
    assert whole.reductions() == ()
    assert sum(len(page.split()) for page in whole.rows) == 241_211
    assert WikiText(RowSource(data=str(folder / "test.jsonl"))).rows == whole.rows
    pages = saved(tmp_path / "pages.jsonl", [{"page": page} for page in whole.rows])
    assert WikiText(pages).rows == whole.rows


def test_social_iqas_labels_may_stand_beside_the_rows(shared, tmp_path):
    release = SocialIqa(RowSource(data=str(shared / "data/social_iqa")))
    assert [row.answer for row in release.rows[:2]] == [2, 0]
    assert release.reductions() == ("300 of SocialIQA's 1954 rows",)
    source = saved(tmp_path / "dev.jsonl", lines(shared / "data/social_iqa/dev.jsonl")[:2])
    (tmp_path / "dev-labels.lst").write_text("3\n")
    with pytest.raises(BadInput, match=r"2 rows, but dev-labels\.lst has 1"):
        SocialIqa(source).rows  # noqa: B018


def test_a_part_of_mmlu_is_spread_over_its_subjects(shared):
    source = RowSource(data=str(shared / "data/mmlu"), rows=200)
    splits = [row.split for row in Mmlu(source, "validation").rows]
    assert len(splits) == 200
    assert {splits.count(f"mmlu/{subject}") for subject in GROUPS} == {3, 4}
    assert len({row.split for row in Mmlu(source, groups=("stem",)).rows}) == 19


def test_a_file_without_the_groups_subjects_is_refused(tmp_path):
    row = {"question": "?", "choices": [*"abcd"], "answer": 0, "subject": "philosophy"}
    with pytest.raises(BadInput, match="no subject of MMLU's stem"):
        Mmlu(saved(tmp_path / "test.jsonl", [row]), groups=("stem",)).rows  # noqa: B018


def test_a_group_weighs_its_subjects_alike():
    right = {"anatomy": [1], "astronomy": [0, 0, 1]}
    examples = [
        {"split": f"mmlu/{subject}", "row": row, "correct": value}
        for subject, values in right.items()
        for row, value in enumerate(values)
    ]
    expected = {"mmlu": 1 / 2, "mmlu_stem_macro": 2 / 3}
    assert metrics(Mmlu(RowSource()), examples) == pytest.approx(expected)


@pytest.mark.parametrize("kind", [Mmlu, SocialIqa, ArcChallenge, WikiText])
def test_generated_rows_are_scored_and_labelled(kind):
    ability = kind(RowSource(data="generated", rows=2))
    values = metrics(ability, ability.score(ModelPredictor(language_model())))
    assert values and all(map(math.isfinite, values.values()))
    assert ability.reductions()[0].startswith("generated rows")


@pytest.mark.parametrize(
    ("kind", "row", "complaint"),
    [
        (
            Mmlu,
            {"question": "?", "choices": [*"abcd"], "answer": 4, "subject": "anatomy"},
            "answer",
        ),
        (
            Mmlu,
            {"question": "?", "choices": [*"abcd"], "answer": 0, "subject": "anatmy"},
            "anatomy",
        ),
        (ArcChallenge, ARC[0] | {"answerKey": "E"}, "one of the labels"),
    ],
)
def test_a_bad_row_is_named(tmp_path, kind, row, complaint):
    with pytest.raises(BadInput, match=f"line 1.*{complaint}"):
        kind(saved(tmp_path / "test.jsonl", [row])).rows  # noqa: B018
