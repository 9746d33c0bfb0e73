"""bAbI's stories (arXiv 1502.05698): the facts that BABILong hides."""

import random
import re
from dataclasses import dataclass
from pathlib import Path

from search_spaces.errors import BadInput
from trainables.data.readers.text import read_text

ROOMS = ("bathroom", "bedroom", "garden", "hallway", "kitchen", "office")
_LINE = re.compile(r"(\d+) ([^\t?]+\.|([^\t]+\?) *\t([^\t]+)(?:\t.*)?)")


@dataclass(frozen=True)
class Story:
    facts: tuple[str, ...]
    question: str
    target: str


def read_stories(path: Path) -> list[Story]:
    """Each question, with the facts of its story up to there."""
    stories: list[Story] = []
    facts: list[str] = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        if not (match := _LINE.fullmatch(line.strip())):
            raise BadInput(
                f"{path}, line {number}: expected 'n A fact.' or 'n A question?<TAB>answer'"
            )
        if match[1] == "1":
            facts = []
        if match[3]:
            stories.append(Story(tuple(facts), match[3], match[4].strip()))
        else:
            facts.append(match[2])
    if not stories:
        raise BadInput(f"{path} has no question")
    return stories


def invented_story(generator: random.Random) -> Story:
    """As in qa1: people move between rooms, and one's last room is asked for."""
    people = ("Mary", "John", "Sandra", "Daniel")
    count = generator.randint(2, 6)
    moves = [(generator.choice(people), generator.choice(ROOMS)) for _ in range(count)]
    person, _ = generator.choice(moves)
    facts = tuple(f"{who} went to the {room}." for who, room in moves)
    return Story(facts, f"Where is {person}?", dict(moves)[person])
