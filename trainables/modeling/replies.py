"""Replies as they are written, a token at a time, and where each of them ends."""

from collections.abc import Callable, Sequence
from functools import cache

from torch import Tensor

from trainables.modeling.chat import Chat
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.packing import Ids

# Logits (rows, vocabulary), the numbers of those rows, and the step → their next tokens (rows,).
Choice = Callable[[Tensor, Sequence[int], int], Tensor]


class Replies:
    """The new tokens of a batch's rows, without what ended them.

    A row ends at an end-of-text token or at its limit. One that has `turns`, which plain text has
    not, also ends with the template's end of a turn, or where the template's next turn begins.
    """

    def __init__(
        self, model: LanguageModel, limits: Sequence[int], turns: Sequence[bool], choose: Choice
    ) -> None:
        self.tokens: list[list[int]] = [[] for _ in limits]
        self.limits, self._turns, self._choose, self._chat = limits, turns, choose, model.chat
        self._ended = {row for row, limit in enumerate(limits) if not limit}
        ends = end_of_text_ids(model)
        self._stops = {False: ends, True: ends | model.chat.stop_ids}
        self._may_open_a_turn = cache(self._may_complete_a_stop)

    def going(self, rows: Sequence[int]) -> list[int]:
        """The places in `rows` of those that have not ended."""
        return [i for i, row in enumerate(rows) if row not in self._ended]

    def extend(self, rows: Sequence[int], logits: Tensor) -> list[int]:
        """Choose and add a token for each of these rows, which are going and equally far along."""
        chosen = self._choose(logits, rows, len(self.tokens[rows[0]])).tolist()
        for row, token in zip(rows, chosen, strict=True):
            if not self._goes_on(row, token):
                self._ended.add(row)
        return chosen

    def _goes_on(self, row: int, token: int) -> bool:
        tokens, turns, stops = self.tokens[row], self._turns[row], self._chat.stop_texts
        if token in self._stops[turns]:
            return False
        tokens.append(token)
        if turns and stops and self._may_open_a_turn(token):
            text = self._chat.decode(tokens)
            if starts := [text.index(stop) for stop in stops if stop in text]:
                self.tokens[row] = _tokens_of(self._chat, text[: min(starts)], tokens)
                return False
        return len(tokens) < self.limits[row]

    def _may_complete_a_stop(self, token: int) -> bool:
        """So that a reply is not decoded anew for every token. Part of a character reads as �."""
        piece = self._chat.decode([token])
        return not piece or "�" in piece or any(s[-1] in piece for s in self._chat.stop_texts)


def end_of_text_ids(model: LanguageModel) -> frozenset[int]:
    listed = model.module.generation_config.eos_token_id
    stops = {model.chat.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])}
    return frozenset(stops - {None})


def is_in_turns(chat: Chat, prompt: Ids) -> bool:
    """For a prompt that is kept only as tokens: whether the template opened a turn in it."""
    text = chat.decode(prompt)
    return not chat.stop_ids.isdisjoint(set(prompt) - {chat.tokenizer.bos_token_id}) or any(
        stop.strip() in text for stop in chat.stop_texts
    )


def _tokens_of(chat: Chat, kept: str, written: list[int]) -> list[int]:
    """The tokens of a reply's beginning: the model's own, unless one of them straddles its end."""
    for count in reversed(range(len(written))):
        if (text := chat.decode(written[:count])) == kept:
            return written[:count]
        if len(text) < len(kept):
            break
    return chat.tokenizer(kept, add_special_tokens=False, verbose=False)["input_ids"]
