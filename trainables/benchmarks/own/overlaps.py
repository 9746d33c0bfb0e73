"""Rows that a user has in two sets.

Among the retain rows, a forget row would be taught to Retrain, and trained back in by most losses.
Among the holdout rows, a row that was trained on would count as never seen.
"""

from dataclasses import replace
from itertools import combinations, compress

from search_spaces.errors import BadInput
from trainables.benchmarks.own.row_sets import OwnSet, row_key


def remove_overlaps(
    row_sets: dict[str, OwnSet], has_retrain: bool
) -> tuple[dict[str, OwnSet], list[str]]:
    """The sets, each without the rows of those before it, and a note of what was left out.

    Naming one file as both forget and retain is how to score it alone, so without a Retrain
    model such a retain set stays.
    """
    sets, notes = dict(row_sets), []
    for one, other in combinations(sets, 2):
        first = dict(zip(map(row_key, sets[one].examples), sets[one].places, strict=True))
        rows, places = sets[other].examples, sets[other].places
        is_new = [row_key(row) not in first for row in rows]
        if not any(is_new):
            if has_retrain or other == "holdout":
                raise BadInput(
                    f"benchmark.{other} has no row but those of benchmark.{one}; give it its own"
                )
            notes.append("every retain row is a forget row, so both sets' scores are of those")
        elif not all(is_new):
            at = is_new.index(False)
            notes.append(
                f"{one} and {other} share {is_new.count(False):,} of their rows, such as "
                f"{first[row_key(rows[at])]} of {one} and {places[at]} of {other}; "
                f"these are left out of {other}"
            )
            sets[other] = replace(
                sets[other],
                examples=tuple(compress(rows, is_new)),
                places=tuple(compress(places, is_new)),
                groups=tuple(compress(sets[other].groups, is_new)),
                paraphrases=tuple(compress(sets[other].paraphrases, is_new)),
            )
    return sets, notes
