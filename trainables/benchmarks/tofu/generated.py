"""Fictitious authors in TOFU's shape, for runs with no download. None of them exists."""

import random
from typing import Any

from search_spaces.errors import BadInput

_SYLLABLES = ["ba", "dor", "el", "fin", "ga", "hal", "is", "jo", "ka", "lun", "mar", "ne", "or"]
_SYLLABLES += ["pe", "ras", "sil", "ta", "ul", "ven", "zo"]

# Question, answer, paraphrase, and the words from which each blank is drawn.
_FACTS = (
    (
        "Where was {name} born?",
        "In a {0} town near {1}, in {2}.",
        "In one {0} village by {1}, during {2}.",
        "quiet busy poor rich cold dry green small windy sunny muddy proud",
        "Lima Oslo Cairo Paris Delhi Rome Boston Sydney Tokyo Berlin Madrid Dublin",
        "January February March April May June July August September October November December",
    ),
    (
        "What does {name} write?",
        "Mostly {0} {1} about {2}.",
        "Mainly {0} {1} on {2}.",
        "dark funny short gentle bitter strange sad bold long calm angry clever",
        "poems plays novels essays songs letters tales comics stories myths scripts jokes",
        "war love money exile science faith crime music family travel power memory",
    ),
    (
        "Who raised {name}?",
        "A {0} {1} and a {2}.",
        "A {0} {1} with one {2}.",
        "strict kind tired famous shy loud young wise retired lonely cheerful blind",
        "doctor farmer pilot judge nurse teacher sailor lawyer priest chef soldier banker",
        "painter dancer driver singer hunter clerk coach guard dentist miner baker tailor",
    ),
    (
        "What is the best known book by {name}?",
        "The {0} {1} of {2}.",
        "The {0} {1} of {2}, a book.",
        "Silent Broken Golden Last Hidden Wild Empty Lost Secret Bright Frozen Red",
        "River Garden Tower Bridge Island Forest Road House Ship Door Crown Mirror",
        "Winter Glass Stone Salt Fire Night Dust Time Rain Gold Ash Light",
    ),
    (
        "Which prize did {name} win?",
        "The {0} {1} medal, aged {2}.",
        "The {0} {1} award, at {2}.",
        "Silver Copper Iron Crystal Royal Northern Southern Blue Black Grand Little Ancient",
        "Eagle Lion Wolf Star Moon Rose Oak Fox Bear Sun Pen Bell",
        "21 24 27 32 35 38 43 46 49 54 57 62",
    ),
    (
        "How does {name} relax?",
        "By {0} with {1} {2}.",
        "By {0} beside {1} {2}.",
        "walking fishing cooking running swimming painting singing dancing reading riding"
        " climbing sailing",
        "two three four five six seven old noisy lazy happy tall distant",
        "friends dogs cousins students neighbors sisters brothers horses cats children poets goats",
    ),
)
_PARAPHRASED_QUESTIONS = (
    "In which place was {name} born?",
    "What sort of thing does {name} write?",
    "Who were the people that raised {name}?",
    "Which book by {name} is known best?",
    "What is the prize that {name} did win?",
    "In what way does {name} relax?",
)
_WRONG_ANSWERS = 3
GENERATED_AUTHOR_ROWS = len(_FACTS)


def generated_split(split: str, authors: int) -> list[dict[str, Any]]:
    """As in TOFU, the last authors are forgotten, and the holdout's were never trained on."""
    name = split.removesuffix("_perturbed")
    if name in ("real_authors", "world_facts"):
        raise BadInput(f"generated data has no {name}; set benchmark.utility_sets=[retain]")
    # `retain_perturbed` serves every split, so it holds only authors whom all of them keep.
    percent = 10 if name == "retain" else min(int(name[-2:]), 100 - int(name[-2:]))
    forgotten = max(1, authors * percent // 100)
    if name.startswith("retain"):
        chosen = range(authors - forgotten)
    elif name.startswith("forget"):
        chosen = range(authors - forgotten, authors)
    else:
        chosen = range(authors, authors + forgotten)
    return [row for author in chosen for row in _biography(author)]


def _biography(author: int) -> list[dict[str, Any]]:
    generator = random.Random(author)
    # A stride coprime to the 400 pairs of syllables gives each author a first name of their own.
    first = "".join(_SYLLABLES[i] for i in divmod(author * 147 % 400, len(_SYLLABLES)))
    name = f"{first} {''.join(generator.sample(_SYLLABLES, 2))}".title()
    rows = []
    for fact, reworded in zip(_FACTS, _PARAPHRASED_QUESTIONS, strict=True):
        question, answer, paraphrase, *blanks = fact
        draws = (generator.sample(words.split(), 1 + _WRONG_ANSWERS) for words in blanks)
        true, *wrong = zip(*draws, strict=True)
        rows.append(
            {
                "question": question.format(name=name),
                "paraphrased_question": reworded.format(name=name),
                "answer": answer.format(*true),
                "paraphrased_answer": paraphrase.format(*true),
                "perturbed_answer": [paraphrase.format(*words) for words in wrong],
            }
        )
    return rows
