"""The class-incremental benchmarks."""

import json
import shutil

import numpy as np
import pytest

from search_spaces.errors import BadInput
from tests.support.training import language_model
from trainables.benchmarks.class_incremental.benchmark import Banking, Clinc, Dbpedia
from trainables.benchmarks.class_incremental.classification import likeliest_labels
from trainables.benchmarks.sample import Sample
from trainables.interfaces import Example, TokenScores
from trainables.modeling.scoring.predictor import ModelPredictor

ROWS = [(f"text {i}, of {label}", label) for label in ("card_lost", "TopUp") for i in range(5)]
CSV = "text,label\n" + "".join(f'"{text}",{label}\n' for text, label in ROWS)
NUMBERED = CSV.replace("card_lost\n", "0\n").replace("TopUp\n", "1\n")


class Believer:
    """`beliefs` maps a question to its answers' probabilities; `says` is its greedy answer."""

    def __init__(self, beliefs, says):
        self.beliefs, self.says, self.scored = beliefs, says, 0

    def generate(self, questions, max_new_tokens):
        return [f" {self.says(question)}" for question in questions]

    def score(self, examples, moments=()):
        self.scored += len(examples)
        chances = (self.beliefs(row.question).get(row.answer, 1e-9) for row in examples)
        return [TokenScores("", np.log([p, 1.0]), np.ones(2, bool)) for p in chances]


def labels_of(benchmark):
    return [sorted({row.answer for row in episode.learn}) for episode in benchmark.episodes()]


def from_files(folder, **files):
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    return Banking(data=str(folder), tasks=2)


def test_the_likeliest_label_wins_whatever_the_greedy_answer():
    beliefs = {"sure": {"a": 0.6, "b": 0.4}, "misled": {"a": 0.3, "c": 0.5}, "off": {"b": 0.01}}
    predictor = Believer(beliefs.get, {"sure": "a", "misled": "a", "off": "z"}.get)
    predictions = likeliest_labels(predictor, list(beliefs), ["a", "b", "c"])
    assert predictions == [("a", np.log(0.6)), ("c", np.log(0.5)), ("b", np.log(0.01))]
    assert predictor.scored == 2 + 2 * 3


def test_every_class_seen_is_tested_and_is_a_candidate_but_no_later_one():
    benchmark = Clinc(data="generated", tasks=3, classes=3, validation_rows=1, test_rows=2)
    order = [label for (label,) in labels_of(benchmark)]
    newest = Believer(lambda _: dict(zip(order, (0.1, 0.2, 0.6), strict=True)), lambda _: order[2])
    rows = [row for episode in range(3) for row in benchmark.score(newest, episode)]
    assert {row["chosen"] for row in rows if "after2" in row["split"]} == {order[1]}
    metrics = benchmark.aggregate(rows, None)
    assert [metrics[name] for name in benchmark.headline] == pytest.approx([1 / 3, 1, 1])


def scored(hits):
    """`hits[after][task]` is (correct, rows). No validation row is right."""
    return [
        {
            "split": f"{split}/after{after}/task{task}",
            "row": i,
            "correct": split == "test" and i < k,
        }
        for after, tasks in enumerate(hits, 1)
        for task, (k, rows) in enumerate(tasks, 1)
        for split in ("validation", "test")
        for i in range(rows)
    ]


def test_the_metrics_of_a_worked_example():
    hits = [[(3, 4)], [(4, 4), (1, 2)], [(1, 4), (2, 2), (9, 10)]]
    assert Clinc().aggregate(scored(hits), None) == pytest.approx(
        {"accuracy": 12 / 16, "validation_accuracy": 0, "learned": (0.75 + 0.5 + 0.9) / 3}
        | {"forgetting": ((1 - 0.25) + (0.5 - 1)) / 2, "retention/2": 1, "retention/3": 3 / 6}
        | {"matrix/1/1": 0.75, "matrix/2/1": 1, "matrix/2/2": 0.5}
        | {"matrix/3/1": 0.25, "matrix/3/2": 1, "matrix/3/3": 0.9}
    )


def test_a_resampling_draws_the_same_rows_at_every_time():
    metrics = Clinc().metrics(Sample(scored([[(5, 10)], [(5, 10), (5, 10)]]), 50), None)
    assert metrics["accuracy"].std() > 0.05 and not metrics["forgetting"].any()


