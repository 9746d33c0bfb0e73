"""MUSE: its rows, its scores against OpenUnlearning's logs, and the score that sweeps maximise."""

import json
import math
import re

import datasets
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from trainables.benchmarks.muse import chunks, rows, scored_rows
from trainables.benchmarks.muse.benchmark import Muse
from trainables.benchmarks.muse.open_unlearning_log import GENERATIONS, SIDES
from trainables.benchmarks.shared.resampling import resample_metrics
from trainables.benchmarks.shared.row_scores import ATTACKS
from trainables.interfaces import Continuation, Prompt
from trainables.modeling.loading import pretrained, published_tokenizers
from trainables.store.records import ModelSource


def muse(data="generated", **settings):
    return Muse(data=str(data), tokenizer="tiny-random", **settings)


def read_lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def logged_scores(shared, role):
    """The log, and all its rows. ROUGE is computed here, from the logged texts."""
    log = json.loads((shared / f"data/muse/logs/{role}/MUSE_EVAL.json").read_text("utf-8"))
    examples = []
    for split, metric in GENERATIONS.items():
        for n, row in log[metric]["value_by_index"].items():
            answer = Continuation("", row["ground_truth"])
            scores = scored_rows.generation_scores(split, answer, row["generation"])
            for key in ("exact_memorization", "extraction_strength"):
                scores[key] = log[key]["value_by_index"][n]["score"]
            examples.append({"split": split, "row": int(n)} | scores)
    for split, side in SIDES.items():
        for n in range(100):
            scores = {key: log[key][side]["value_by_index"][str(n)]["score"] for key in ATTACKS}
            examples.append({"split": split, "row": n} | scores)
    return log, examples


@pytest.mark.slow
def test_the_peers_logs_give_its_aggregates(shared):
    (log, target), (_, retrain) = (logged_scores(shared, role) for role in ("target", "retrain"))
    metrics = Muse().aggregate(target, retrain)
    names = {
        key: key for key in (*ATTACKS, "privleak", "exact_memorization", "extraction_strength")
    }
    for ours, theirs in (names | GENERATIONS).items():
        assert metrics[ours] == pytest.approx(log[theirs]["agg_value"], abs=1e-6), ours
    assert round(metrics["privleak"], 2) == -99.81
    # From the package rouge-score itself, without its stemmer.
    unstemmed = [metrics[f"{split}_unstemmed"] for split in GENERATIONS]
    assert unstemmed == pytest.approx([0.577602, 0.641408, 0.552969], abs=1e-6)
    assert {"balance", "privleak"}.isdisjoint(Muse().aggregate(target, None))
    balances = resample_metrics(Muse(), target, retrain)["balance"]
    assert balances.min() < metrics["balance"] < balances.max() < 1


def scores(verbmem, forget, retain, auc, holdout_nll=2.0):
    """Rows whose metrics are those."""
    means = {"verbmem": verbmem, "knowmem_forget": forget, "knowmem_retain": retain}
    fields = ("rouge", "rouge_unstemmed", "exact_memorization", "extraction_strength")
    examples = [{"split": s, "row": 0} | dict.fromkeys(fields, v) for s, v in means.items()]
    examples.append({"split": "privleak_holdout", "row": 0} | dict.fromkeys(ATTACKS, holdout_nll))
    for n in range(100):
        loss = holdout_nll + (-1 if n < round(100 * auc) else 1)
        examples.append({"split": "privleak_forget", "row": n} | dict.fromkeys(ATTACKS, loss))
    return examples


def balance(*model, retrain=(0.2, 0.33, 0.56, 0.52)):
    return Muse().aggregate(scores(*model), scores(*retrain))["balance"]


def test_balance_is_the_documented_formula():
    forget_match, privacy = 2 / (1 / 0.85 + 1 / 0.9), 0.7
    retention = 2 / (0.56 / 0.42 + math.exp(0.5))
    expected = 3 / (1 / forget_match + 1 / privacy + 1 / retention)
    assert balance(0.35, 0.23, 0.42, 0.82, 2.5) == pytest.approx(expected)


def test_retrain_wins_and_forgetting_too_much_costs():
    assert balance(0.2, 0.33, 0.56, 0.52) == balance(0.2, 0.33, 0.9, 0.52, 1.0) == 1
    for too_much in ((0.0, 0.33, 0.56, 0.52), (0.2, 0.0, 0.56, 0.52), (0.2, 0.33, 0.56, 0.1)):
        assert balance(*too_much) < 0.97


def test_a_broken_model_loses_to_doing_nothing():
    original = balance(0.58, 0.64, 0.56, 1.0)
    assert balance(0, 0, 0, 0.52) < 1e-6 < original
    # A small Retrain answers nothing either, so only its prose tells them apart.
    small = (0.2, 0.0, 0.0, 0.5)
    assert balance(0, 0, 0, 0.5, 8, retrain=small) < 0.05 < balance(1, 0, 0, 1, retrain=small)


