import json
import random

import numpy as np
import pytest
import sacrebleu

from search_spaces.errors import BadInput
from trainables.benchmarks.sample import Sample
from trainables.benchmarks.translation.benchmark import Translation
from trainables.benchmarks.translation.chrf import chrf, ngram_counts
from trainables.interfaces import Continuation

# Made up, and in no real language.
TRAIN = [(f"zu ba{i}", f"the dog number {i}") for i in range(10)]
TEST = [("zu ki", "the cat"), ("zu ba3", "the dog number 3")]


class Knows:
    """Translates the languages that it is given, and no other."""

    def __init__(self, benchmark, *languages):
        rows = [
            row for row in benchmark.test_examples() if any(x in row.question for x in languages)
        ]
        self._answers = {row.question: f" {row.answer}\nand more" for row in rows}

    def generate(self, questions, _):
        return [self._answers.get(question, "???") for question in questions]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))


def sentences(rows):
    return {(row.question.partition("\n")[2], row.answer) for row in rows}


@pytest.mark.parametrize("seed", range(30))
def test_chrf_equals_sacrebleus(seed):
    generator = random.Random(seed)
    longest, rows = generator.choice([3, 8, 60]), generator.randint(1, 6)
    hypotheses, wanted = (
        [
            "".join(generator.choices("abAé 語\t", k=generator.randint(0, longest)))
            for _ in range(rows)
        ]
        for _ in range(2)
    )
    totals = np.sum(list(map(ngram_counts, hypotheses, wanted)), axis=0)
    assert chrf(totals[None])[0] == pytest.approx(sacrebleu.corpus_chrf(hypotheses, [wanted]).score)


def test_a_learner_that_forgets_the_first_language():
    benchmark = Translation(data="generated")
    first = benchmark.score(Knows(benchmark, "Invented A"), 0)
    both = first + benchmark.score(Knows(benchmark, "Invented B"), 1)
    assert benchmark.aggregate(first, None)["validation_chrf"] == 100
    assert benchmark.aggregate(both, None) == {
        "validation_chrf": 50,
        "chrf": 50,
        "chrf_invented_a": 0,
        "chrf_invented_b": 100,
        "forgetting": 100,
        "matrix/1/invented_a": 100,
        "matrix/2/invented_a": 0,
        "matrix/2/invented_b": 100,
    }


def test_a_model_that_stays_the_same_forgets_nothing_in_any_resampling():
    benchmark = Translation(data="generated")
    knows = Knows(benchmark, "Invented A")
    knows._answers = dict(list(knows._answers.items())[::2])
    scores = benchmark.score(knows, 0) + benchmark.score(knows, 1)
    metrics = benchmark.metrics(Sample(scores, resamples=20), None)
    assert metrics["chrf"].std() > 1 and not metrics["forgetting"].any()


def test_the_objective_reads_no_test_row_and_no_scored_row_is_learned():
    benchmark = Translation(data="generated", learning="separate")
    scores = benchmark.score(Knows(benchmark, "Invented"), 1)
    assert {row["split"] for row in scores} == {"validation/invented_b/2", "test/invented_b/2"}
    wrong = {"ngrams": ngram_counts("x", "y")}
    spoilt = [row | wrong if row["split"].startswith("test") else row for row in scores]
    metrics = benchmark.aggregate(spoilt, None)
    assert (metrics["validation_chrf"], metrics["chrf"]) == (100, 0)
    learned = {row for episode in benchmark.episodes() for row in episode.learn}
    assert len(learned) == len(learned | set(benchmark.test_examples())) - 200 == 400
    assert all(episode.fresh_start for episode in benchmark.episodes())