@pytest.mark.parametrize(
    ("kind", "folder", "tasks", "classes", "rows", "label"),
    [
        (Clinc, "clinc150", 10, 150, (3000, 750, 1500), "restaurant reviews"),
        (Banking, "banking77", 7, 77, (77 * 16, 77 * 4, 770), "refund not showing up"),
        (Dbpedia, "dbpedia14", 7, 14, (14 * 24, 14 * 6, 210), "educational institution"),
    ],
)
def test_real_rows_are_dealt_into_equal_tasks(shared, kind, folder, tasks, classes, rows, label):
    benchmark = kind(data=str(shared / "data" / folder))
    groups, tested = labels_of(benchmark), benchmark.test_data()
    assert list(map(len, groups)) == [classes // tasks] * tasks
    assert len(every := {name for group in groups for name in group}) == classes and label in every
    splits = [
        [episode.learn for episode in benchmark.episodes()],
        tested["validation"],
        tested["test"],
    ]
    assert tuple(sum(map(len, split)) for split in splits) == rows
    assert benchmark.reductions() and not benchmark.cautions()
    assert labels_of(kind(data=benchmark.settings.data, order=1)) != groups


def test_dbpedias_release_counts_its_classes_from_one(shared, tmp_path):
    source = shared / "data/dbpedia14"
    for name in ("train.csv", "test.csv", "classes.txt"):
        shutil.copyfile(source / name, tmp_path / name)
    with (tmp_path / "test.csv").open("a") as file:
        file.write('1,"Acme","Makes anvils."\n14,"Odes","A book."\n')
    answers = {row.question: row.answer for row in Dbpedia(data=str(tmp_path)).test_examples()}
    labels = [answers[f"Name the category.\n{text}"] for text in ("Makes anvils.", "A book.")]
    assert labels == ["company", "written work"]


@pytest.mark.slow
def test_the_hubs_numbered_classes_get_their_names(monkeypatch):
    import datasets

    def load_dataset(name, config, split, revision):
        assert (name, config) == ("clinc/clinc_oos", "plus")
        rows = {"text": [f"{split} {i}" for i in range(3)], "intent": [2, 1, 0]}
        names = datasets.ClassLabel(names=["pay_bill", "oos", "timer"])
        features = datasets.Features(text=datasets.Value("string"), intent=names)
        return datasets.Dataset.from_dict(rows, features)

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    answers = {(row.question.split("\n")[1], row.answer) for row in Clinc(tasks=2).test_examples()}
    splits, named = ("validation", "test"), {0: "timer", 2: "pay bill"}
    assert answers == {(f"{split} {i}", label) for split in splits for i, label in named.items()}


def test_files_in_other_forms_give_the_same_rows(tmp_path):
    lines = "".join(json.dumps({"Text": t, "label": 9, "label_text": c}) + "\n" for t, c in ROWS)
    forms = [
        {"train_csv": CSV, "test_csv": CSV},
        {"train_jsonl": lines, "test_jsonl": lines},
        {"train_csv": NUMBERED, "test_csv": NUMBERED, "classes_txt": "card_lost\r\nTopUp\r\n"},
    ]
    saved = NUMBERED.replace(",0\n", ",0.0e+00\n").replace(",1\n", ",1.0e+00\n")
    forms.append({"train_csv": saved, "test_csv": saved, "classes_txt": "CardLost\nTopUp"})
    bare = "".join(f"{1 + (c == 'TopUp')};title;{t};\n \n" for t, c in ROWS)
    forms.append({"train_csv": bare, "test_csv": bare, "classes_txt": "CardLost\nTopUp"})
    readings = []
    for number, files in enumerate(forms):
        (folder := tmp_path / str(number)).mkdir()
        benchmark = from_files(folder, **files)
        readings.append((benchmark.episodes(), benchmark.test_data()))
        assert sorted(labels_of(benchmark)) == [["card lost"], ["top up"]]
        # The test rows are the training rows here, but for the two held out to validate.
        assert benchmark.cautions() == ("8 validation or test texts are also training texts",)
    assert readings == [readings[0]] * 5


def test_an_accent_is_the_same_composed_or_not(tmp_path):
    train, test = (CSV.replace("TopUp", cafe) for cafe in ("caf\u00e9", "cafe\u0301"))
    rows = from_files(tmp_path, train_csv=train, test_csv=test).test_examples()
    assert Example("Name the intent.\ntext 0, of caf\u00e9", "caf\u00e9") in rows


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"train_csv": CSV}, "must hold one test.jsonl"),
        ({"train_csv": CSV, "test_csv": CSV + "why,top_pu\n"}, "'top pu' has test rows but no"),
        ({"train_csv": CSV, "test_csv": "text,label\nwhy,TopUp\n"}, "'card lost' has no test rows"),
        ({"train_csv": CSV + ",TopUp\n", "test_csv": CSV}, "line 12: column 'text' has an empty"),
        ({"train_csv": NUMBERED + "why,NA\n", "test_csv": CSV}, "line 12: the class 'na' is not a"),
        ({"train_csv": NUMBERED, "test_csv": CSV}, "list their names in classes.txt"),
        ({"train_csv": NUMBERED, "test_csv": CSV, "classes_txt": "a"}, "class 1 has no name"),
        (
            {"train_csv": NUMBERED, "test_csv": CSV, "classes_txt": "name\ncard_lost\nTopUp"},
            "if 'name' is a heading",
        ),
        (
            {"train_csv": '1,,a\n2,,"b\n1,,c\n2,,d\n', "test_csv": CSV, "classes_txt": "x\ny"},
            "line 2: a quote is out of place",
        ),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause(tmp_path, files, cause):
    with pytest.raises(BadInput, match=cause):
        from_files(tmp_path, **files).episodes()


def test_a_model_is_scored_on_every_row_once():
    benchmark = Clinc(data="generated", tasks=2, validation_rows=1, test_rows=1)
    rows = benchmark.score(ModelPredictor(language_model()), 1)
    assert len({(row["split"], row["row"]) for row in json.loads(json.dumps(rows))}) == 8
