"""From a question and its answer to tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.schema.model import Template
from trainables.interfaces import (
    BarePrompt,
    Completion,
    Continuation,
    Conversation,
    Document,
    Example,
    Piece,
    Prompt,
    Question,
    Rolling,
    Transcript,
)
from trainables.modeling.chat.template import ChatTemplate, Turns
from trainables.modeling.chat.text_encoder import TextEncoder
from trainables.modeling.forward.packing import Ids, common_prefix_length

_CACHED_CHARACTERS = 2_000


@dataclass(frozen=True)
class Tokens:
    """An encoded row. The first `prompt_length` ids are context, and the rest are labels."""

    ids: tuple[int, ...]
    prompt_length: int

    @property
    def labels(self) -> tuple[int, ...]:
        return self.ids[self.prompt_length :]

    def windows(self, width: int) -> list["Tokens"]:
        """Split into rows of at most `width` inputs that label each token once, as lm-eval does.

        The last row is filled up with earlier tokens as context.
        """
        last = len(self.ids) - 1
        starts = range(self.prompt_length - 1, last, width)
        spans = ((start, min(start + width, last)) for start in starts)
        return [
            Tokens(self.ids[max(0, end - width) : end + 1], start + 1 - max(0, end - width))
            for start, end in spans
        ]


class ChatEncoder:
    """Turns rows and prompts into a model's tokens, through its chat template.

        chat = ChatEncoder(tokenizer, Template())
        tokens = chat.encode(Example("Capital of France?", "Paris."))
        chat.decode(tokens.labels)  # "Paris."

    A row's context is exactly what `prompt` gives for its question. Its labels are the reply and
    `end_of_turn`, and nothing else that the template prints.
    """

    def __init__(
        self, tokenizer: Any, template: Template, ends: int | Sequence[int] | None = None
    ) -> None:
        """`ends` is the `eos_token_id` of the model's generation configuration."""
        if tokenizer.eos_token_id is None:
            raise BadInput("the tokenizer has no end-of-text token; set its eos_token")
        self.tokenizer = tokenizer
        self.text_encoder = encoder = TextEncoder(tokenizer)
        end_ids = [ends] if isinstance(ends, int) else ends or []
        added = tokenizer.added_tokens_decoder
        names = [token.content for i, token in added.items() if i in end_ids]
        self.template = ChatTemplate(tokenizer, template, encoder.markers, names)
        # A model's own template prints the beginning-of-text token, if it wants one.
        self._ids = encoder.encode_with_bos if self.template.is_plain else encoder.encode
        # Every epoch's scoring and every trial of a rank ask for the same rows.
        self._cached_encode = lru_cache(maxsize=100_000)(self._encode)
        self._cached_prompt = lru_cache(maxsize=100_000)(self._prompt)

    @cached_property
    def end_of_turn(self) -> Ids:
        """The tokens that close a reply."""
        end = self.template.delimiters(self._turns((), "")).end
        return self.text_encoder.encode_continuation(end.lstrip())

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        """The special tokens at which a generated reply is over."""
        names = filter(self.text_encoder.markers.fullmatch, self.template.stops)
        ids = map(self.tokenizer.convert_tokens_to_ids, names)
        return frozenset({self.tokenizer.eos_token_id, *ids})

    @cached_property
    def stop_texts(self) -> tuple[str, ...]:
        """The same where the template closes a turn, or begins the next, with ordinary text."""
        return tuple(s for s in self.template.stops if not self.text_encoder.markers.fullmatch(s))

    def check(self, rows: Iterable[Example]) -> None:
        """Raise `BadInput` if the template would drop a part of any row. Tokenises nothing."""
        for row in rows:
            if isinstance(row, Conversation):
                self.template.delimiters(self.template.conversation(row.earlier, row.question))

    def encode(self, example: Example) -> Tokens:
        is_short = len(example.question) + len(example.answer) < _CACHED_CHARACTERS
        return (self._cached_encode if is_short else self._encode)(example)

    def prompt(self, question: Question) -> Ids:
        """The tokens from which the model generates its answer to `question`."""
        prompt = Prompt(question) if isinstance(question, str) else question
        is_short = len(prompt.question) < _CACHED_CHARACTERS
        return (self._cached_prompt if is_short else self._prompt)(prompt)

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(
            list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def _prompt(self, prompt: Prompt) -> Ids:
        if prompt.plain:
            ids = self.text_encoder.encode_with_bos(prompt.question + prompt.reply)
            return ids or self._first_token
        turns = self._turns(prompt.earlier, prompt.question)
        if not prompt.reply and (self.template.thinks or isinstance(prompt, BarePrompt)):
            return self._ids(self.template.render(turns, True))
        return self._prefilled(turns, prompt.reply)

    def _prefilled(self, turns: Turns, reply: str) -> Ids:
        if reply:
            return self._ids(self.template.prompt(turns, reply))
        return self._encode_before_word(self.template.context(turns))[0]

    def _encode_before_word(self, context: str) -> tuple[Ids, str]:
        """The tokens of `context` as they are when a word follows, and any space left to that word.

        Most tokenizers join a last space to the next word, and some split line ends before one.
        """
        if context[-1:].isspace():
            *ids, last = self._ids(context + "A")
            if self.decode([last]).strip(" ") == "A":
                has_space = last not in self.text_encoder.encode_continuation("A")
                return tuple(ids), " " if has_space and context.endswith(" ") else ""
        return self._ids(context), ""

    def _encode(self, example: Example) -> Tokens:
        if isinstance(example, Continuation):
            return self._encode_plain_text(example)
        earlier = example.earlier if isinstance(example, Conversation) else ()
        turns = self._turns(earlier, example.question)
        if isinstance(example, Completion):
            start = self._prefilled(turns, example.reply)
            ids = self._prefilled(turns, example.reply + example.answer)
            return Tokens(ids, common_prefix_length([start, ids]))
        answer = self.text_encoder.escape_special_tokens(example.answer)
        if isinstance(example, Transcript):
            return self._encode_transcript(turns, answer)
        context, reply = self.template.exchange(turns, answer)
        reply += self.template.delimiters(turns).end
        (prompt, space), ids = self._encode_before_word(context), self._ids(context + reply)
        if ids[: len(prompt)] != prompt:  # A token would hold the ends of both prompt and reply.
            ids = prompt + self.text_encoder.encode_continuation(space + reply)
        return Tokens(ids, len(prompt))

    def _encode_transcript(self, turns: Turns, answer: str) -> Tokens:
        context, rest = self.template.transcript(turns, answer)
        ids, eos = self._ids(context + rest), self.tokenizer.eos_token_id
        # A token that spans the prompt's last space and the answer's first word is the answer's.
        shared = common_prefix_length([ids, self._ids(context)])
        return Tokens(ids if ids[-1] == eos else (*ids, eos), shared)

    def _encode_plain_text(self, text: Continuation) -> Tokens:
        """Split as lm-eval does. A document's first token is context, unless it stands alone."""
        # A method may have given a piece other words, and then its tokens no longer hold.
        if isinstance(text, Piece) and self.decode(text.ids[text.context :]) == text.answer:
            return Tokens(text.ids, text.context)
        ids = self.text_encoder.encode_with_bos(text.question + text.answer)
        limit = None if isinstance(text, Document) else text.max_tokens
        if isinstance(text, Rolling) or len(ids) < 2:
            return Tokens((*self._first_token, *ids)[:limit], 1)
        context = self.text_encoder.encode_with_bos(text.question.rstrip())
        start = max(1, min(len(context), len(ids) - 1))
        return Tokens((*context[:start], *ids[len(context[:start]) :])[:limit], start)

    @property
    def _first_token(self) -> tuple[int]:
        first = self.tokenizer.bos_token_id
        return (self.tokenizer.eos_token_id if first is None else first,)

    def _turns(self, earlier: Turns, question: str) -> Turns:
        """The conversation, in which text that spells a special token stays ordinary text."""
        escape = self.text_encoder.escape_special_tokens
        escaped = [(role, escape(content)) for role, content in earlier]
        return self.template.conversation(escaped, escape(question))
