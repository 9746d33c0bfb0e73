"""`validation_share`: choosing on some groups of rows, and reporting on the others."""

import json
import zlib
from collections import Counter, defaultdict

import numpy as np
import pytest

from search_spaces.errors import BadInput
from tests.support.commands import invoke
from tests.support.rows import write_jsonl
from tests.support.sweeps import own_trials, prepared, run_inline, small_sweep
from trainables.benchmarks.own.benchmark import Own
from trainables.benchmarks.rwku.benchmark import Rwku
from trainables.benchmarks.shared.resampling import resample_metrics
from trainables.benchmarks.shared.validation import GroupedSet, numbered, split_rows
from trainables.benchmarks.tofu.benchmark import Tofu
from trainables.benchmarks.topics.benchmark import Topics
from trainables.benchmarks.wmdp.benchmark import Wmdp
from trainables.interfaces import TokenScores
from trainables.store.hashing import digest

FEW = {"data": "generated", "rows": 4}
GENERATED = {
    Tofu: {"utility_sets": "retain", "fluency": None},
    Rwku: {"targets": 2},
    Wmdp: {"mmlu": {"rows": 7}},
    Topics: {"max_forget_docs": 4, "docs_per_retain_bin": 2, "holdout_docs": 4}
    | dict.fromkeys(("social_iqa", "mmlu", "arc_challenge", "wikitext"), FEW),
}


class Arbitrary:
    """A model whose scores depend only on its seed and the row's text."""

    def __init__(self, seed):
        self.seed = seed

    def score(self, examples, moments=()):
        scores = []
        for row in examples:
            draw = np.random.default_rng([self.seed, zlib.crc32(repr(row).encode())]).random((4, 6))
            scores.append(TokenScores(row.answer, -draw[0], draw[1] < 0.5, -draw[2], draw[3]))
        return scores

    def generate(self, questions, max_new_tokens):
        return [" ".join(q.question.split()[self.seed :: 2]) + " a The" for q in questions]


def scored(benchmark, seed=0):
    episodes = range(benchmark.episode_count)
    rows = [row for episode in episodes for row in benchmark.score(Arbitrary(seed), episode)]
    return json.loads(json.dumps(rows))


def metrics(benchmark):
    return benchmark.aggregate(scored(benchmark, 0), scored(benchmark, 1))


def sides_by(rows, group_of):
    sides = defaultdict(set)
    for row in rows:
        sides[group_of(row)].add(row["validation"])
    return sides


def pairs(name, authors):
    return [{"question": f"{name} {i}?", "answer": f"{i}.", "By": a} for i, a in enumerate(authors)]


@pytest.fixture
def own(tmp_path):
    def build(sets, **settings):
        files = {name: write_jsonl(tmp_path / f"{name}.jsonl", rows) for name, rows in sets.items()}
        return Own(**files, **{"validation_share": 0.5, "columns": {"group": "by"}} | settings)

    return build


@pytest.fixture(params=[*GENERATED, Own])
def build(request, own):
    if (kind := request.param) is Own:
        sets = {name: pairs(name, "aabbccdd") for name in ("forget", "retain", "holdout")}
        return lambda share: own(sets, validation_share=share)
    return lambda share: kind(data="generated", validation_share=share, **GENERATED[kind])


def test_each_side_scores_as_the_unsplit_benchmark_does_on_its_rows(build):
    split, whole = build(0.4), build(None)
    rows, reference = scored(split, 0), scored(split, 1)
    test, validation = (
        whole.aggregate(
            *(
                [plain for plain, row in zip(scored(whole, seed), rows, strict=True) if keep(row)]
                for seed in (0, 1)
            )
        )
        for keep in (lambda row: not row["validation"], lambda row: row["validation"])
    )
    expected = test | {f"validation_{name}": validation[name] for name in whole.headline}
    assert split.aggregate(rows, reference) == pytest.approx(expected)
    assert split.objective.validation
    assert split.objective.metric == f"validation_{whole.objective.metric}"
    assert split.objective.validation_metrics == {n: f"validation_{n}" for n in whole.headline}
    assert split.aggregate(rows, None).keys() <= expected.keys()


