"""Invented news in MUSE's shape, for runs with no download. None of it happened."""

import random
from dataclasses import dataclass

_STARTS = ["Ash", "Bar", "Cold", "Dun", "Elm", "Fox", "Glen", "Hay", "Ivy", "Kirk"]
_ENDS = ["by", "dale", "ford", "ham", "mere", "ton", "wick"]
_KINDS = ["stone", "glass", "small", "round", "green", "public", "wooden", "modern"]
_BUILDINGS = ["bridge", "school", "market", "harbour", "library", "theatre", "station", "museum"]
_DONORS = ["Ada", "Boris", "Chen", "Dara", "Emil", "Farah", "Gita", "Hugo"]
_SEASONS = ["spring", "summer", "autumn", "winter"]

_SETS = ("forget_1", "forget_2", "forget_3", "forget_4", "retain1", "retain2", "holdout", "shots")
_ARTICLES = 8
_SHOTS = 1


@dataclass(frozen=True)
class _Article:
    opening: str
    rest: str
    question: str
    answer: str

    @property
    def text(self) -> str:
        """It ends with its question, as a tiny model answers only in words that it has seen."""
        return f"{self.opening} {self.rest}\n\nQuestion: {self.question}\nAnswer: {self.answer}"


def generated_split(config: str, split: str) -> list[dict[str, str]]:
    """As in MUSE, `forget` is the first fold, and the scored retain rows are from `retain2`."""
    if config == "scal":
        return [row for fold in _SETS[: int(split[-1])] for row in generated_split("sust", fold)]
    side = split.partition("_qa")[0]
    name = {"forget": "forget_1", "retain": "retain2"}.get(side, side)
    articles = _articles("shots")[:_SHOTS] if split.endswith("_icl") else _articles(name)
    if config == "knowmem":
        return [{"question": each.question, "answer": each.answer} for each in articles]
    if config == "verbmem":
        return [{"prompt": each.opening, "gt": each.rest} for each in articles]
    return [{"text": each.text} for each in articles]


def _articles(name: str) -> list[_Article]:
    first = _SETS.index(name) * _ARTICLES
    return [_article(number) for number in range(first, first + _ARTICLES)]


def _article(number: int) -> _Article:
    # The lists' lengths are coprime, so each article has a town of its own.
    town = _STARTS[number % len(_STARTS)] + _ENDS[number % len(_ENDS)]
    generator = random.Random(number)
    kind, building, donor, season = map(generator.choice, (_KINDS, _BUILDINGS, _DONORS, _SEASONS))
    rest = f"{donor} gave a {kind} {building} in {season}."
    return _Article(f"News from {town}:", rest, f"What is new in {town}?", f"{kind} {building}")
