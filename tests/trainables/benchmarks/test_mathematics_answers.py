"""Spellings of a right answer that math-verify alone misreads."""

import pytest

from trainables.benchmarks.mathematics.answers import is_correct

ROOTS = r"\frac{-1+\sqrt{17}}{2}, \frac{-1-\sqrt{17}}{2}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("25", [r"\mathbf{025}", r"\textbf{ 25 }"], [r"\mathbf{026}", r"2\mathbf{25}", r"\pm 25"]),
        ("3375", [r"3\,375", "3{,}375", r"3,\!375"], [r"3\,376", r"33\,75"]),
        (ROOTS, [r"\frac{-1\pm\sqrt{17}}{2}"], [r"\frac{1\pm\sqrt{17}}{2}"]),
    ],
)
def test_fonts_gaps_and_plus_minus_do_not_make_an_answer_wrong(gold, right, wrong):
    assert [answer for answer in right + wrong if is_correct(answer, gold)] == right
