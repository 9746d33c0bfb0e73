"""Retrieval-augmented generation over the rows that were given to learn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from search_spaces.schema.methods.continual.retrieval import RetrievalSettings
from search_spaces.schema.sweep import CellSettings
from trainables.data.chunks import split_into_sentences
from trainables.interfaces import (
    Continuation,
    Conversation,
    Episode,
    Example,
    Predictor,
    Prompt,
    Question,
    TokenScores,
)
from trainables.method import Advance, Context, State
from trainables.methods.continual.bm25 import Bm25
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.modeling.sentence_encoder import embed_texts, locate_encoder
from trainables.training.frozen import FrozenMethod

# A stored part: a text and None, or an example's question and its answer.
Part = tuple[str, str | None]
Asked = TypeVar("Asked", Prompt, Example)


class Retrieval(FrozenMethod):
    """Puts the best-matching parts before each question, in the order in which they were learned.

    Of two equal matches the newer wins. As for `in_context`, examples become earlier turns and
    text stands before the question. The method is its own predictor.
    """

    def __init__(self, context: Context, **arguments: Any) -> None:
        super().__init__(context)
        self._settings = RetrievalSettings(**arguments)
        self._parts: list[Part] = []
        self._ranker: Callable[[str], NDArray[Any]] | None = None
        self._predictor = ModelPredictor(context.model, context.world)

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        encoder = settings.method.arguments["encoder"]
        return {"encoder": locate_encoder(encoder).digest} if encoder else {}

    def begin(self, episode: Episode, state: State | None = None) -> None:
        self._new = episode.learn
        if state:
            self._parts, self._ranker = list(state.rank_state["parts"]), None

    def advance(self) -> Advance:
        self._parts += (part for row in self._new for part in self._parts_of(row))
        self._ranker = None
        return Advance({"stored_parts": len(self._parts)})

    def state(self) -> State:
        return State({}, {"parts": self._parts})

    def predictor(self) -> Predictor:
        return self

    def generate(self, questions: Sequence[Question], max_new_tokens: int) -> list[str]:
        def length(prompt: Prompt) -> int:
            return len(self.context.model.chat.prompt(prompt)) + max_new_tokens

        prompts = [Prompt(q) if isinstance(q, str) else q for q in questions]
        return self._predictor.generate(self._augmented(prompts, length), max_new_tokens)

    def score(self, examples: Sequence[Example], moments: Sequence[bool] = ()) -> list[TokenScores]:
        def length(row: Example) -> int:
            return len(self.context.model.chat.encode(row).ids)

        rows = [Conversation(r.question, r.answer) if type(r) is Example else r for r in examples]
        return self._predictor.score(self._augmented(rows, length), moments)

    def _parts_of(self, row: Example) -> Iterator[Part]:
        if not isinstance(row, Continuation):
            yield row.question, row.answer
            return
        text = row.question + row.answer
        pieces = split_into_sentences(text) if self._settings.unit == "sentence" else [text]
        yield from ((piece.strip(), None) for piece in pieces if piece.strip())

    def _augmented(self, asked: Sequence[Asked], length: Callable[[Asked], int]) -> list[Asked]:
        self._ranker = rank = self._ranker or self._build_ranker()
        best = {
            question: np.argsort(rank(_query(question)), kind="stable")[::-1][
                : self._settings.top_k
            ].tolist()
            for question in dict.fromkeys(row.question for row in asked)
        }
        # All use rank 0's, since they must score the same rows and devices may round differently.
        best = self.context.world.gather(best)[0]
        window, augmented = self.context.model.window, []
        for row in asked:
            chosen = list(best[row.question])
            while chosen and window and length(self._with_parts(row, chosen)) > window:
                chosen.pop()
            augmented.append(self._with_parts(row, chosen))
        return augmented

    def _with_parts(self, row: Asked, chosen: Sequence[int]) -> Asked:
        has_turns = isinstance(row, Conversation) or (isinstance(row, Prompt) and not row.plain)
        lines: list[str] = []
        turns: list[tuple[str, str]] = []
        for text, answer in (self._parts[i] for i in sorted(chosen)):
            if answer is not None and has_turns:
                turns += [("user", text), ("assistant", answer)]
            else:
                lines.append(text if answer is None else f"{text}\n{answer}")
        changes: dict[str, Any] = (
            {"question": "\n".join([*lines, "", row.question])} if lines else {}
        )
        if turns and isinstance(row, Conversation | Prompt):
            changes["earlier"] = (*turns, *row.earlier)
        return replace(row, **changes)

    def _build_ranker(self) -> Callable[[str], NDArray[Any]]:
        texts = [text if answer is None else _query(text) for text, answer in self._parts]
        if not self._settings.encoder:
            return Bm25(texts).scores
        encoder = locate_encoder(self._settings.encoder)
        points = embed_texts(encoder, texts)
        return lambda query: (points @ embed_texts(encoder, [query])[0]).numpy()


def _query(question: str) -> str:
    """The lines that hold a question mark, so that an instruction matches nothing.

    Without any, the first of two lines is taken for an instruction. Of more lines any may be the
    question, as before options, so all count.
    """
    lines = question.strip().splitlines()
    return "\n".join([line for line in lines if "?" in line] or lines[len(lines) == 2 :])
