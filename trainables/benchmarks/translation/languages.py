"""A language's sentence pairs: from the user's files, in MTOB's layout, or invented."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from search_spaces.errors import BadInput
from trainables.data.folders import named_row_files, visible_files
from trainables.data.readers.json_files import json_records
from trainables.data.readers.text import read_text
from trainables.data.rows import RowModel, Text, read_rows, validate_rows

_SYLLABLES = ["".join(pair) for pair in product("bdgklmnprstvz", "aeiou")]
_NOUNS = ("dog", "cat", "bird", "fish", "child", "king", "horse", "wolf")
_VERBS = ("sees", "follows", "hears", "helps", "finds")
_ADJECTIVES = ("old", "small", "red", "quiet")


class Pair(RowModel, str_strip_whitespace=True):
    source: Text
    english: Text


@dataclass(frozen=True)
class Language:
    train: Sequence[Pair]
    test: Sequence[Pair]
    validation: Sequence[Pair] = ()
    grammar: str = ""


def invented_language(name: str, seed: int) -> Language:
    """Its own words and word order, for sentences that every such language shares."""
    generator, english = random.Random(f"{seed}/{name}"), _NOUNS + _VERBS + _ADJECTIVES
    spelled = generator.sample([a + b for a, b in product(_SYLLABLES, repeat=2)], len(english))
    words, order = dict(zip(english, spelled, strict=True)), generator.sample(range(3), 3)
    pairs = []
    for adjective, subject, verb, thing in product(_ADJECTIVES, _NOUNS, _VERBS, _NOUNS):
        parts = [f"{words[subject]} {words[adjective]}", words[verb], words[thing]]
        meaning = f"the {adjective} {subject} {verb} the {thing}"
        pairs.append(Pair(source=" ".join(parts[i] for i in order), english=meaning))
    generator.shuffle(pairs)
    return Language(pairs[:250], pairs[250:300])


def read_language(root: Path, name: str, to_english: bool) -> Language:
    folder = _entry(root, name)
    if not (folder and folder.is_dir()):
        raise BadInput(
            f"benchmark.data: {root} has no folder '{name}'; put that language's files there, "
            "or change benchmark.languages"
        )
    if (folder / "splits").is_dir():
        return _mtob(folder, to_english)
    train, test, validation = (_split(folder, s, name) for s in ("train", "test", "validation"))
    if not (train and test):
        raise BadInput(
            f"{folder} needs the splits train and test, each as a table with the columns '{name}' "
            f"and 'english' (train.csv), or as two files of lines (train.{name}.txt and "
            "train.english.txt)"
        )
    grammar = _entry(folder, "grammar.txt")
    return Language(train, test, validation, read_text(grammar) if grammar else "")


def _entry(folder: Path, name: str) -> Path | None:
    """The file or subfolder of this name, in any letter case."""
    return next((path for path in visible_files(folder, "*") if path.name.lower() == name), None)


def _split(folder: Path, split: str, name: str) -> list[Pair]:
    tables = named_row_files(folder, split)
    sides = [path for side in (name, "english") if (path := _entry(folder, f"{split}.{side}.txt"))]
    if len(tables) + bool(sides) > 1 or len(sides) == 1:
        names = ", ".join(path.name for path in tables + sides)
        raise BadInput(f"{folder} has {names}; {split} is one table, or one file for each language")
    if not sides:
        return read_rows(tables[0], Pair, {"source": name}) if tables else []
    source, english = (read_text(path).rstrip().split("\n") for path in sides)
    if len(source) != len(english):
        raise BadInput(
            f"{sides[0]} has {len(source)} lines and {sides[1].name} has {len(english)}; "
            "each line must be the other's translation"
        )
    lines = enumerate(zip(source, english, strict=True), 1)
    rows = ((f"line {i}", {name: text, "english": meant}) for i, (text, meant) in lines)
    return validate_rows(rows, Pair, f"{folder}/{split}.*.txt", {"source": name})


def _mtob(folder: Path, to_english: bool) -> Language:
    """Read MTOB's folder. Its test files hold the reference in `ground_truth`."""

    def pairs(name: str, source: str, english: str) -> list[Pair]:
        path = folder / "splits" / name
        rows = (
            (place, row)
            for place, row in json_records(path)
            if not (isinstance(row, dict) and "big-bench-canary" in row)
        )
        return validate_rows(rows, Pair, str(path), {"source": source, "english": english})

    if to_english:
        test = pairs("test_examples_ke.json", "original", "ground_truth")
    else:
        test = pairs("test_examples_ek.json", "ground_truth", "original")
    # The training file does not say which side is English, but the test file's words show it.
    known = {word for pair in test for word in pair.english.lower().split()}
    ways = (("original", "translation"), ("translation", "original"))
    train = max(
        (pairs("train_examples.json", *way) for way in ways),
        key=lambda rows: sum(w in known for row in rows for w in row.english.lower().split()),
    )
    book = folder / "resources" / "grammar_book_for_claude_medium.txt"
    return Language(train, test, grammar=read_text(book) if book.is_file() else "")