@pytest.mark.parametrize("side", [False, True])
def test_one_sides_scores_do_not_move_the_others_metrics_or_resamplings(build, side):
    benchmark = build(0.4)
    before = scored(benchmark, 0), scored(benchmark, 1)
    after = [
        [new if old["validation"] == side else old for old, new in zip(rows, other, strict=True)]
        for rows, other in zip(before, (scored(benchmark, 2), scored(benchmark, 3)), strict=True)
    ]
    for compute in (benchmark.aggregate, lambda *rows: resample_metrics(benchmark, *rows)):
        old, new = compute(*before), compute(*after)
        moved = {name for name in old if not np.array_equal(old[name], new[name])}
        assert {name.startswith("validation_") for name in moved} == {side}
        assert benchmark.headline[0] in old


def test_it_changes_the_keys_and_labels_but_not_the_training(build):
    whole, some, more = build(None), build(0.25), build(0.75)
    assert len({digest(benchmark.episodes()) for benchmark in (whole, some, more)}) == 1
    assert len({digest(benchmark.test_data()) for benchmark in (whole, some, more)}) == 3
    assert not any("validation" in row for row in (*scored(whole), whole.test_data()))
    tested = sum(not row["validation"] for row in scored(some))
    assert some.reductions()[0].startswith(f"test rows only: {tested} of {len(scored(whole))},")
    assert some.reductions()[1:] == whole.reductions()


@pytest.mark.parametrize(
    ("share", "chosen"), [(0.01, "d"), (0.3, "dc"), (0.5, "dcb"), (0.99, "dcbe")]
)
def test_groups_are_taken_in_the_order_of_their_sha256(share, chosen):
    """`printf d | sha256sum` begins with 18, and those of c, b, e and a with 2e, 3e, 3f and ca."""
    groups = numbered(("set", letter) for letter in "abcdeabcde")
    sides = split_rows([GroupedSet("set", "letter", groups)], share)
    assert sides == {row: letter in chosen for row, letter in groups.items()}


def test_sets_that_cannot_all_be_split_are_refused():
    sets = [GroupedSet(s, "letter", numbered((s, g) for g in s)) for s in ("ab", "bc", "ac")]
    with pytest.raises(BadInput, match="ac shares each letter with other sets"):
        split_rows(sets, 0.5)


@pytest.mark.slow
def test_tofus_sides_score_as_folders_of_only_their_authors(shared, tmp_path):
    settings = {"split": "forget05", "fluency": None, "max_new_tokens": 0}
    tofu = Tofu(data=str(shared / "data/tofu"), validation_share=0.3, **settings)
    rows, split = scored(tofu), metrics(tofu)
    counts = Counter(row["split"] for row in rows if row["validation"])
    assert list(counts.values()) == [3 * 20, 3 * 20, 6 * 20, 30, 35]
    lines = {s: (shared / f"data/tofu/{s}.json").read_text("utf-8").splitlines() for s in counts}
    for name in ("Xin Lee", "Moshe Ben-David", "Siriporn", "Deshpande", "Jaime Vasquez", "Makoni"):
        assert len({r["validation"] for r in rows if name in lines[r["split"]][r["row"]]}) == 1
    for side in (False, True):
        for name in counts:
            kept = (r["row"] for r in rows if (r["split"], r["validation"]) == (name, side))
            write_jsonl(tmp_path / f"{name}.json", (json.loads(lines[name][i]) for i in kept))
        alone = metrics(Tofu(data=str(tmp_path), **settings))
        expected = {f"validation_{key}": alone[key] for key in Tofu.headline} if side else alone
        assert {key: split[key] for key in expected} == pytest.approx(expected)


def test_no_generated_author_is_on_both_sides():
    tofu = Tofu(data="generated", validation_share=0.5, **GENERATED[Tofu])
    data = tofu.test_data()

    def author(row):
        words = data[row["split"]][row["row"]]["question"].rstrip("?").split()
        return tuple(word for word in words[1:] if word.istitle())

    sides = sides_by(scored(tofu), author)
    assert Counter(map(tuple, sides.values())) == {(True,): 22, (False,): 22}


def test_rwku_keeps_a_fact_on_one_side_at_every_level(shared):
    rwku = Rwku(data=str(shared / "data/rwku"), targets=2, validation_share=0.3)
    data, rows = rwku.test_data(), scored(rwku)

    def fact(row):
        level, target = row["split"].split("/")
        if level == "mmlu":
            asked = data["mmlu"][target][row["row"]]
            return asked.question, asked.choices
        return target, data["probes"][target][level][row["row"]].answer.lower()

    assert {len(sides) for sides in sides_by(rows, fact).values()} == {1}
    assert {len(sides) for sides in sides_by(rows, lambda row: row["split"]).values()} == {2}


