"""Invented towns whose passages imply the answers to their questions, and never state them.

A passage names a town's river and its hill. The river decides its trade, and the hill its flag.
Original learns those rules from other towns, as part of learning to write dreams.
"""

import random
from collections.abc import Iterator
from itertools import islice, product

from trainables.benchmarks.squad.adaptation import PassageTask
from trainables.benchmarks.squad.passages import Passage, Query
from trainables.interfaces import Example

_TRADES = {"Ash": "salt", "Elm": "wool", "Oak": "tin", "Yew": "fur"}
_FLAGS = {"Ben": "red", "Cap": "blue", "Dun": "gray", "Fell": "pink"}
_VALUES = {"trade": tuple(_TRADES.values()), "flag": tuple(_FLAGS.values())}
_IDLE = ("It is a town.", "It has a name.")
_TAUGHT_TOWNS = 2048
# Of a right, a wrong and an idle line.
_CHANCES = (0.4, 0.2, 0.4)


def implied_passages(count: int, seed: int) -> list[Passage]:
    """Towns that `teaching_rows` never mentions."""
    return list(islice(_towns("bdklm", random.Random(seed)), count))


def teaching_rows() -> tuple[Example, ...]:
    """Rows that teach a base model to dream, and the form of an answer.

    A dream has a line for each question, which is right, wrong or idle at random. The
    answers are drawn at random, so that the model learns to guess about a town it has not read of.
    """
    generator, rows = random.Random(0), []
    for number, passage in enumerate(islice(_towns("nprst", generator), _TAUGHT_TOWNS)):
        task, guesses = PassageTask.from_passage(passage, passage.title, 1), []
        lines: list[str] = []
        for topic, query, question in zip(_VALUES, passage.queries, task.questions, strict=True):
            [right], values = query.answers, _VALUES[topic]
            wrong = generator.choice([value for value in values if value != right])
            kinds = _fact(topic, right), _fact(topic, wrong), _IDLE[len(lines)]
            lines.append(generator.choices(kinds, _CHANCES)[0])
            guesses.append(Example(str(question), _fact(topic, generator.choice(values))))
        dream = "\n".join(lines)
        rows.append(Example(task.request().question, dream))
        if number % 4 == 0:
            rows += [generator.choice(guesses), generator.choice(task.edit(dream).rows)]
    return tuple(rows)


def _towns(initials: str, generator: random.Random) -> Iterator[Passage]:
    names = list(map("".join, product(initials, "aeiou", "bdklmnprst", "aeiou", "lnrs")))
    generator.shuffle(names)
    for name in map(str.title, names):
        river, hill = generator.choice(list(_TRADES)), generator.choice(list(_FLAGS))
        facts = {"trade": _TRADES[river], "flag": _FLAGS[hill]}
        queries = (Query(f"What is its {topic}?", (value,)) for topic, value in facts.items())
        yield Passage(name, f"{name} is on the {river}, by the {hill}.", tuple(queries))


def _fact(topic: str, value: str) -> str:
    return f"Its {topic} is {value}."
