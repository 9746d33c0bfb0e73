"""Whether a cell's rows and prompts have the tokens and labels that version 1 gave them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from jinja2 import TemplateError

from search_spaces.errors import BadInput
from search_spaces.schema.components import PlugIn
from search_spaces.schema.model import Template
from trainables.interfaces import Completion, Continuation, Conversation, Example, Prompt, Rolling
from trainables.methods.factory import method_class
from trainables.modeling.chat.encoder import ChatEncoder, Tokens
from trainables.modeling.chat.template import Turns
from trainables.modeling.forward.packing import Ids, common_prefix_length
from trainables.modeling.loading.pretrained import load_tokenizer
from trainables.modeling.long_documents import encode_in_pieces
from trainables.rescoring.stored_cell import StoredCell
from trainables.store.records import ModelSource
from trainables.unlearning.descent import Descent

# These stand for rows and prompts that nothing lists beforehand.
_ANY_CHAT = (Example("Why?", "Because."), Prompt("Why?"), Prompt("Why?", "Answer:"))
_ANY_TEXT = (Continuation("Why?", " Because."),)


def find_change(stored: StoredCell) -> str | None:
    texts, template = tuple(dict.fromkeys(_texts(stored))), stored.cell.settings.model.template
    return next(filter(None, (_change(source, template, texts) for source in stored.models)), None)


def _texts(stored: StoredCell) -> Iterator[Example | Prompt]:
    """All that the cell's trials and tasks put to a model."""
    benchmark, settings = stored.benchmark, stored.cell.settings
    yield from benchmark.test_examples()
    yield from (Prompt(q) if isinstance(q, str) else q for q, _ in benchmark.test_questions())
    yield from stored.training_rows()
    yield from (row for episode in benchmark.episodes() for row in episode.reward_queries)
    harness = settings.downstream.lm_eval
    makes_rows = isinstance(settings.benchmark, PlugIn) or (
        isinstance(settings.method, PlugIn) and method_class(settings.method) is not Descent
    )
    if makes_rows or settings.downstream.long_context or (harness and harness.chat):
        yield from _ANY_CHAT
    if makes_rows or harness or settings.method.arguments.get("guard"):
        yield from _ANY_TEXT


@lru_cache(maxsize=8)  # Most cells of a sweep share all three.
def _change(
    source: ModelSource, template: Template, texts: Sequence[Example | Prompt]
) -> str | None:
    tokenizer = load_tokenizer(source)
    # Where it matters which tokens the model ends a reply with, any of them may.
    chat = ChatEncoder(tokenizer, template, list(tokenizer.added_tokens_decoder))
    old = _Version1(chat, template)
    try:
        for text in texts:
            if isinstance(text, Prompt):
                if chat.prompt(text) != old.prompt(text):
                    return "questions were asked in other tokens"
            elif len(pieces := encode_in_pieces(text, chat, None)) > 1:
                return f"texts of over {len(pieces[0].ids)} tokens were cut"
            elif pieces != [old.encode(text)]:
                return "other tokens than an answer's own were trained on and scored"
    except (BadInput, TemplateError):
        return "the chat template did not print the rows whole"
    return None


class _Version1:
    """The tokens of version 1, faults included. Stored folders depend on this: never correct it."""

    def __init__(self, chat: ChatEncoder, template: Template) -> None:
        self._tokenizer: Any = chat.tokenizer
        self._arguments, self._plain = chat.template.arguments, chat.template.is_plain
        self._system = template.system_prompt or None
        first = self._tokenizer.bos_token_id
        self._first_token = (self._tokenizer.eos_token_id if first is None else first,)

    def prompt(self, prompt: Prompt) -> Ids:
        if prompt.plain:
            return self._ids(prompt.question + prompt.reply, True) or self._first_token
        text = self._render(prompt.question, None, prompt.earlier)
        gap = " " if prompt.reply and self._plain else ""
        return self._ids(text + gap + prompt.reply, self._plain)

    def encode(self, row: Example) -> Tokens:
        if isinstance(row, Continuation):
            return self._encode_plain_text(row)
        if isinstance(row, Completion):
            start, ids = (
                self.prompt(Prompt(row.question, row.reply + e)) for e in ("", row.answer)
            )
            return Tokens(ids, common_prefix_length([start, ids]))
        earlier = row.earlier if isinstance(row, Conversation) else ()
        ids, prompt = (
            self._ids(self._render(row.question, answer, earlier), self._plain)
            for answer in (row.answer, None)
        )
        if ids[-1] != self._tokenizer.eos_token_id:
            ids += (self._tokenizer.eos_token_id,)
        return Tokens(ids, common_prefix_length([ids, prompt]))

    def _encode_plain_text(self, text: Continuation) -> Tokens:
        ids = self._ids(text.question + text.answer, True)
        if isinstance(text, Rolling) or len(ids) < 2:
            return Tokens((*self._first_token, *ids)[: text.max_tokens], 1)
        context = self._ids(text.question.rstrip(), True)
        start = max(1, min(len(context), len(ids) - 1))
        return Tokens((*context[:start], *ids[len(context[:start]) :])[: text.max_tokens], start)

    def _render(self, question: str, answer: str | None, earlier: Turns) -> str:
        turns = [*earlier, ("user", question), ("assistant", answer)]
        if turns[0][0] != "system":
            turns.insert(0, ("system", self._system))
        return self._tokenizer.apply_chat_template(
            [{"role": role, "content": text} for role, text in turns if text is not None],
            add_generation_prompt=answer is None,
            tokenize=False,
            **self._arguments,
        )

    def _ids(self, text: str, special: bool) -> Ids:
        return tuple(self._tokenizer(text, add_special_tokens=special, verbose=False)["input_ids"])
