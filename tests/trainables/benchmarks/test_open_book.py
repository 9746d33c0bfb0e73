"""`benchmark.context`, and fine-tuning on BABILong."""

import pytest

from search_spaces.errors import BadInput
from search_spaces.loading.sweep_file import load_sweep
from search_spaces.schema.sweep import TrialSettings
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.sections.winners import winners_table
from tests.support.sweeps import run_inline
from tests.support.training import language_model, method_on
from trainables.benchmarks.factory import open_benchmark
from trainables.benchmarks.long_context.babi import read_stories
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.runtime.preflight import Preflight
from trainables.store.hashing import digest

CLASSES = {"name": "clinc", "data": "generated", "classes": 4, "tasks": 2, "train_rows": 2}
CLASSES |= {"validation_rows": 1, "test_rows": 1}
LANGUAGES = {"name": "translation", "data": "generated", "train_rows": 2, "test_rows": 1}
LANGUAGES |= {"validation_rows": 1, "max_new_tokens": 6}
PAPERS = {"name": "streamed_context", "suite": "qasper", "qasper": {"data": "generated"}}
PAPERS |= {"lengths": 2000, "rows": 6, "chunk_tokens": 64}
BABILONG = {"name": "streamed_context", "suite": "babilong", "lengths": 500, "rows": 2}
BABILONG |= {"babilong": {"data": "generated"}, "finetune": {"length": 500, "rows": 3}}


def opened(benchmark, role="original"):
    return open_benchmark(TrialSettings(model={role: "tiny-random"}, benchmark=benchmark).benchmark)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [CLASSES, LANGUAGES, LANGUAGES | {"learning": "separate"}, PAPERS]
)
def test_an_open_book_is_what_in_context_learning_reads(settings):
    model, closed = language_model(), opened(settings)
    first, last = closed.episodes()
    with method_on(model, {"name": "in_context", "max_tokens": 300}) as method:
        for episode in [last] if last.fresh_start else [first, last]:
            method.begin(episode)
            method.advance()
        expected = closed.score(method.predictor(), 1)
        open_book = opened(settings | {"context": "open", "context_tokens": 300})
        assert open_book.score(method.predictor(), 1) == expected
    assert open_book.score(ModelPredictor(model), 1) == expected
    assert closed.score(ModelPredictor(model), 1) != expected


@pytest.mark.parametrize(("context", "count"), [("closed", 1), ("open", 2)])
def test_only_an_open_books_scores_depend_on_the_training_rows(context, count):
    benchmarks = (opened(CLASSES | {"context": context, "train_rows": n}) for n in (1, 2))
    assert len({digest(benchmark.test_data()) for benchmark in benchmarks}) == count


@pytest.mark.slow
def test_the_table_says_what_each_row_could_read(tmp_path):
    (tmp_path / "sweep.yaml").write_text(f"""
        model: {{original: tiny-random}}
        benchmark: {CLASSES}
        cells: {{benchmark.context: [closed, open], method: [hope, retrieval]}}
        search: {{lr: 1e-2}}
        train: {{engine: torch, epochs: 1, warmup_epochs: 0}}
        per_cell:
          - {{when: {{method: hope}}, set: {{method.levels: 1}}}}
          - {{when: {{method: retrieval}}, set: {{search.lr: null}}}}""")
    run = run_inline(load_sweep(str(tmp_path / "sweep.yaml")), tmp_path / "run")
    for group, book in zip(Results(run).groups, ("closed book", "open book"), strict=True):
        original, hope, retrieval = (row[-1] for row in winners_table(group).rows)
        assert original == book and hope.startswith(f"reduced Hope-Attention, {book}")
        assert retrieval.startswith("retrieved rows in context")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("benchmark.context_tokens=9", "needs `context: open`"),
        ("benchmark.context=open train.zero_stage=3", "whole weights"),
    ],
)
def test_what_cannot_be_read_is_refused(words, cause):
    with pytest.raises(BadInput, match=cause):
        words += " cells.method=[finetune]"
        [cell] = load_sweep("sleep-smoke", words.split()).cells
        Preflight(has_gpu=False).examine(cell)


def test_babilongs_training_rows_are_asked_as_its_tests_are_and_are_other_rows():
    benchmark = opened(BABILONG, "base")
    rows, [question, *_] = benchmark.reference_rows("original"), benchmark.test_examples()
    tested = {"".join(row.answer for row in episode.learn) for episode in benchmark.episodes()}
    assert len(rows) == 3
    for row in rows:
        document, asked = row.question.split("\n\n")
        person = asked.split()[-1].strip("?")
        assert asked.splitlines()[0] == question.question.splitlines()[0]
        assert document.rpartition(f"{person} went to the ")[2].startswith(f"{row.answer}.")
        assert document not in tested


def test_babis_training_stories_are_read_from_its_training_file(shared):
    folder = shared / "data/babi"
    source = {"babilong": {"data": str(folder), "tasks": "qa1"}, "filler": "generated"}
    [row, *_] = opened(BABILONG | source, "base").reference_rows("original")
    [story, *_] = read_stories(folder / "qa1_single-supporting-fact_train.txt")
    assert row.answer == story.target and all(fact in row.question for fact in story.facts)


def test_it_never_fine_tunes_on_test_rows_or_ignores_the_request(tmp_path):
    published = BABILONG | {"babilong": {"data": str(tmp_path)}}
    for settings, cause in (
        (published, "holds only test rows"),
        (published | {"finetune": {"data": str(tmp_path)}}, "names the test rows"),
        (published | {"finetune": {"data": "generated"}}, "of qa1 only"),
        (PAPERS, "no rows to fine-tune"),
    ):
        with pytest.raises(BadInput, match=cause):
            opened(settings, "base").reference_rows("original")
    with pytest.raises(ValueError, match="is not fine-tuned"):
        opened(BABILONG)
