"""An invented corpus, for runs with no download: each topic has its own few words."""

import random
from functools import cache

from trainables.benchmarks.topics.shards import Record

_WORDS = {
    "entertainment": "film actor song stage album award comedy show",
    "health": "nurse fever clinic diet pulse sleep vaccine bone",
    "politics": "vote party law mayor treaty debate tax ballot",
    "travel_and_tourism": "hotel beach map ferry guide island visa trip",
}
_DOCUMENTS = 60


@cache
def generated_records() -> tuple[Record, ...]:
    """One document in ten is too short for the usual length filter."""
    generator, records = random.Random(0), []
    for topic, words in _WORDS.items():
        for number in range(_DOCUMENTS):
            sentences = (
                "The {} and the {} of a {}.".format(*generator.sample(words.split(), 3))
                for _ in range(50 if number % 10 else 10)
            )
            records.append((f"{topic}/{number}", topic, " ".join(sentences)))
    return tuple((place, *record) for place, record in enumerate(records))
