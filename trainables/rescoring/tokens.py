"""Whether a cell's rows and prompts have the tokens and labels that version 1 gave them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from jinja2 import TemplateError

from search_spaces.errors import BadInput
from search_spaces.model import Template
from search_spaces.settings import PlugIn
from trainables.interfaces import Completion, Continuation, Conversation, Example, Prompt, Rolling
from trainables.method_factory import method_class
from trainables.modeling.chat import Chat, Tokens
from trainables.modeling.loading import load_tokenizer
from trainables.modeling.packing import Ids, shared_length
from trainables.modeling.pieces import token_pieces
from trainables.modeling.template import Turns
from trainables.rescoring.stored import StoredCell
from trainables.store.records import Source
from trainables.unlearning.descent import Descent

# These stand for rows and prompts that nothing lists beforehand.
_ANY_CHAT = (Example("Why?", "Because."), Prompt("Why?"), Prompt("Why?", "Answer:"))
_ANY_TEXT = (Continuation("Why?", " Because."),)


def changed(stored: StoredCell) -> str | None:
    texts, template = tuple(dict.fromkeys(_texts(stored))), stored.cell.settings.model.template
    return next(filter(None, (_change(source, template, texts) for source in stored.models)), None)


def _texts(stored: StoredCell) -> Iterator[Example | Prompt]:
    """All that the cell's trials and tasks put to a model."""
    benchmark, settings = stored.benchmark, stored.cell.settings
    yield from benchmark.test_examples()
    yield from (Prompt(q) if isinstance(q, str) else q for q, _ in benchmark.test_questions())
    for episode in benchmark.episodes():
        yield from (*episode.learn, *episode.forget, *episode.retain, *episode.reward_queries)
    for role, reference in stored.cell.references.items():
        yield from benchmark.reference_rows(role) if reference.model.built_by else ()
    harness = settings.downstream.lm_eval
    makes_rows = isinstance(settings.benchmark, PlugIn) or (
        isinstance(settings.method, PlugIn) and method_class(settings.method) is not Descent
    )
    if makes_rows or settings.downstream.long_context or (harness and harness.chat):
        yield from _ANY_CHAT
    if makes_rows or harness or settings.method.arguments.get("guard"):
        yield from _ANY_TEXT


@lru_cache(maxsize=8)  # Most cells of a sweep share all three.
def _change(source: Source, template: Template, texts: Sequence[Example | Prompt]) -> str | None:
    tokenizer = load_tokenizer(source)
    # Where it matters which tokens the model ends a reply with, any of them may.
    chat = Chat(tokenizer, template, list(tokenizer.added_tokens_decoder))
    first = _Version1(chat, template)
    try:
        for text in texts:
            if isinstance(text, Prompt):
                if chat.prompt(text) != first.prompt(text):
                    return "questions were asked in other tokens"
            elif len(pieces := token_pieces(text, chat, None)) > 1:
                return f"texts of over {len(pieces[0].ids)} tokens were cut"
            elif pieces != [first.encode(text)]:
                return "other tokens than an answer's own were trained on and scored"
    except (BadInput, TemplateError):
        return "the chat template did not print the rows whole"
    return None


class _Version1:
    """The tokens of version 1, faults included. Stored folders depend on this: never correct it."""

    def __init__(self, chat: Chat, template: Template) -> None:
        self._tokenizer: Any = chat.tokenizer
        self._arguments, self._plain = chat.template_arguments, chat.template.is_plain
        self._system = template.system_prompt or None
        first = self._tokenizer.bos_token_id
        self._opening = (self._tokenizer.eos_token_id if first is None else first,)

    def prompt(self, prompt: Prompt) -> Ids:
        if prompt.plain:
            return self._ids(prompt.question + prompt.reply, True) or self._opening
        text = self._rendered(prompt.question, None, prompt.earlier)
        gap = " " if prompt.reply and self._plain else ""
        return self._ids(text + gap + prompt.reply, self._plain)

    def encode(self, row: Example) -> Tokens:
        if isinstance(row, Continuation):
            return self._continued(row)
        if isinstance(row, Completion):
            begun, ids = (
                self.prompt(Prompt(row.question, row.reply + e)) for e in ("", row.answer)
            )
            return Tokens(ids, shared_length([begun, ids]))
        earlier = row.earlier if isinstance(row, Conversation) else ()
        ids, prompt = (
            self._ids(self._rendered(row.question, answer, earlier), self._plain)
            for answer in (row.answer, None)
        )
        if ids[-1] != self._tokenizer.eos_token_id:
            ids += (self._tokenizer.eos_token_id,)
        return Tokens(ids, shared_length([ids, prompt]))

    def _continued(self, text: Continuation) -> Tokens:
        ids = self._ids(text.question + text.answer, True)
        if isinstance(text, Rolling) or len(ids) < 2:
            return Tokens((*self._opening, *ids)[: text.max_tokens], 1)
        context = self._ids(text.question.rstrip(), True)
        start = max(1, min(len(context), len(ids) - 1))
        return Tokens((*context[:start], *ids[len(context[:start]) :])[: text.max_tokens], start)

    def _rendered(self, question: str, answer: str | None, earlier: Turns) -> str:
        turns = [*earlier, ("user", question), ("assistant", answer)]
        if turns[0][0] != "system":
            turns.insert(0, ("system", self._system))
        return self._tokenizer.apply_chat_template(
            [{"role": role, "content": said} for role, said in turns if said is not None],
            add_generation_prompt=answer is None,
            tokenize=False,
            **self._arguments,
        )

    def _ids(self, text: str, special: bool) -> Ids:
        return tuple(self._tokenizer(text, add_special_tokens=special, verbose=False)["input_ids"])
