"""Checks of a model against its rows, made without loading its weights."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.schema.model import Template
from trainables.interfaces import Benchmark, Continuation, Document, Example, Question, Rolling
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.checks.rows import RowChecks, row_name, token_upper_bound
from trainables.modeling.loading.pretrained import load_end_tokens, load_meta_model, load_tokenizer
from trainables.store.records import ModelSource


def checked_meta_model(source: ModelSource) -> Any:
    """`load_meta_model`, with any failure as `BadInput`."""
    try:
        return load_meta_model(source)
    except (OSError, ValueError) as error:
        cause = str(error).partition("\n")[0]
        raise BadInput(
            f"{source.name} does not load as a causal language model: {cause}"
        ) from error


def check_models(
    sources: tuple[ModelSource, ...], template: Template, benchmark: Benchmark, training: bool
) -> None:
    """Check that each model can read the rows, and that all print them in the same words."""
    inputs = _all_rows(benchmark, training), benchmark.test_questions()
    check_alike({s.name: check_model(s, template, benchmark, *inputs) for s in sources})


def check_alike(texts: dict[str, str]) -> None:
    """`texts` holds what `check_model` returned for each model, by its name."""
    if len(set(texts.values())) > 1:
        listing = "; ".join(f"{name} gives {text!r}" for name, text in texts.items())
        raise BadInput(
            f"the models' chat templates differ, so their scores do not compare: {listing}. "
            "Set model.template.chat"
        )


def check_model(
    source: ModelSource,
    template: Template,
    benchmark: Benchmark,
    rows: Sequence[Example],
    questions: Sequence[tuple[Question, int]] = (),
) -> str:
    """Check that a model can read the rows and questions; return a sample row as it prints it."""
    meta_model = checked_meta_model(source)
    try:
        tokenizer = load_tokenizer(source)
    except (OSError, ValueError) as error:
        raise BadInput(f"{source.name} has no tokenizer that loads: {error}") from error
    # transformers builds an empty tokenizer where a folder has no tokenizer files.
    if not tokenizer("text", add_special_tokens=False)["input_ids"] or len(tokenizer) < 10:
        raise BadInput(f"{source.name} has no tokenizer files; save the tokenizer beside the model")
    chat = ChatEncoder(tokenizer, template, load_end_tokens(source))
    chat.check(rows)
    checks = RowChecks(source.name, meta_model, chat, benchmark)
    checks.check_vocabulary(rows, (question for question, _ in questions))
    checks.check_lengths(rows)
    checks.check_answers_fit(questions)
    sample = chat.encode(Example("Q", "A")).ids
    return tokenizer.decode(list(sample), clean_up_tokenization_spaces=False)


def truncation_warnings(
    source: ModelSource, template: Template, benchmark: Benchmark, training: bool
) -> tuple[str, ...]:
    """A warning if any text is cut at the length that the benchmark's settings give."""
    candidates = [
        row
        for row in _all_rows(benchmark, training)
        if isinstance(row, Continuation)
        and not isinstance(row, Rolling | Document)
        and row.max_tokens
        and token_upper_bound(row, 2) > row.max_tokens
    ]
    chat = ChatEncoder(load_tokenizer(source), template) if candidates else None
    truncated = (
        row
        for row in candidates
        if chat and len(chat.encode(replace(row, max_tokens=None)).ids) > (row.max_tokens or 0)
    )
    first = list(islice(truncated, 100))  # Counting all would tokenise a corpus for every cell.
    count = f"{len(first)} or more" if next(truncated, None) else len(first)
    return tuple(
        f"{count} texts are cut at {row.max_tokens} tokens, such as {row_name(row, benchmark)}"
        for row in first[:1]
    )


def _all_rows(benchmark: Benchmark, training: bool) -> Sequence[Example]:
    rows = list(benchmark.test_examples())
    for episode in benchmark.episodes() if training else ():
        rows += [*episode.learn, *episode.forget, *episode.retain]
    return list(dict.fromkeys(rows))
