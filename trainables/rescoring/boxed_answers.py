"""Right answers to mathematics problems that version 1 marked wrong for their spelling."""

from trainables.benchmarks.mathematics.answers import is_correct, normalize_latex
from trainables.rescoring.stored_cell import StoredCell


def find_change(stored: StoredCell) -> str | None:
    settings = stored.cell.settings
    if settings.benchmark.name != "mathematics":
        return None
    if settings.method.name == "grpo":  # Its samples are not stored.
        return "right answers in another spelling may have gone unrewarded"
    for row in stored.examples():
        gold = row["gold"]
        for answer, correct in zip(row["answers"], row["correct"], strict=True):
            differs = answer and (normalize_latex(answer), normalize_latex(gold)) != (answer, gold)
            if differs and not correct and is_correct(answer, gold):
                return "right answers were marked wrong for their spelling"
    return None
