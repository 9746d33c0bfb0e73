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
from trainables.modeling.chat import Chat
from trainables.modeling.limits import Limits

# For what a template prints round some rows and not round a plain pair, such as a thinking block.
_MARGIN = 32


class RowChecks:
    """Each check raises `BadInput`. None quotes a row, since rows may be secret."""

    def __init__(self, name: str, outline: Any, chat: Chat, benchmark: Benchmark) -> None:
        self._name, self._chat, self._benchmark = name, chat, benchmark
        self._window = Limits.of(outline.config).window
        self._embedded: int = outline.get_input_embeddings().weight.shape[0]
        self._predicted: int = outline.config.get_text_config().vocab_size
        self._sample = chat.encode(Example("Q", "A"))

    def lengths(self, rows: Sequence[Example]) -> None:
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
            if fits or isinstance(row, Rolling | Document) or self._at_most(row) <= window:
                continue
            if (length := len(self._chat.encode(row).ids)) > window:
                raise BadInput(
                    f"{row_name(row, self._benchmark)} has {length} tokens, "
                    f"but {self._name} reads at most {window}; shorten or remove it"
                )

    def answers(self, questions: Sequence[tuple[Question, int]]) -> None:
        """Each must have room for its limit, or the window would cut some and not others."""
        if not (window := self._window):
            return
        doubtful = [(q, most) for q, most in questions if self._at_most(q) + most > window]
        needs = [(len(self._chat.prompt(question)), most) for question, most in doubtful]
        length, most = max(needs, key=sum, default=(0, 0))
        if length + most > window:
            lower = f"lower max_new_tokens to {window - length} if the benchmark has it, or "
            raise BadInput(
                f"a question of {length} tokens and its answer of up to {most} would run past the "
                f"window of {self._name}, which reads at most {window}; {lower * (length < window)}"
                "shorten the longest questions"
            )

    def vocabulary(self, rows: Sequence[Example], questions: Iterable[Question]) -> None:
        """A tokenizer may have more tokens than its model, as long as none of those is used."""
        chat = self._chat
        if max(chat.tokenizer.get_vocab().values()) < min(self._embedded, self._predicted):
            return
        for row in rows:
            tokens = chat.encode(row)
            for ids, size in ((tokens.ids, self._embedded), (tokens.labels, self._predicted)):
                if (highest := max(ids, default=0)) >= size:
                    own = highest not in self._sample.ids
                    raise self._beyond(highest, size, row_name(row, self._benchmark) * own)
        for question in questions:
            if (highest := max(chat.prompt(question))) >= self._embedded:
                raise self._beyond(highest, self._embedded, "a question")

    def _beyond(self, token: int, size: int, place: str) -> BadInput:
        """Without a place, the token is the template's, and so can be shown."""
        shown = self._chat.tokenizer.convert_ids_to_tokens(token)
        found = f"{place} has the token" if place else f"the chat template uses {shown}, the token"
        return BadInput(
            f"{found} {token}, which is beyond the vocabulary of {self._name}: it has embeddings "
            f"for {size} tokens. Use the model's own tokenizer, or call resize_token_embeddings "
            "and save the model again"
        )

    def _at_most(self, text: Example | Question) -> int:
        return most_tokens(text, len(self._sample.ids) + _MARGIN)


def most_tokens(text: Example | Question, per_turn: int) -> int:
    """No token is shorter than a byte, so only long rows need tokenising to be sure."""
    text = Prompt(text) if isinstance(text, str) else text
    last = text.question + (text.reply if isinstance(text, Prompt | Completion) else "")
    last += text.answer if isinstance(text, Example) else ""
    earlier = text.earlier if isinstance(text, Conversation | Prompt) else ()
    return sum(per_turn + len(said.encode()) for said in (last, *(said for _, said in earlier)))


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