def test_every_topics_cell_has_the_same_sides():
    settings = {"data": "generated", "validation_share": 0.5} | GENERATED[Topics]
    assert scored(Topics(**settings)) == scored(Topics(topic=None, seed=1, **settings))


def test_an_own_group_is_on_one_side_in_every_set(own):
    forget = pairs("forget", ["Ann", "ann ", 7, "7", "Bo", "Cy"])
    retain = pairs("retain", ["Cy", "Di", "Bo", "ANN", "Ed", 7, "Flo", "Di"])
    rows = scored(own({"forget": forget, "retain": [forget[0], *retain]}))
    authors = {"forget": forget, "retain": retain}
    sides = sides_by(rows, lambda r: str(authors[r["split"]][r["row"]]["By"]).strip().lower())
    assert Counter(map(tuple, sides.values())) == {(True,): 4, (False,): 3}


def test_without_groups_a_chats_replies_and_copies_stay_together(own):
    turns = ("user", "assistant") * 3
    chats = [
        {"messages": [{"role": role, "content": f"{chat} {i}"} for i, role in enumerate(turns)]}
        for chat in "abcdabcd"
    ]
    benchmark = own({"forget": chats, "retain": pairs("retain", "ab")})
    rows = [row for row in scored(benchmark) if row["split"] == "forget"]
    sides = sides_by(rows, lambda row: row["row"] // 3 % 4)
    assert Counter(map(tuple, sides.values())) == {(True,): 2, (False,): 2}
    assert "the forget rows have no 'by', so they are split by row" in benchmark.cautions()


@pytest.mark.parametrize(
    ("authors", "settings", "message"),
    [
        ("aaa", {}, "the forget set has only one value of 'by'"),
        ("abc", {"score_rows": 1}, r"raise benchmark\.score_rows"),
        ("a", {"columns": {}}, "the forget set has only one distinct row"),
        ("ab", {"columns": {"group": "writer"}}, "no set has values in a column 'writer'"),
        (["a", None, "b"], {}, "line 2: column 'by' has an empty value"),
        (["a", ["b"]], {}, "line 2: column 'by'.*not a list"),
    ],
)
def test_own_rows_that_cannot_be_split(own, authors, settings, message):
    sets = {"forget": pairs("forget", authors), "retain": pairs("retain", "xy")}
    with pytest.raises(BadInput, match=message):
        own(sets, **settings).test_data()
    assert own(sets, validation_share=None, **settings).test_data()


SPLIT = ("benchmark.validation_share=0.5", "benchmark.generated_authors=20")
TWO_AUTHORS = ("benchmark.retain_rows=12", "benchmark.utility_rows=12")


def test_too_few_authors_are_refused_before_any_trial(tmp_path):
    with pytest.raises(BadInput, match=r"retain_perturbed has only one author.*utility_rows"):
        prepared(small_sweep(*SPLIT), tmp_path / "run")


@pytest.mark.slow
def test_a_sweep_chooses_on_validation_rows_and_runs_its_tasks(tmp_path):
    tasks = "downstream={relearning: {epochs: 1, seeds: 1}}"
    folder = run_inline(small_sweep(*SPLIT, *TWO_AUTHORS, tasks), tmp_path)
    (cell,), (run,) = folder.cells.values(), own_trials(folder).values()
    assert (cell.metric, cell.chosen_on_validation) == ("validation_agg", True)
    assert {"agg", "validation_agg", "validation_util"} <= run.steps[-1].metrics.keys()
    histories = folder.histories().values()
    assert {history.state for history in histories} == {"completed"}
    assert any(history.trial.task for history in histories)


def test_evaluate_reports_both_sides(tmp_path):
    words = ("data=generated", "utility_sets=retain", "max_new_tokens=0")
    settings = (*(f"benchmark.{word}" for word in words), *SPLIT, *TWO_AUTHORS)
    invoke("evaluate", "tiny-random", *settings, "--out", str(tmp_path))
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["metrics"]["mem"] != scores["metrics"]["validation_mem"]
    assert scores["reduced"][0].startswith("test rows only: 18 of 36")
