"""From a question and its answer to tokens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.model import Template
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
from trainables.modeling.packing import Ids, shared_length
from trainables.modeling.template import ChatTemplate, Turns
from trainables.modeling.tokenizing import Tokenizing

_CACHED_CHARACTERS = 2_000


@dataclass(frozen=True)
class Tokens:
    ids: tuple[int, ...]
    prompt_length: int

    @property
    def labels(self) -> tuple[int, ...]:
        return self.ids[self.prompt_length :]

    def windows(self, width: int) -> list["Tokens"]:
        """Rows of at most `width` inputs that label each token once; the last reaches back."""
        last = len(self.ids) - 1
        starts = range(self.prompt_length - 1, last, width)
        spans = ((start, min(start + width, last)) for start in starts)
        return [
            Tokens(self.ids[max(0, end - width) : end + 1], start + 1 - max(0, end - width))
            for start, end in spans
        ]


class Chat:
    """Turns rows and prompts into a model's tokens.

    A reply's context is the prompt that `prompt` gives for its question. Its labels are the reply
    and `end_of_turn`, and nothing else that the template prints.
    """

    def __init__(
        self, tokenizer: Any, template: Template, ends: int | Sequence[int] | None = None
    ) -> None:
        """`ends` is the `eos_token_id` of the model's generation configuration."""
        if tokenizer.eos_token_id is None:
            raise BadInput("the tokenizer has no end-of-text token; set its eos_token")
        self.tokenizer = tokenizer
        self.tokenizing = Tokenizing(tokenizer)
        listed = [ends] if isinstance(ends, int) else ends or []
        names = [each.content for i, each in tokenizer.added_tokens_decoder.items() if i in listed]
        self.template = ChatTemplate(tokenizer, template, self.tokenizing.markers, names)
        # A model's own template prints the beginning-of-text token, if it wants one.
        self._ids = self.tokenizing.started if self.template.is_plain else self.tokenizing.ids
        # Every epoch's scoring and every trial of a rank ask for the same rows.
        self._encoded = lru_cache(maxsize=100_000)(self._encode)
        self._prompted = lru_cache(maxsize=100_000)(self._prompt)

    @property
    def template_arguments(self) -> dict[str, Any]:
        """For the tokenizer's `apply_chat_template`."""
        return self.template.arguments

    @cached_property
    def end_of_turn(self) -> Ids:
        """The tokens that close a reply."""
        return self.tokenizing.following(self.template.frame(self._turns((), "")).end.lstrip())

    @cached_property
    def stop_ids(self) -> frozenset[int]:
        """The special tokens at which a generated reply is over."""
        names = filter(self.tokenizing.markers.fullmatch, self.template.stops)
        ids = map(self.tokenizer.convert_tokens_to_ids, names)
        return frozenset({self.tokenizer.eos_token_id, *ids})

    @cached_property
    def stop_texts(self) -> tuple[str, ...]:
        """The same where the template closes a turn, or begins the next, with ordinary text."""
        return tuple(s for s in self.template.stops if not self.tokenizing.markers.fullmatch(s))

    def check(self, rows: Iterable[Example]) -> None:
        """Raise `BadInput` if the template would drop a part of any row. Tokenises nothing."""
        for row in rows:
            if isinstance(row, Conversation):
                self.template.frame(self.template.conversation(row.earlier, row.question))

    def encode(self, example: Example) -> Tokens:
        is_short = len(example.question) + len(example.answer) < _CACHED_CHARACTERS
        return (self._encoded if is_short else self._encode)(example)

    def prompt(self, question: Question) -> Ids:
        prompt = Prompt(question) if isinstance(question, str) else question
        is_short = len(prompt.question) < _CACHED_CHARACTERS
        return (self._prompted if is_short else self._prompt)(prompt)

    def decode(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(
            list(ids), skip_special_tokens=True, clean_up_tokenization_spaces=False
        )

    def _prompt(self, prompt: Prompt) -> Ids:
        if prompt.plain:
            return self.tokenizing.started(prompt.question + prompt.reply) or self._opening
        turns = self._turns(prompt.earlier, prompt.question)
        if not prompt.reply and (self.template.thinks or isinstance(prompt, BarePrompt)):
            return self._ids(self.template.printed(turns, True))
        return self._begun(turns, prompt.reply)

    def _begun(self, turns: Turns, reply: str) -> Ids:
        if reply:
            return self._ids(self.template.prompt(turns, reply))
        return self._before_a_word(self.template.context(turns))[0]

    def _before_a_word(self, context: str) -> tuple[Ids, str]:
        """The tokens of `context` as they are when a word follows, and any space left to that word.

        Most tokenizers join a last space to the next word, and some split line ends before one.
        """
        if context[-1:].isspace():
            *ids, last = self._ids(context + "A")
            if self.decode([last]).strip(" ") == "A":
                taken = context.endswith(" ") and last not in self.tokenizing.following("A")
                return tuple(ids), " " * taken
        return self._ids(context), ""

    def _encode(self, example: Example) -> Tokens:
        if isinstance(example, Continuation):
            return self._continued(example)
        earlier = example.earlier if isinstance(example, Conversation) else ()
        turns = self._turns(earlier, example.question)
        if isinstance(example, Completion):
            begun, ids = (self._begun(turns, example.reply + end) for end in ("", example.answer))
            return Tokens(ids, shared_length([begun, ids]))
        answer = self.tokenizing.literal(example.answer)
        if isinstance(example, Transcript):
            return self._transcript(turns, answer)
        context, reply = self.template.exchange(turns, answer)
        reply += self.template.frame(turns).end
        (prompt, space), ids = self._before_a_word(context), self._ids(context + reply)
        if ids[: len(prompt)] != prompt:  # A token would hold the ends of both prompt and reply.
            ids = prompt + self.tokenizing.following(space + reply)
        return Tokens(ids, len(prompt))

    def _transcript(self, turns: Turns, answer: str) -> Tokens:
        context, rest = self.template.transcript(turns, answer)
        ids, eos = self._ids(context + rest), self.tokenizer.eos_token_id
        # A token that spans the prompt's last space and the answer's first word is the answer's.
        shared = shared_length([ids, self._ids(context)])
        return Tokens(ids if ids[-1] == eos else (*ids, eos), shared)

    def _continued(self, text: Continuation) -> Tokens:
        """Split as lm-eval does. A document's first token is context, unless it stands alone."""
        # A method may have given a piece other words, and then its tokens no longer hold.
        if isinstance(text, Piece) and self.decode(text.ids[text.context :]) == text.answer:
            return Tokens(text.ids, text.context)
        ids = self.tokenizing.started(text.question + text.answer)
        cut = None if isinstance(text, Document) else text.max_tokens
        if isinstance(text, Rolling) or len(ids) < 2:
            return Tokens((*self._opening, *ids)[:cut], 1)
        context = self.tokenizing.started(text.question.rstrip())
        start = max(1, min(len(context), len(ids) - 1))
        return Tokens((*context[:start], *ids[len(context[:start]) :])[:cut], start)

    @property
    def _opening(self) -> tuple[int]:
        first = self.tokenizer.bos_token_id
        return (self.tokenizer.eos_token_id if first is None else first,)

    def _turns(self, earlier: Turns, question: str) -> Turns:
        """A row's words stay words, even where they spell a special token."""
        literal = self.tokenizing.literal
        said = [(role, literal(content)) for role, content in earlier]
        return self.template.conversation(said, literal(question))