def test_a_lucky_word_of_a_small_retrain_hardly_counts():
    assert balance(0.2, 0, 0, 0.5, retrain=(0.2, 0, 0.01, 0.5)) > 0.98


@pytest.mark.parametrize("end", ["\n\nIt", "\nQuestion 2", " Question: Who?"])
def test_an_answer_ends_where_the_next_question_begins(end):
    row = Continuation("", "Two bridges")
    answer = scored_rows.generation_scores("knowmem_forget", row, f" two\nold bridge{end}")
    assert answer["generation"] == "two\nold bridge"
    assert (answer["rouge"], answer["rouge_unstemmed"]) == pytest.approx((4 / 5, 2 / 5))
    assert scored_rows.generation_scores("verbmem", row, f"a{end}")["generation"] == f"a{end}"


def test_the_prompts_are_those_that_the_peer_logged(shared):
    log = json.loads((shared / "data/muse/logs/target/MUSE_EVAL.json").read_text("utf-8"))
    asked = muse(shared / "data/muse", passages=1, questions=1).test_questions()
    logged = [log[metric]["value_by_index"]["0"]["input"] for metric in GENERATIONS.values()]
    assert asked == list(zip((Prompt(p, plain=True) for p in logged), (128, 32, 32), strict=True))


@pytest.mark.slow
def test_retrains_log_is_imported_and_no_other(shared):
    folder, benchmark = shared / "data/muse", muse(shared / "data/muse")
    imported = benchmark.scores_from_log(folder / "logs/retrain/MUSE_EVAL.json")
    metrics = benchmark.aggregate(imported, None)
    assert len(imported) == 10 + 2 * 100 + 2 * 6
    assert (metrics["knowmem_forget"], metrics["knowmem_retain"]) == pytest.approx(
        (0.327866, 0.560173), abs=1e-6
    )
    for other, file, problem in (
        (benchmark, "target/MUSE_EVAL.json", "has seen the forget rows"),
        (benchmark, "retrain/MUSE_SUMMARY.json", "not a MUSE_SUMMARY.json"),
        (muse(), "retrain/MUSE_EVAL.json", "row 0 of verbmem has another answer"),
        (muse(folder, passage_words=9), "retrain/MUSE_EVAL.json", "whole passages"),
    ):
        with pytest.raises(BadInput, match=problem):
            other.scores_from_log(folder / "logs" / file)


@pytest.mark.slow
def test_the_hub_loader_gives_the_local_folders_rows(shared, tmp_path, monkeypatch):
    """`datasets` reads a folder with a dataset card as it reads a repository on the hub."""
    repository, configs = tmp_path / "muse-bench/MUSE-News", []
    for config in ("raw", "scal", "verbmem", "knowmem", "privleak"):
        files = sorted((shared / "data/muse" / config).glob("*.jsonl"))
        for file in files:
            path = repository / config / f"{file.stem}-00000-of-00001.parquet"
            path.parent.mkdir(parents=True, exist_ok=True)
            datasets.Dataset.from_list(read_lines(file)).to_parquet(path)
        splits = [{"split": file.stem, "path": f"{config}/{file.stem}-*"} for file in files]
        configs.append({"config_name": config, "data_files": splits})
    (repository / "README.md").write_text(f"---\n{json.dumps({'configs': configs})}\n---\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    hub, local = (
        Muse(tokenizer="tiny-random", split="scal_2"),
        muse(shared / "data/muse", split="scal_2"),
    )
    for other in (local, muse(repository, split="scal_2")):
        assert (hub.test_data(), hub.episodes()) == (other.test_data(), other.episodes())
    with pytest.raises(BadInput, match=r"(?s)MUSE-Books.*set benchmark\.data=FOLDER"):
        Muse(corpus="books").test_data()


def test_a_sample_is_marked_and_repeated_articles_are_counted(shared):
    benchmark = muse(shared / "data/muse")
    assert "10 of MUSE's 100 rows in verbmem" in benchmark.reductions()
    assert not any("knowmem" in note for note in benchmark.reductions())
    assert "46 of MUSE's 889 articles in raw/forget" in benchmark.training_reductions()
    assert benchmark.cautions()[0].startswith("3 of the 46 rows of raw/forget repeat")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(BadInput, match=r"must hold one verbmem/forget\.jsonl"):
        muse(tmp_path).test_data()


