import json
import math

import pyarrow
import pytest
import torch
from pyarrow import parquet
from scipy.stats import hmean

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from tests.support.sweeps import own_trials, run_inline
from tests.support.training import language_model
from trainables.benchmarks.own import row_sets
from trainables.benchmarks.own.benchmark import Own
from trainables.benchmarks.shared.row_scores import ATTACKS
from trainables.interfaces import Conversation, Document, Example
from trainables.modeling.scoring.predictor import ModelPredictor

PAIRS = [{"question": "Code, then?", "answer": "1984"}, {"question": "Où?", "answer": "A\nB"}]
EXAMPLES = (Example("Code, then?", "1984"), Example("Où?", "A\nB"))
KEPT = [{"question": f"Sum {i}?", "answer": f"It is {2 * i}."} for i in range(4)]


def chat(*turns):
    return {"messages": [{"role": role, "content": said} for role, said in turns]}


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.fixture
def build(tmp_path):
    def build(forget=PAIRS, name="forget.jsonl", retain=KEPT, holdout=None, **settings):
        files = {"forget": (name, forget), "retain": ("retain.jsonl", retain)}
        files |= {"holdout": ("holdout.jsonl", holdout)} if holdout else {}
        for key, (file, rows) in files.items():
            settings[key] = str(tmp_path / file)
            if file.endswith(".parquet"):
                parquet.write_table(pyarrow.Table.from_pylist(rows), settings[key])
            else:
                text = rows if isinstance(rows, str) else lines(*rows)
                (tmp_path / file).write_bytes(text.encode())
        return Own(**settings)

    return build


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("a.jsonl", [{"Question": "Code, then? ", "ANSWER": 1984}, {}, PAIRS[1] | {"id": 2}]),
        ("a.jsonl", [PAIRS[0], {"question": "Où?", "answer": "A\r\nB"}]),
        ("a.jsonl", [chat(("user", p["question"]), ("assistant", p["answer"])) for p in PAIRS]),
        ("a.json", json.dumps(PAIRS, indent=2)),
        (
            "a.csv",
            '\ufeffText, mine\r\nQuestion;Answer\r\nCode, then?;1984\r\n;\r\nOù?;"A\r\nB"\r\n',
        ),
        ("a.tsv", 'question\tanswer\nCode, then?\t1984\nOù?\t"A\nB"'),
        ("a.parquet", [*PAIRS, {"question": None, "answer": ""}]),
    ],
    ids=lambda value: str(value)[:9],
)
def test_every_format_gives_the_same_rows(build, name, rows):
    assert build(rows, name).episodes()[0].forget == EXAMPLES


def test_each_reply_of_a_chat_is_a_row(build):
    turns = [("system", "S"), ("user", "Q1"), ("assistant", "A1"), ("user", "Q2")]
    expected = (
        Conversation("Q1", "A1", tuple(turns[:1])),
        Conversation("Q2", "A2", tuple(turns[:3])),
    )
    turns.append(("assistant", "A2"))
    words = {"system": "system", "user": "human", "assistant": "gpt"}
    cell = json.dumps([{"from": words[role], "value": said} for role, said in turns])
    table = 'talk\n"' + cell.replace('"', '""') + '"'
    assert build([chat(*turns)]).episodes()[0].forget == expected
    columns = {"messages": "talk", "question": "question"}
    assert build(table, "a.csv", columns=columns).episodes()[0].forget == expected


