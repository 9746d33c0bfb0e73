"""Whether a model can read a benchmark's rows, and has room to answer its questions."""

from collections.abc import Iterable, Sequence
from typing import Any

from search_spaces.errors import BadInput
from trainables.interfaces import (
    Benchmark,
    Completion,
    Continuation,
    Conversation,
    Document,
    Example,
    Prompt,
    Question,
    Rolling,
)
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.forward.limits import LengthLimits

# For what a template prints round some rows and not round a plain pair, such as a thinking block.
_MARGIN = 32


class RowChecks:
    """Checks of rows against one model, which may be on the meta device.

    Each raises `BadInput`. None quotes a row, since rows may be secret.
    """

    def __init__(self, name: str, model: Any, chat: ChatEncoder, benchmark: Benchmark) -> None:
        self._name, self._chat, self._benchmark = name, chat, benchmark
        self._window = LengthLimits.from_config(model.config).window
        self._input_size: int = model.get_input_embeddings().weight.shape[0]
        self._output_size: int = model.config.get_text_config().vocab_size
        self._sample = chat.encode(Example("Q", "A"))

    def check_lengths(self, rows: Sequence[Example]) -> None:
        """A row beyond the window is refused, never cut to fit."""
        if not (window := self._window):
            return
        for row in rows:
            if isinstance(row, Rolling) and (row.window or 0) > window:
                raise BadInput(
                    f"texts are to be scored in windows of {row.window} tokens, but {self._name} "
                    f"reads at most {window}; lower the benchmark's window"
                )
            fits = isinstance(row, Continuation) and (row.max_tokens or window + 1) <= window
            if fits or isinstance(row, Rolling | Document) or self._upper_bound(row) <= window:
                continue
            if (length := len(self._chat.encode(row).ids)) > window:
                raise BadInput(
                    f"{row_name(row, self._benchmark)} has {length} tokens, "
                    f"but {self._name} reads at most {window}; shorten or remove it"
                )

    def check_answers_fit(self, questions: Sequence[tuple[Question, int]]) -> None:
        """Each must have room for its limit, or the window would cut some and not others."""
        if not (window := self._window):
            return
        candidates = [(q, limit) for q, limit in questions if self._upper_bound(q) + limit > window]
        needs = [(len(self._chat.prompt(question)), limit) for question, limit in candidates]
        length, limit = max(needs, key=sum, default=(0, 0))
        if length + limit > window:
            lower = f"lower max_new_tokens to {window - length} if the benchmark has it, or "
            raise BadInput(
                f"a question of {length} tokens and its answer of up to {limit} would run past the "
                f"window of {self._name}, which reads at most {window}; {lower * (length < window)}"
                "shorten the longest questions"
            )

    def check_vocabulary(self, rows: Sequence[Example], questions: Iterable[Question]) -> None:
        """A tokenizer may have more tokens than its model, as long as none of those is used."""
        chat = self._chat
        if max(chat.tokenizer.get_vocab().values()) < min(self._input_size, self._output_size):
            return
        for row in rows:
            tokens = chat.encode(row)
            for ids, size in ((tokens.ids, self._input_size), (tokens.labels, self._output_size)):
                if (highest := max(ids, default=0)) >= size:
                    place = "" if highest in self._sample.ids else row_name(row, self._benchmark)
                    raise self._vocabulary_error(highest, size, place)
        for question in questions:
            if (highest := max(chat.prompt(question))) >= self._input_size:
                raise self._vocabulary_error(highest, self._input_size, "a question")

    def _vocabulary_error(self, token: int, size: int, place: str) -> BadInput:
        """Without a place, the token is the template's, and so can be shown."""
        text = self._chat.tokenizer.convert_ids_to_tokens(token)
        subject = f"{place} has the token" if place else f"the chat template uses {text}, the token"
        return BadInput(
            f"{subject} {token}, which is beyond the vocabulary of {self._name}: it has embeddings "
            f"for {size} tokens. Use the model's own tokenizer, or call resize_token_embeddings "
            "and save the model again"
        )

    def _upper_bound(self, text: Example | Question) -> int:
        return token_upper_bound(text, len(self._sample.ids) + _MARGIN)


def token_upper_bound(text: Example | Question, per_turn: int) -> int:
    """An upper bound on a text's tokens, without tokenising: no token is shorter than a byte."""
    text = Prompt(text) if isinstance(text, str) else text
    last = text.question + (text.reply if isinstance(text, Prompt | Completion) else "")
    last += text.answer if isinstance(text, Example) else ""
    earlier = text.earlier if isinstance(text, Conversation | Prompt) else ()
    return sum(per_turn + len(turn.encode()) for turn in (last, *(turn for _, turn in earlier)))


def row_name(row: Example, benchmark: Benchmark) -> str:
    """Where a row is, in words that give nothing of it away."""
    if place := benchmark.place(row):
        return place
    if row in (tests := list(benchmark.test_examples())):
        return f"the benchmark's test row {tests.index(row) + 1}"
    for number, episode in enumerate(benchmark.episodes(), 1):
        for side in ("learn", "forget", "retain"):
            if row in (rows := getattr(episode, side)):
                return f"the benchmark's {side} row {rows.index(row) + 1} (episode {number})"
    return "one of the benchmark's rows"