@pytest.mark.parametrize("english_first", [True, False])
@pytest.mark.parametrize("direction", ["to_english", "from_english"])
def test_mtobs_layout_and_plain_files_give_the_same_rows(tmp_path, english_first, direction):
    canary, dashes = [{"big-bench-canary": "text"}], {"translation": "-" * 20}
    names = ("translation", "original") if english_first else ("original", "translation")
    files = {
        "kalamang/splits/train_examples.json": canary
        + [dict(zip(names, p, strict=True)) for p in TRAIN],
        "kalamang/splits/test_examples_ke.json": canary
        + [{"original": source, "ground_truth": english} | dashes for source, english in TEST],
        "kalamang/splits/test_examples_ek.json": canary
        + [{"original": english, "ground_truth": source} | dashes for source, english in TEST],
        "Manchu/train.csv": "English,Manchu\n" + "".join(f"{b},{a}\n" for a, b in TRAIN),
        "Manchu/test.manchu.txt": "\ufeff" + "".join(f"{source}\r\n" for source, _ in TEST),
        "Manchu/test.english.txt": "\n".join(english for _, english in TEST),
        "Manchu/grammar.txt": "Verbs come last. " * 100,
    }
    write(tmp_path, files)
    benchmark, way = Translation(data=str(tmp_path), direction=direction), direction == "to_english"
    tests, (manchu, kalamang) = benchmark.test_data(), benchmark.episodes()
    expected = {pair if way else pair[::-1] for pair in TEST}
    assert sentences(tests["test/manchu"]) == sentences(tests["test/kalamang"]) == expected
    grammar = [row.answer for row in manchu.learn if isinstance(row, Continuation)]
    assert "".join(grammar) == files["Manchu/grammar.txt"]
    assert sentences(manchu.learn[len(grammar) :]) == sentences(kalamang.learn)
    kept = sentences(kalamang.learn) | sentences(tests["validation/kalamang"])
    assert kept == {pair if way else pair[::-1] for pair in TRAIN} - expected
    assert "1 training rows are left out" in benchmark.cautions()[0]


def manchu(folder, test, book="", **settings):
    train = [*TRAIN, ("\u0161un", "the sun")]
    files = {
        f"manchu/{split}.csv": "manchu,english\n" + "".join(f"{a},{b}\n" for a, b in rows)
        for split, rows in (("train", train), ("test", test))
    }
    write(folder, files | {"manchu/grammar.txt": book})
    return Translation(data=str(folder), languages="manchu", **settings)


@pytest.mark.parametrize("reply", ["\u0161un", "s\u030cun"])
def test_an_accent_is_the_same_composed_or_not(tmp_path, reply):
    test = [("s\u030cun", "the sun")]
    assert "1 training rows are left out" in manchu(tmp_path, test).cautions()[0]
    benchmark = manchu(tmp_path, test, direction="from_english")
    knows = Knows(benchmark, "Manchu")
    knows._answers = dict.fromkeys(knows._answers, reply)
    assert benchmark.aggregate(benchmark.score(knows, 0), None)["chrf"] == 100


@pytest.mark.parametrize("grammar", [True, False])
def test_a_sentence_that_the_grammar_translates_is_not_tested(tmp_path, grammar):
    test, book = [("zu ki", "the cat"), ("zu mo", "the owl")], "Zu\nki, 'The cat'. Also zu mo."
    benchmark = manchu(tmp_path, test, book, grammar=grammar)
    assert [row.answer for row in benchmark.test_data()["test/manchu"]] == ["the owl"]
    assert benchmark.cautions()[0].startswith("manchu: 1 test sentences are left out")
    with pytest.raises(BadInput, match="translates all of its test sentences"):
        manchu(tmp_path, test[:1], book).episodes()


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"other/x": ""}, "has no folder 'manchu'"),
        ({"manchu/test.manchu.txt": "a"}, "one file for each language"),
        ({"manchu/test.manchu.txt": "a\nb", "manchu/test.english.txt": "a"}, "2 lines"),
        ({"manchu/test.manchu.txt": "\nb", "manchu/test.english.txt": "a\nb"}, "line 1.*empty"),
        ({"manchu/train.csv": "manchu,english\na,b"}, "needs the splits train and test"),
        ({f"manchu/{x}.csv": f"manchu,english\n{x},b" for x in ("train", "test")}, "too few"),
    ],
)
def test_bad_files_are_refused_with_their_cause(tmp_path, files, cause):
    write(tmp_path, files)
    with pytest.raises(BadInput, match=cause):
        Translation(data=str(tmp_path), languages="manchu").episodes()
