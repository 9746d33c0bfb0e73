"""A problem, as it is put to a student and to a teacher, and invented ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

from trainables.benchmarks.mathematics.answers import is_correct, last_boxed
from trainables.interfaces import Example

_INSTRUCTION = "Please reason step by step, and put your final answer within \\boxed{}."


@dataclass(frozen=True, kw_only=True)
class Problem(Example):
    """A mathematics problem, with a final answer that a reply can be checked against.

    The reasoning methods find these in their episode. `answer` is the worked solution, or just the
    boxed final answer where no solution is known.

        Problem.from_statement("Find 2 + 3.", "5").accepts("It is \\boxed{5}.")  # True
    """

    final: str
    """The final answer, in LaTeX."""

    @classmethod
    def from_statement(cls, statement: str, final: str, solution: str | None = None) -> "Problem":
        return cls(f"{statement}\n\n{_INSTRUCTION}", solution or f"\\boxed{{{final}}}", final=final)

    def accepts(self, reply: str) -> bool:
        return is_correct(last_boxed(reply), self.final)

    @property
    def teacher_question(self) -> str:
        """The question for a teacher, who is shown the solution."""
        return (
            f"{self.question.removesuffix(_INSTRUCTION)}A correct solution:\n{self.answer}\n\n"
            f"Now work it out yourself. {_INSTRUCTION}"
        )


def generated_problems() -> list[Problem]:
    """Invented problems with worked solutions, easy enough for a very small model."""
    return [
        Problem.from_statement(statement, str(final), f"{steps} So \\boxed{{{final}}}.")
        for a, b, c in product(range(2, 10), repeat=3)
        for statement, steps, final in _templates(a, b, c)
    ]


def _templates(a: int, b: int, c: int) -> Iterator[tuple[str, str, int]]:
    total, area = a + b, a * b
    yield f"Find {a} + {b} - {c}.", f"{a} + {b} = {total}. {total} - {c} = {total - c}.", total - c
    yield f"Find {a} * {b} + {c}.", f"{a} * {b} = {area}. {area} + {c} = {area + c}.", area + c
    yield f"Solve {a} x + {c} = {area + c}.", f"{area + c} - {c} = {area}. {area} / {a} = {b}.", b
    steps = f"{a} + {b} = {total}. {total} = {total // c} * {c} + {total % c}."
    yield f"Find ({a} + {b}) mod {c}.", steps, total % c
