"""Invented problems of one step, on which a tiny model can be taught to be partly right.

Sixteen small sums are each asked in many wordings. So a held-out problem is a new wording of a sum
that was trained on, and tests whether a method taught that sum.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from trainables.benchmarks.mathematics.problems import Problem
from trainables.interfaces import Example

_NAMES = ("Al", "Bo", "Cy", "Di", "Ed", "Flo", "Gus", "Hal")
_THINGS = ("cats", "cups", "eggs", "figs", "hats", "keys", "nuts", "pens")
_TOTALS = range(2, 9)
_TAUGHT_TOTALS = ("3", "7")


def one_step_problems() -> list[Problem]:
    return [
        Problem.from_statement(f"{name} has {a} + {b} {things}.", str(a + b), _solution(a + b))
        for name, things, a, b in product(_NAMES, _THINGS, range(1, 5), range(1, 5))
    ]


def teaching_rows(problems: Sequence[Problem]) -> tuple[Example, ...]:
    """Rows that teach a base model a quarter of the sums, and to follow a solution that it sees.

    The other sums get random answers, so it learns to guess at them. The solutions that it is shown
    are random too, so that they teach it no sum.
    """
    generator, rows = random.Random(0), list[Example]()
    for problem in problems:
        guessed, shown = (
            replace(problem, answer=_solution(total)) for total in generator.choices(_TOTALS, k=2)
        )
        rows.append(problem if problem.final in _TAUGHT_TOTALS else guessed)
        rows.append(Example(shown.teacher_question, shown.answer))
    return tuple(rows)


def _solution(total: int) -> str:
    return f"So \\boxed{{{total}}}."
