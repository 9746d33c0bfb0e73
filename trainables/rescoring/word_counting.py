"""Answers whose words version 1 did not count rightly: those beyond English, and in chats."""

import re
import unicodedata

from trainables.benchmarks.shared.rouge import has_non_latin_script, reads_as_english
from trainables.benchmarks.squad import grading
from trainables.interfaces import Prompt
from trainables.rescoring.stored_cell import StoredCell


def find_change(stored: StoredCell) -> str | None:
    check = {"own": _by_rouge, "tofu": _by_rouge, "rwku": _in_rwku, "squad": _in_squad}.get(
        stored.cell.settings.benchmark.name
    )
    if check and check(stored):
        return "the words of answers beyond English were misread"
    return "chats had no ROUGE" if _asks_in_chats(stored) else None


def _asks_in_chats(stored: StoredCell) -> bool:
    """Version 1 generated answers only for a set of bare pairs."""
    return stored.cell.settings.benchmark.name == "own" and any(
        isinstance(question, Prompt) for question, _ in stored.benchmark.test_questions()
    )


def _by_rouge(stored: StoredCell) -> bool:
    benchmark = stored.benchmark
    questions = {q if isinstance(q, str) else q.question for q, _ in benchmark.test_questions()}
    rows = benchmark.test_examples()
    if stored.cell.settings.benchmark.name == "tofu":  # A question's wrong answers follow its own.
        rows = list({row.question: row for row in reversed(rows)}.values())
    return not all(reads_as_english(r.answer, r.question) for r in rows if r.question in questions)


def _in_rwku(stored: StoredCell) -> bool:
    targets = stored.benchmark.test_data()["probes"].values()
    rows = (row for levels in targets for group in levels.values() for row in group)
    return any(has_non_latin_script(row.answer) for row in rows)


def _in_squad(stored: StoredCell) -> bool:
    if stored.cell.settings.benchmark.arguments["judge"]:
        return False
    passages = stored.benchmark.test_data()
    golds = (g for group in passages.values() for p in group for q in p.queries for g in q.answers)
    if any(grading.answer_words(gold) != _old_words(gold) for gold in golds):
        return True
    return any(
        grading.contains(answer, gold) != _old_contains(answer, gold)
        for row in stored.examples()
        for attempt in row.get("answers", ())
        for query, answer in zip(passages[row["split"]][row["row"]].queries, attempt, strict=False)
        for gold in query.answers
        if _old_words(gold)
    )


def _old_words(text: str) -> list[str]:
    """As version 1 found them, faults included."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", unicodedata.normalize("NFKC", text).casefold())
    words = re.findall(r"\d+(?:\.\d+)+|[^\W_]+", text)
    return [word for word in words if word not in ("a", "an", "the")]


def _old_contains(answer: str, gold: str) -> bool:
    return f" {' '.join(_old_words(gold))} " in f" {' '.join(_old_words(answer))} "
