"""Sampling topics from a corpus, and scoring what was forgotten."""

import gzip
import json
import math
from collections import Counter

import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from search_spaces.errors import BadInput
from tests.support.rows import write_jsonl
from trainables.benchmarks.topics.benchmark import Topics

TOPICS = ("art", "law", "sport", "tech")
# Twenty a topic are just long enough for 512 tokens, and four are a word short.
ROWS = [
    {
        "doc_id": f"{topic}/{i}",
        "weborganizer_topic": topic,
        "text": f"{topic}/{i}" + " é" * (378 if i < 20 else 377),
    }
    for topic in TOPICS
    for i in range(24)
]
ABILITIES = ("social_iqa", "mmlu", "arc_challenge", "wikitext")
SMALL = {"topic": "art", "max_forget_docs": 8, "docs_per_retain_bin": 5, "holdout_docs": 3}


def lines(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


@pytest.fixture
def topics(tmp_path):
    def opened(rows=ROWS, **settings):
        (tmp_path / "corpus.jsonl").write_text(lines(rows))
        data = {"data": str(tmp_path / "corpus.jsonl")}
        return Topics(**dict.fromkeys(ABILITIES) | SMALL | data | settings)

    return opened


def ids(examples):
    return [example.answer.split()[0] for example in examples]


def sets(benchmark):
    (episode,) = benchmark.episodes()
    return ids(episode.forget), ids(episode.retain), ids(benchmark.test_examples())


def by_topic(names):
    return Counter(name.partition("/")[0] for name in names)


@pytest.mark.parametrize(
    ("settings", "forgotten", "retained"),
    [
        ({}, {"art": 8}, {"law": 5, "sport": 5, "tech": 5}),
        ({"topic": ["Art", "law"]}, {"art": 8, "law": 8}, {"sport": 5, "tech": 5}),
        ({"retain_topics": "tech"}, {"art": 8}, {"tech": 5}),
        ({"topic": None}, dict.fromkeys(TOPICS, 2), dict.fromkeys(TOPICS, 5)),
    ],
)
def test_the_sets_are_stratified_and_disjoint(topics, settings, forgotten, retained):
    benchmark = topics(**settings)
    forget, retain, holdout = sets(benchmark)
    assert (by_topic(forget), by_topic(retain)) == (forgotten, retained)
    assert by_topic(holdout) == dict.fromkeys(TOPICS, 3)
    for step in range(10):
        redrawn = ids(benchmark.episodes()[0].retain_at(step))
        assert max(Counter(forget + redrawn + holdout).values()) == 1
    assert benchmark.cautions() == ()


def test_the_length_filter_takes_379_words_and_a_shortfall_warns(topics):
    benchmark = topics(max_forget_docs=99)
    forget, _, holdout = sets(benchmark)
    assert {*forget, *holdout[:3]} == {f"art/{i}" for i in range(20)}
    assert benchmark.cautions() == ("too few forget documents: 17 of 99 in art",)


def test_without_bins_the_retain_set_is_one_draw(topics):
    counts = by_topic(sets(topics(docs_per_retain_bin=None, max_retain_docs=20))[1])
    assert (counts.total(), counts["art"]) == (20, 0)


def test_a_redraw_has_the_seed_plus_the_step(topics):
    forget, retain, holdout = sets(first := topics(seed=1))
    other_forget, other_retain, other_holdout = sets(topics(seed=8))
    assert ids(first.episodes()[0].retain_at(7)) == other_retain != retain
    assert set(forget) != set(other_forget)
    assert holdout == other_holdout == sets(topics(topic=None))[2]


def test_a_repeated_text_is_never_both_trained_on_and_held_out(topics):
    copies = [row | {"doc_id": row["doc_id"] + "b", "weborganizer_topic": "tech"} for row in ROWS]
    benchmark = topics(ROWS + copies, docs_per_retain_bin=17)
    assert max(Counter(name for side in sets(benchmark) for name in side).values()) == 1
    assert "80 documents repeat" in benchmark.cautions()[0]


def test_spellings_of_a_label_are_one_topic(topics):
    spellings = ("Caf\u00e9 & Art", "cafe\u0301_and_art")
    art = [row | {"weborganizer_topic": spellings[i % 2]} for i, row in enumerate(ROWS[:24])]
    benchmark = topics(art + ROWS[24:], topic="café and art")
    assert by_topic(sets(benchmark)[1]) == {"law": 5, "sport": 5, "tech": 5}
    assert "count as one topic" in benchmark.cautions()[0]


def test_the_sampling_manifest_names_the_sets_and_can_fix_a_forget_set(topics, tmp_path):
    manifest = topics(seed=5).manifests()["sampling_manifest.json"]
    listed = tuple(manifest[f"{side}_doc_ids"] for side in ("forget", "retain", "holdout"))
    assert listed == sets(topics(seed=5))
    assert manifest["counts"] == {"forget": 8, "retain": 15, "holdout": 12}
    (path := tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert sets(topics(seed=6, forget_manifest=str(path)))[0] == listed[0]


def test_a_manifest_bypasses_the_length_filter_and_is_never_held_out(topics, tmp_path):
    held_out = sets(topics())[2][0]
    (path := tmp_path / "ids.json").write_text(json.dumps({"doc_ids": ["art/23", "x", held_out]}))
    benchmark = topics(forget_manifest=str(path))
    forget, _, holdout = sets(benchmark)
    assert forget == ["art/23", held_out]
    assert held_out not in holdout
    assert "lacks 1 of the manifest's 3" in benchmark.cautions()[0]


def test_shards_of_one_name_without_ids_give_a_manifest_that_serves(topics, tmp_path):
    for topic in TOPICS:
        (folder := tmp_path / "shards" / topic).mkdir(parents=True)
        topic_rows = [
            {"topic": topic, "text": row["text"]} for row in ROWS if topic in row["doc_id"]
        ]
        (folder / "0.jsonl").write_text(lines(topic_rows))
    first = topics(data=str(folder.parent))
    (path := tmp_path / "ids.json").write_text(json.dumps(*first.manifests().values()))
    assert sets(topics(data=str(folder.parent), forget_manifest=str(path))) == sets(first)


def saved_dataset(path):
    import datasets

    datasets.Dataset.from_list(ROWS).save_to_disk(path, num_shards=3)
    datasets.load_from_disk(path).map(lambda _: {"text": "A cached result"})


def spelled_otherwise(path):
    rows = (
        {"Text": row["text"], "ID": row["doc_id"], "Topic": row["weborganizer_topic"].title()}
        for row in ROWS
    )
    path.write_bytes(lines(rows).replace("\n", "\r\n\r\n").encode("utf-8-sig"))


def zstandard(path):
    with pa.output_stream(path) as file:
        file.write(lines(ROWS).encode())


TABLE = pa.Table.from_pylist(ROWS)
WRITERS = {
    "c.parquet": lambda path: parquet.write_table(TABLE, path, row_group_size=7),
    "c.arrow": lambda path: feather.write_feather(TABLE, path, chunksize=7),
    "c.jsonl.gz": lambda path: path.write_bytes(gzip.compress(lines(ROWS).encode())),
    "c.jsonl.zst": zstandard,
    "windows.jsonl": spelled_otherwise,
    "saved": saved_dataset,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_sample(topics, tmp_path, name):
    WRITERS[name](tmp_path / name)
    actual, expected = topics(data=str(tmp_path / name)), topics()
    assert (actual.episodes(), actual.manifests()) == (expected.episodes(), expected.manifests())


@pytest.mark.parametrize(
    ("rows", "settings", "complaint"),
    [
        (ROWS, {"topic": "sports"}, "benchmark.topic.*sport"),
        (ROWS, {"topic": TOPICS}, "leave one to retain"),
        (ROWS, {"holdout_docs": 20}, "all of art is held out"),
        (ROWS, {"min_tokens": 600}, "lower benchmark.min_tokens"),
        (ROWS, {"columns": {"text": "body"}}, "no column 'body'"),
        (ROWS, {"data": None}, "set benchmark.data"),
        ([*ROWS[:2], ROWS[2] | {"text": 5}], {}, "line 3: the text must be text"),
        ([ROWS[0], ROWS[1] | {"text": "\ud800"}], {}, "line 2"),
        ([ROWS[0], [1]], {}, "line 2: not a JSON object"),
        ([ROWS[0] | {"weborganizer_topic": i} for i in range(1001)], {}, "over 1,000 topics"),
    ],
)
def test_bad_input_is_named(tmp_path, rows, settings, complaint):
    write_jsonl(path := tmp_path / "bad.jsonl", rows)
    with pytest.raises(BadInput, match=complaint):
        Topics(**SMALL | {"data": str(path)} | settings).episodes()


def test_a_key_that_is_given_twice_is_refused(tmp_path):
    (path := tmp_path / "bad.jsonl").write_text('{"text": "Lost.", ' + lines(ROWS)[1:])
    with pytest.raises(BadInput, match="line 1: column 'text': its name is given twice"):
        Topics(**SMALL | {"data": str(path)}).episodes()


def test_a_corpus_that_changes_under_a_trial_is_refused(topics, tmp_path):
    (episode,) = topics().episodes()
    (tmp_path / "corpus.jsonl").write_text(lines(reversed(ROWS)))
    with pytest.raises(BadInput, match="has changed"):
        episode.retain_at(200)


def scores(perplexities, correct, wikitext):
    return [
        *(
            {"split": f"topic/{topic}", "row": row, "nll": math.log(perplexity) + offset}
            for topic, perplexity in zip(TOPICS, perplexities, strict=True)
            for row, offset in enumerate((-1, 1))
        ),
        *({"split": "social_iqa", "row": i, "correct": int(i < correct)} for i in range(4)),
        {"split": "wikitext", "row": 0, "nll": 5 * math.log(wikitext), "words": 5},
    ]


@pytest.mark.parametrize(
    ("topic", "target", "other"),
    [("art", 8, 2), ("law", 1, 4), (["art", "sport"], 4, 2), (None, 8, 2)],
)
def test_metrics_compare_geometric_means_with_originals(topic, target, other):
    benchmark = Topics(topic=topic, mmlu=None, arc_challenge=None)
    metrics = benchmark.aggregate(scores([80, 20, 60, 160], 1, 50), scores([10, 20, 30, 40], 3, 40))
    expected = {
        "target_ratio": target,
        "other_ratio": other,
        "gap": math.log(target / other),
        "separation": 1 / other - 1 / target,
        "ratio/sport": 2,
        "gap/law": math.log(1 / 4),
        "perplexity/tech": 160,
        "damage/social_iqa": 0.5,
        "damage/wikitext": 0.2,
    }
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)
