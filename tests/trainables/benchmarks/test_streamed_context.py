import random

import pytest

from search_spaces.errors import BadInput
from trainables.benchmarks.long_context.benchmark import StreamedContext
from trainables.data.chunks import split_into_chunks

GENERATED = {name: {"data": "generated"} for name in ("babilong", "longhealth", "qasper")}


def streamed(**settings):
    return StreamedContext(tokenizer="tiny-random", **GENERATED, **settings)


class Remembers:
    def __init__(self, text):
        self._text = text

    def generate(self, questions, _):
        return [self._text] * len(questions)


@pytest.mark.parametrize("seed", range(10))
def test_chunks_are_short_and_join_to_the_text(seed):
    generator = random.Random(seed)
    text = "".join(generator.choices(["a", "word", " ", ". ", "\n", "x" * 30], k=80))
    chunks = [row.answer for row in split_into_chunks(text, len, 20)]
    assert "".join(chunks) == text
    assert 0 < min(map(len, chunks)) <= max(map(len, chunks)) <= 20


def test_a_document_far_beyond_the_window_is_learned_in_whole_needles():
    benchmark = streamed(lengths=[1000, 10_000], rows=3, chunk_tokens=200)
    episodes = benchmark.episodes()
    assert len(episodes) == 6 and all(episode.fresh_start for episode in episodes)
    chunks = [row.answer for row in episodes[-1].learn]
    assert 9500 < len("".join(chunks)) < 10_000
    assert all(len(chunk) <= 200 and chunk.endswith(".") for chunk in chunks)


def test_the_rate_is_chosen_on_other_questions_than_are_reported():
    benchmark, examples = streamed(lengths=[600, 2000], rows=5, chunk_tokens=200), []
    for number, episode in enumerate(benchmark.episodes()):
        text = "".join(row.answer for row in episode.learn)
        examples += benchmark.score(
            Remembers(text if len(text) < 600 or number < 2 else ""), number
        )
        assert benchmark.aggregate(examples, None)["validation_accuracy"] == 1
    assert benchmark.aggregate(examples, None) == {
        "validation_accuracy": 1,
        "accuracy": 0.5,
        "by_length/600": 1,
        "by_length/2000": 0,
    }


def test_a_perplexity_is_minimised_and_what_is_left_out_is_said():
    benchmark = streamed(suite="qasper", lengths=1000)
    assert (benchmark.objective.metric, benchmark.objective.mode) == (
        "validation_perplexity",
        "min",
    )
    assert "12 questions are left out" in benchmark.cautions()[0]
    with pytest.raises(BadInput, match="no length has two questions"):
        streamed(lengths=600, rows=1).episodes()
