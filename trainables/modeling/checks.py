"""Checks of a model against its rows, made without loading its weights."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.model import Template
from trainables.interfaces import Benchmark, Continuation, Document, Example, Question, Rolling
from trainables.modeling.chat import Chat
from trainables.modeling.loading import load_end_tokens, load_outline, load_tokenizer
from trainables.modeling.row_checks import RowChecks, most_tokens, row_name
from trainables.store.records import Source


def checked_outline(source: Source) -> Any:
    try:
        return load_outline(source)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(
            f"{source.name} does not load as a causal language model: {cause}"
        ) from error


def check_models(
    sources: tuple[Source, ...], template: Template, benchmark: Benchmark, training: bool
) -> None:
    """Models whose scores are compared must each take the rows, and in the same words."""
    asked = _rows(benchmark, training), benchmark.test_questions()
    texts = {each.name: checked_sample(each, template, benchmark, *asked) for each in sources}
    if len(set(texts.values())) > 1:
        shown = "; ".join(f"{name} gives {text!r}" for name, text in texts.items())
        raise BadInput(
            f"the models' chat templates differ, so their scores do not compare: {shown}. "
            "Set model.template.chat"
        )


def checked_sample(
    source: Source,
    template: Template,
    benchmark: Benchmark,
    rows: Sequence[Example],
    questions: Sequence[tuple[Question, int]] = (),
) -> str:
    """Render a sample conversation, once the model is known to take the rows and questions."""
    outline = checked_outline(source)
    try:
        tokenizer = load_tokenizer(source)
    except (OSError, ValueError) as error:
        raise BadInput(f"{source.name} has no tokenizer that loads: {error}") from error
    # transformers builds an empty tokenizer where a folder has no tokenizer files.
    if not tokenizer("text", add_special_tokens=False)["input_ids"] or len(tokenizer) < 10:
        raise BadInput(f"{source.name} has no tokenizer files; save the tokenizer beside the model")
    chat = Chat(tokenizer, template, load_end_tokens(source))
    chat.check(rows)
    checks = RowChecks(source.name, outline, chat, benchmark)
    checks.vocabulary(rows, (question for question, _ in questions))
    checks.lengths(rows)
    checks.answers(questions)
    sample = chat.encode(Example("Q", "A")).ids
    return tokenizer.decode(list(sample), clean_up_tokenization_spaces=False)


def truncations(
    source: Source, template: Template, benchmark: Benchmark, training: bool
) -> tuple[str, ...]:
    """A warning if any text is cut at the length that the benchmark's settings give."""
    long = [
        row
        for row in _rows(benchmark, training)
        if isinstance(row, Continuation)
        and not isinstance(row, Rolling | Document)
        and row.max_tokens
        and most_tokens(row, 2) > row.max_tokens
    ]
    chat = Chat(load_tokenizer(source), template) if long else None
    found = (
        row
        for row in long
        if chat and len(chat.encode(replace(row, max_tokens=None)).ids) > (row.max_tokens or 0)
    )
    cut = list(islice(found, 100))  # Counting on would tokenise a whole corpus for every cell.
    count = f"{len(cut)} or more" if next(found, None) else len(cut)
    return tuple(
        f"{count} texts are cut at {row.max_tokens} tokens, such as {row_name(row, benchmark)}"
        for row in cut[:1]
    )


def _rows(benchmark: Benchmark, training: bool) -> Sequence[Example]:
    rows = list(benchmark.test_examples())
    for episode in benchmark.episodes() if training else ():
        rows += [*episode.learn, *episode.forget, *episode.retain]
    return list(dict.fromkeys(rows))