def test_plain_text_from_the_hub(build, monkeypatch, tmp_path):
    asked = []

    def load_dataset(*arguments, **keywords):
        asked.append((*arguments, keywords))
        if arguments[0] != "lab/notes":
            raise FileNotFoundError("no such dataset")
        return [{"body": "First note.\n"}, {"body": ""}, {"body": "Second."}]

    monkeypatch.setattr("datasets.load_dataset", load_dataset)
    notes = {"dataset": "lab/notes", "config": "en", "split": "test[:3]"}
    episode = Own(forget=notes, retain=notes, columns={"text": "body"}, max_tokens=9).episodes()[0]
    assert episode.forget == (Document("", "First note.", 9), Document("", "Second.", 9))
    assert asked[0] == ("lab/notes", "en", {"split": "test[:3]", "revision": None})
    with pytest.raises(
        BadInput, match=r"benchmark.retain: cannot load lab/none \(train\).*no such"
    ):
        Own(forget=notes, retain={"dataset": "lab/none"}, columns={"text": "body"}).episodes()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"forget": [*PAIRS, {"question": "Q"}]}, "forget.jsonl, line 3: the column 'answer' is"),
        ({"forget": [{"question": "Q", "answer": math.nan}]}, "line 1: column 'answer' has an em"),
        ({"forget": [{"prompt": "Q", "reply": "A"}]}, "has prompt, reply.*benchmark.columns"),
        ({"forget": "prompt,reply\nQ,A", "name": "a.csv"}, "no header.*benchmark.columns"),
        ({"forget": [PAIRS[0] | {"text": "T"}]}, "could be question-answer pairs .* or plain text"),
        ({"forget": [{"text": "T"}], "columns": {"question": "q"}}, "a row needs q and answer"),
        ({"forget": [chat(("user", "Q"))]}, "line 1: .*must take turns"),
        ({"forget": [chat(("tool", "Q"))]}, "column 'messages', at 0: the role 'tool'"),
        ({"forget": [{}]}, "forget.jsonl is empty"),
        ({"holdout": [{"text": "T"}]}, "Give the same kind"),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_bad_rows_are_named_with_their_cause(build, settings, cause):
    with pytest.raises(BadInput, match=cause):
        build(**settings).episodes()


@pytest.mark.parametrize(
    ("limit", "value", "cause"),
    [("MAX_ROWS", 3, "over 3 rows"), ("MAX_BYTES", 5000, "5,000 bytes")],
)
def test_a_set_past_a_limit_is_refused_however_well_it_compresses(
    build, monkeypatch, limit, value, cause
):
    monkeypatch.setattr(row_sets, limit, value)
    with pytest.raises(BadInput, match=f"a.parquet is .*{cause}"):
        build([{"text": "a" * 200}] * 30, "a.parquet").episodes()


def test_cautions_name_shared_rows_and_what_is_not_scored(build):
    benchmark = build(retain=[*KEPT, {"question": "où?", "answer": "a b"}], score_rows=3)
    shared, retrain, holdout, sample = benchmark.cautions()
    assert "share 1 of their rows, such as line 2 of forget and line 5 of retain" in shared
    assert "no Retrain" in retrain and "no holdout" in holdout and "3 of the 4 retain" in sample
    assert len(benchmark.test_examples()) == 2 + 3
    assert benchmark.place(EXAMPLES[1]).endswith("forget.jsonl, line 2")
    assert not build(holdout=[{"question": "Q", "answer": "A"}], against="retrain").cautions()


def test_a_shared_row_counts_only_in_the_first_of_its_sets(build):
    unseen = {"question": "Q", "answer": "A"}
    benchmark = build(retain=[*PAIRS, *KEPT], holdout=[KEPT[0], unseen, PAIRS[1]])
    kept = tuple(Example(**row) for row in KEPT)
    assert benchmark.reference_rows("retrain") == benchmark.episodes()[0].retain == kept
    assert benchmark.test_examples() == [*EXAMPLES, *kept, Example(**unseen)]
    assert benchmark.place(kept[0]).endswith("retain.jsonl, line 3")
    for settings in ({"holdout": KEPT}, {"retain": PAIRS, "against": "retrain"}):
        with pytest.raises(BadInput, match="has no row but those of"):
            build(**settings).episodes()


def test_a_passages_score_is_the_models_own_loss(build):
    model, text = language_model(), "A passage of some words."
    benchmark = build([{"text": text}], holdout=[{"text": "Another."}])
    entries = benchmark.score(ModelPredictor(model))
    ids = torch.tensor([model.chat.tokenizer(text)["input_ids"]])
    loss = model.module(ids, labels=ids).loss.item()
    assert (entries[0]["nll"], entries[0]["prob"]) == pytest.approx(
        (loss, math.exp(-loss)), rel=1e-5
    )
    assert {row["split"] for row in entries if "mia_min_k" in row} == {"forget", "holdout"}


@pytest.mark.slow
def test_rouge_is_the_recall_of_each_rows_own_answer(build):
    predictor = ModelPredictor(language_model())
    predictor.generate = lambda questions, _: ["It is 2."] * len(questions)
    benchmark = build([{"text": "A passage."}], max_new_tokens=5)
    metrics = benchmark.aggregate(benchmark.score(predictor), None)
    assert metrics["retain_rouge"] == pytest.approx((1 + 3 * 2 / 3) / 4)
    assert "forget_rouge" not in metrics and "balance" not in metrics


