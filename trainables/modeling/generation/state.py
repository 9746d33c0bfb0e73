"""The state of a batch's generation: each row's new tokens, and whether it has finished."""

from collections.abc import Callable, Sequence
from functools import cache

from torch import Tensor

from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.forward.packing import Ids
from trainables.modeling.language_model import LanguageModel

# Logits (rows, vocabulary), the numbers of those rows, and the step → their next tokens (rows,).
TokenSelector = Callable[[Tensor, Sequence[int] | Tensor, int], Tensor]


class GenerationState:
    """The new tokens of a batch's rows, without the stop token or stop text that ended them.

    Every row ends at an end-of-text token or at its limit. A row for which `is_chat` is true also
    ends where the chat template closes the assistant's turn, or opens the next one.
    """

    def __init__(
        self,
        model: LanguageModel,
        limits: Sequence[int],
        is_chat: Sequence[bool],
        choose: TokenSelector,
    ) -> None:
        self.model, self._chat = model, model.chat
        self.tokens: list[list[int]] = [[] for _ in limits]
        self.limits, self._is_chat, self.choose = limits, is_chat, choose
        self._finished = {row for row, limit in enumerate(limits) if not limit}
        ends = end_of_text_ids(model)
        self._stops = {False: ends, True: ends | model.chat.stop_ids}
        self._may_stop = cache(self._may_complete_a_stop)

    def unfinished(self, rows: Sequence[int]) -> list[int]:
        """The positions in `rows` of those that have not finished."""
        return [i for i, row in enumerate(rows) if row not in self._finished]

    def extend(self, rows: Sequence[int], logits: Tensor) -> list[int]:
        """Choose and append a token for each of `rows`, which must be equally far along."""
        chosen = self.choose(logits, rows, len(self.tokens[rows[0]])).tolist()
        self.record(rows, [[token] for token in chosen])
        return chosen

    def record(self, rows: Sequence[int], chosen: Sequence[Sequence[int]]) -> None:
        """Append the tokens chosen for each of `rows`, as far as the one that finishes it."""
        for row, tokens in zip(rows, chosen, strict=True):
            if row not in self._finished and not all(self._append(row, t) for t in tokens):
                self._finished.add(row)

    def _append(self, row: int, token: int) -> bool:
        """Add a token to a row, and return whether the row continues."""
        tokens, is_chat, stops = self.tokens[row], self._is_chat[row], self._chat.stop_texts
        if token in self._stops[is_chat]:
            return False
        tokens.append(token)
        if is_chat and stops and self._may_stop(token):
            text = self._chat.decode(tokens)
            if starts := [text.index(stop) for stop in stops if stop in text]:
                self.tokens[row] = _truncate_tokens(self._chat, text[: min(starts)], tokens)
                return False
        return len(tokens) < self.limits[row]

    def _may_complete_a_stop(self, token: int) -> bool:
        """A cheap filter, so that a reply is not decoded again for every token.

        A token that holds only part of a character decodes as �.
        """
        piece = self._chat.decode([token])
        return not piece or "�" in piece or any(s[-1] in piece for s in self._chat.stop_texts)


def end_of_text_ids(model: LanguageModel) -> frozenset[int]:
    eos = model.module.generation_config.eos_token_id
    stops = {model.chat.tokenizer.eos_token_id, *(eos if isinstance(eos, list) else [eos])}
    return frozenset(stops - {None})


def is_chat_prompt(chat: ChatEncoder, prompt: Ids) -> bool:
    """For a prompt that is kept only as tokens: whether the template opened a turn in it."""
    text = chat.decode(prompt)
    return not chat.stop_ids.isdisjoint(set(prompt) - {chat.tokenizer.bos_token_id}) or any(
        stop.strip() in text for stop in chat.stop_texts
    )


def _truncate_tokens(chat: ChatEncoder, prefix: str, generated: list[int]) -> list[int]:
    """The tokens of a reply's beginning: the model's own, unless one of them straddles its end."""
    for count in reversed(range(len(generated))):
        if (text := chat.decode(generated[:count])) == prefix:
            return generated[:count]
        if len(text) < len(prefix):
            break
    return chat.tokenizer(prefix, add_special_tokens=False, verbose=False)["input_ids"]