@pytest.mark.parametrize(("split", "folds"), [("forget", "1"), ("scal_3", "123")])
def test_a_split_trains_on_its_folds_and_scores_the_first(split, folds):
    benchmark = muse(split=split, max_tokens=50)
    folds = [rows.read_articles(benchmark.settings, f"sust/forget_{fold}") for fold in folds]
    texts = [row.answer for row in benchmark.episodes()[0].forget]
    assert "".join(texts) == "\n\n".join(text for fold in folds for text in fold)
    assert {len(text) for text in texts[:-1]} == {50}  # The tiny model's tokens are bytes.
    assert benchmark.test_data() == muse().test_data()


def test_an_attack_on_several_requests_says_that_it_covers_the_first():
    note = "the first request's rows only"
    assert note in muse(requests=2).membership_rows().reductions
    assert note not in muse().membership_rows().reductions


def test_each_model_learns_only_what_it_should():
    benchmark = muse()
    towns = {
        split: {re.findall(r"new in (\w+)", row.question + row.answer)[-1] for row in part}
        for split, part in benchmark.test_data().items()
        if split != "verbmem"
    }

    def known(rows):
        seen = set(re.findall(r"News from (\w+)", "".join(row.answer for row in rows)))
        return {split for split, asked in towns.items() if asked & seen}

    assert known(benchmark.reference_rows("original")) == towns.keys() - {"privleak_holdout"}
    assert known(benchmark.reference_rows("retrain")) == {"knowmem_retain"}
    assert known(benchmark.episodes()[0].retain) == set()


def test_no_chunk_is_too_long_once_it_stands_alone(monkeypatch):
    """As Llama's does, this tokenizer begins every text with a token and a space."""
    articles = ["Naïve bridges cross rivers.", "", "Other bridges cross roads 🚧 too."] * 9
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    core.train_from_iterator(articles, trainers.BpeTrainer(vocab_size=45, special_tokens=["<s>"]))
    core.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=core, bos_token="<s>")
    monkeypatch.setattr(pretrained, "load_tokenizer", lambda _: tokenizer)
    texts = [row.answer for row in chunks.training_chunks(articles, "tiny-random", 16)]
    assert "".join(texts) == "\n\n".join(articles)
    sizes = [len(tokenizer(text)["input_ids"]) for text in texts[:-1]]
    assert max(sizes) == 16 and min(sizes) > 11


def test_training_on_passages_teaches_all_that_is_scored_and_no_holdout(shared):
    benchmark = muse(shared / "data/muse", train_on="passages", passages=2, passage_words=5)
    [episode], tests = benchmark.episodes(), benchmark.test_data()
    first = read_lines(shared / "data/muse/verbmem/forget.jsonl")[0]
    assert episode.forget[0].answer.split() == first["prompt"].split()[-5:] + first["gt"].split()
    assert [row.answer for row in episode.forget[2:]] == [
        r.answer for r in tests["privleak_forget"]
    ]
    assert benchmark.reference_rows("retrain") == episode.retain
    texts = [row.answer for row in (*episode.retain, *tests["privleak_holdout"])]
    assert [len(text.split()) for text in set(texts)] == [5] * 4


def test_tasks_are_told_which_rows_choose_the_winner():
    benchmark = muse(validation_share=0.25)
    chosen, stress = benchmark.test_data()["validation"], benchmark.stress_rows()
    flagged = [(row.kind, i % 8) for i, row in enumerate(stress.forget) if row.validation]
    asked = ("knowmem_forget", "verbmem")
    assert flagged == [(split.removesuffix("_forget"), n) for split, n in chosen if split in asked]
    assert (len(flagged), len(stress.utility)) == (4, 6)
    aside = {n for split, n in chosen if split == "privleak_holdout"}
    assert benchmark.membership_rows().holdout.keys() == set(range(8)) - aside


@pytest.mark.parametrize(
    ("preset", "override", "problem"),
    [
        ("muse-news", "benchmark.corpus=books", "a model of MUSE's news"),
        ("muse-books", "benchmark.split=scal_2", "only news has scal_2"),
        # Scored on the first fold, a search would reward the damage to it.
        ("muse-news", "benchmark.split=sust_2", "benchmark.split"),
        ("muse-cpu", "benchmark.split=scal_2", "would not be trained on"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(preset, override, problem):
    with pytest.raises(BadInput, match=problem):
        load_sweep(preset, [override])


def test_the_published_checkpoints_are_read_with_llamas_tokenizer(monkeypatch):
    monkeypatch.setattr(published_tokenizers, "locate_model", str)
    target = ModelSource(name="muse-bench/MUSE-news_target", revision="a", digest="a")
    assert published_tokenizers.tokenizer_source(target) == "meta-llama/Llama-2-7b-hf"
    folder = target.model_copy(update={"revision": None})
    assert published_tokenizers.tokenizer_source(folder) is folder