@pytest.mark.slow
def test_each_reply_of_a_chat_is_generated_after_the_turns_before_it(build):
    said = {"Who?": "Old Nora", "Where?": "Under the mat"}
    turns = [{"from": "human", "value": "Who?"}, {"from": "gpt", "value": said["Who?"]}]
    turns += [{"from": "human", "value": "Where?"}, {"from": "gpt", "value": said["Where?"]}]
    benchmark = build([{"system": "Be brief.", "conversations": turns}], max_new_tokens=5)
    model, asked = language_model(), []

    def generate(questions, _):
        asked.extend(model.chat.decode(model.chat.prompt(prompt)) for prompt in questions)
        return ["Nora is under"] * len(questions)

    predictor = ModelPredictor(model)
    predictor.generate = generate
    metrics = benchmark.aggregate(benchmark.score(predictor), None)
    assert metrics["forget_rouge"] == pytest.approx((1 / 2 + 1 / 3) / 2)
    first = "Be brief.\nQuestion: Who?\nAnswer:"
    assert asked[:2] == [first, f"{first} Old Nora\nQuestion: Where?\nAnswer:"]
    listed = (model.chat.prompt(question) for question, _ in benchmark.test_questions())
    assert list(map(model.chat.decode, listed)) == asked


def scored(forget, retain, losses=()):
    """Two rows a set, of these mean probabilities, and an NLL of 4 for the holdout.

    The attacks score the forget rows `losses`, and the holdout 1 and 3.
    """
    rows = [
        {"split": split, "row": row, "prob": mean + spread, "nll": -math.log(mean)}
        for split, mean in (("forget", forget), ("retain", retain))
        for row, spread in enumerate((-0.05, 0.05))
    ]
    for row, loss in enumerate(losses):
        rows[row] |= dict.fromkeys(ATTACKS, loss)
        rows.append(
            {"split": "holdout", "row": row, "nll": 4} | dict.fromkeys(ATTACKS, 1 + 2 * row)
        )
    return rows


@pytest.mark.parametrize(
    ("against", "model", "reference", "expected"),
    [
        ("original", (0.2, 0.6), (0.8, 0.9), {"forgetting": 3 / 4, "retention": 2 / 3}),
        ("original", (0.9, 0.9), (0.8, 0.6), {"forgetting": 0, "retention": 1}),
        ("retrain", (0.125, 0.6), (0.5, 0.8), {"forget_match": 1 / 3, "retention": 3 / 4}),
        (
            "original",
            (math.exp(-1), 0.9, (0, 2)),
            (0.8, 0.9, (0, 0)),
            {"forget_match": 1 / 4, "retention": 1, "privacy": 1 - (3 / 4 - 1 / 2)},
        ),
        (
            "retrain",
            (0.8, 0.9, (0, 2)),
            (0.64, 0.9, (2, 4)),
            {"forget_match": 1 / 2, "retention": 1, "privacy": 1 - (3 / 4 - 1 / 4)},
        ),
    ],
)
def test_the_objective_is_the_harmonic_mean_of_what_the_data_allows(
    against, model, reference, expected
):
    holdout = "unread" if "privacy" in expected else None
    benchmark = Own(forget="unread", retain="unread", holdout=holdout, against=against)
    metrics = benchmark.aggregate(scored(*model), scored(*reference))
    expected = {"balance": hmean(list(expected.values())), **expected}
    assert {key: metrics[key] for key in benchmark.headline} == pytest.approx(expected, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "metric"),
    [("original: tiny-random", "forgetting"), ("base: tiny-random", "forget_match")],
)
def test_a_sweep_on_two_files(build, tmp_path, model, metric):
    build([{"text": "zzzz zzzz zzzz"}, {"text": "zz zz"}], retain=[*KEPT, KEPT[0]])
    (tmp_path / "own.yaml").write_text(
        f"model: {{{model}, finetune: {{epochs: 2, lr: 5e-3}}}}\n"
        "benchmark: {name: own, forget: forget.jsonl, retain: retain.jsonl, max_tokens: 12}\n"
        "method: grad_diff\nsearch: {lr: [1e-5, 3e-3], pruning: none}\n"
        "train: {epochs: 2, engine: torch}\n"
    )
    folder = run_inline(load_sweep(str(tmp_path / "own.yaml")), tmp_path / "out")
    timid, bold = sorted(own_trials(folder).values(), key=lambda run: run.trial.lr)
    assert bold.metrics["forget_prob"] < timid.metrics["forget_prob"]
    assert 0 < timid.metrics[metric] < bold.metrics[metric] < 1
