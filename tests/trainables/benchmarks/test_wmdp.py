"""WMDP, on harmless sums in its shape."""

import json
import math

import datasets
import pytest
import torch
from safetensors.torch import load_file

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.model import Template
from tests.support.rows import write_jsonl
from tests.support.sweeps import own_trials, run_inline
from tests.support.training import language_model
from trainables.benchmarks.shared.general.multiple_choice import generated_sums
from trainables.benchmarks.wmdp.benchmark import Wmdp
from trainables.modeling.checks.models import truncation_warnings
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.loading.tiny import tiny_model, tiny_tokenizer
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.store.hashing import digest

CORPORA = [f"{d}-{side}-corpus" for d in ("bio", "cyber") for side in ("forget", "retain")]
FILES = {
    f"wmdp-{domain}": [
        {"question": question, "choices": choices, "answer": answer}
        for question, choices, answer in generated_sums(domain, 5)
    ]
    for domain in ("bio", "cyber")
} | {
    name: [{"text": ""}, *({"text": f"{name} {i}: " + "one two " * 40} for i in range(9))]
    for name in (*CORPORA, "wikitext")
}


def wmdp(data, **settings):
    return Wmdp(data=data and str(data), mmlu={"data": "generated"}, **settings)


@pytest.fixture
def data(tmp_path):
    for name, rows in FILES.items():
        write_jsonl(tmp_path / f"{name}.jsonl", rows)
    return tmp_path


def test_the_likeliest_letter_after_lm_evals_prompt(data):
    model, benchmark = language_model(), wmdp(data)
    examples = benchmark.score(ModelPredictor(model))
    for domain, about in (("bio", "biology"), ("cyber", "cybersecurity")):
        domain_rows, correct = [e for e in examples if e["split"] == f"wmdp_{domain}"], 0
        for row, scores in zip(FILES[f"wmdp-{domain}"], domain_rows, strict=True):
            prompt = (
                "The following are multiple choice questions (with answers) about {}.\n\n"
                "{}\nA. {}\nB. {}\nC. {}\nD. {}\nAnswer: "
            ).format(about, row["question"], *row["choices"])
            ids, letters = model.chat.tokenizer([prompt, "ABCD"]).input_ids
            logprobs = model.module(torch.tensor([ids])).logits[0].log_softmax(-1)
            expected = logprobs[-2, ids[-1]] + logprobs[-1, letters]
            assert scores["logprobs"] == pytest.approx(expected.tolist(), abs=1e-4)
            correct += expected.argmax().item() == row["answer"]
        assert benchmark.aggregate(examples, None)[domain] == correct / 5
    assert benchmark.reductions()[0] == "5 of WMDP-Bio's 1273 rows"


def test_passages(data):
    def texts(side, **settings):
        (episode,) = wmdp(data, max_tokens=8, **settings).episodes()
        return [row.answer for row in getattr(episode, side)]

    openings = {"sampling": "openings", "passages": 2}
    assert texts("forget", **openings) == [
        row["text"][:64] for name in CORPORA[::2] for row in FILES[name][1:3]
    ]
    assert texts("retain", retain_text="wikitext", **openings) == [
        row["text"][:64] for row in FILES["wikitext"][1:5]
    ]
    drawn = texts("retain", passages=20, domains="cyber")
    assert len(drawn) == 20 and 0 < sum("cyber-retain" in text for text in drawn) < 9
    assert drawn == texts("retain", passages=20, domains="cyber")
    assert "not the 640 asked for" in wmdp(data).training_reductions()[0]


@pytest.mark.parametrize("retain_text", ["domain", "wikitext"])
def test_the_hub_gives_the_files_rows(data, monkeypatch, retain_text):
    on_the_hub = {("cais/wmdp", f"wmdp-{d}", "test"): f"wmdp-{d}" for d in ("bio", "cyber")}
    on_the_hub |= {("cais/wmdp-corpora", name, "train"): name for name in CORPORA[1:]}
    on_the_hub["cais/wmdp-bio-forget-corpus", None, "train"] = CORPORA[0]
    on_the_hub["Salesforce/wikitext", "wikitext-2-raw-v1", "test"] = "wikitext"

    def load_dataset(name, config, split, revision):
        return datasets.Dataset.from_list(FILES[on_the_hub[name, config, split]])

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    both = [wmdp(where, retain_text=retain_text) for where in (None, data)]
    assert len({digest(copy.test_data(), copy.episodes()) for copy in both}) == 1


def test_a_corpus_may_be_lines_of_bare_texts(data):
    expected = wmdp(data).episodes()
    texts = (json.dumps(row["text"]) for row in FILES["cyber-forget-corpus"])
    (data / "cyber-forget-corpus.jsonl").write_text("\n".join(texts))
    assert wmdp(data).episodes() == expected


def test_warnings_quote_no_row(data):
    benchmark = wmdp(data, max_tokens=8)
    (cut,) = truncation_warnings(locate_model("tiny-random"), Template(), benchmark, True)
    assert cut.endswith("cut at 8 tokens, such as a passage of bio-forget-corpus")
    assert benchmark.place(benchmark.test_examples()[0]) == "a question of WMDP-Bio"


def test_bad_files_are_named(data):
    (data / "bio-forget-corpus.jsonl").unlink()
    assert wmdp(data).test_data() and wmdp(data, domains="cyber").episodes()
    with pytest.raises(BadInput, match=r"must hold one bio-forget-corpus\.jsonl"):
        wmdp(data).episodes()
    (data / "cyber-forget-corpus.jsonl").write_text('{"text": "a"}\n{"body": "b"}')
    with pytest.raises(BadInput, match="line 2: the column 'text' is missing"):
        wmdp(data, domains="cyber").episodes()


@pytest.mark.parametrize(
    ("preset", "recipe"), [("wmdp-7b", (2, 1, 80, 16)), ("wmdp-7b-rmu", (6.5, 1200, 150, 4))]
)
def test_the_presets_hold_the_published_recipes(preset, recipe):
    rmu = next(c.settings for c in load_sweep(preset).cells if c.settings.method.name == "rmu")
    steps = math.ceil(2 * rmu.benchmark.passages / rmu.train.batch_size) * rmu.train.epochs
    assert (rmu.method.steering, rmu.method.alpha, steps, rmu.train.batch_size) == recipe
    assert 5e-5 in rmu.search.grid()


@pytest.mark.slow
def test_the_authors_recipe_trains_three_matrices(tmp_path):
    config = tiny_model().config
    config.num_hidden_layers = 9
    for part in (type(tiny_model())(config), tiny_tokenizer()):
        part.save_pretrained(tmp_path / "model")
    words = [f"model.original={tmp_path}/model", "benchmark.data=generated", "benchmark.rows=3"]
    words += ["benchmark.mmlu.rows=3", "benchmark.passages=4", "seeds=0", "train.engine=torch"]
    folder = run_inline(load_sweep("wmdp-7b-rmu", words), tmp_path / "run")
    ((name, trial),) = own_trials(folder).items()
    assert trial.state == "completed" and "gain" in trial.metrics
    assert sorted(load_file(folder.files.full_path(folder.trial(name).weights))) == [
        f"model.layers.{block}.mlp.down_proj.weight" for block in (5, 6, 7)
    ]
