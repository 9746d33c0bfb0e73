"""A predictor that runs the model on only a few of the rows that it is given."""

from collections.abc import Sequence
from itertools import cycle, islice

import numpy as np

from trainables.interfaces import Example, Question, TokenScores
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.scoring.predictor import ModelPredictor

_ROWS, _NEW_TOKENS = 2, 4


class FewRowsPredictor(ModelPredictor):
    """Answers the first rows for real, and the others with copies of those answers.

    A benchmark or a task chooses its own rows, and this lets all its code run in little time.
    """

    def __init__(self, model: LanguageModel) -> None:
        super().__init__(model)
        self._scores: list[TokenScores] = []
        self._replies: list[str] = []

    def score(self, examples: Sequence[Example], moments: Sequence[bool] = ()) -> list[TokenScores]:
        examples = list(examples)
        if examples and not self._scores:
            self._scores = super().score(first := examples[:_ROWS], [True] * len(first))
        wanted = list(moments) or [False] * len(examples)
        return list(map(self._fitted, cycle(self._scores), examples, wanted))

    def generate(self, questions: Sequence[Question], max_new_tokens: int) -> list[str]:
        if len(questions) and not self._replies:
            first = list(questions)[:_ROWS]
            self._replies = super().generate(first, min(max_new_tokens, _NEW_TOKENS))
        return list(islice(cycle(self._replies), len(questions)))

    def sample(
        self,
        questions: Sequence[Question],
        max_new_tokens: int,
        seeds: Sequence[Sequence[int]],
        temperature: float,
        top_p: float,
    ) -> list[tuple[str, bool]]:
        return [(reply, True) for reply in self.generate(questions, max_new_tokens)]

    def _fitted(self, scores: TokenScores, row: Example, moments: bool) -> TokenScores:
        """With the text and the length that `row`'s own scores would have."""
        labels = self._model.chat.encode(row).labels
        arrays = list(vars(scores).values())[1 : None if moments else 3]
        resized = (np.resize(array, len(labels)) for array in arrays)
        return TokenScores(self._model.chat.decode(labels), *resized)
