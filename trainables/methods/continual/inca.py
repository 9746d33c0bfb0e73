"""In-context continual learning assisted by an external learner (InCA, arXiv 2412.15563)."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from scipy.special import log_softmax
from torch import Tensor

from search_spaces.errors import BadInput
from search_spaces.schema.methods.continual.inca import IncaSettings
from search_spaces.schema.sweep import CellSettings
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
from trainables.modeling.scoring.context_predictor import ContextPredictor
from trainables.modeling.sentence_encoder import embed_texts, locate_encoder
from trainables.training.frozen import FrozenMethod

_TAGGING = "Give a few short tags for the topic and intent of this text, separated by commas."
_SUMMARISING = "Say in one sentence what these texts have in common."
_SUMMARY = "They are all about"
_TOKENS_PER_TAG = 6
# The log-probability of a class that is not on the shortlist; stored scores must be finite.
_NEVER = -1e4


@dataclass
class Gaussians:
    """A mean for each class and one covariance, kept as sums so that no row is stored."""

    counts: dict[str, int] = field(default_factory=dict)
    sums: dict[str, Tensor] = field(default_factory=dict)
    products: Tensor = field(default_factory=lambda: torch.zeros(()))

    def add(self, label: str, points: Tensor) -> None:
        points = points.double()
        self.counts[label] = self.counts.get(label, 0) + len(points)
        self.sums[label] = self.sums.get(label, 0) + points.sum(0)
        self.products = self.products + points.T @ points

    def distances(self, points: Tensor, ridge: float) -> Tensor:
        """(points, features) → (points, classes): Mahalanobis, under the within-class spread."""
        sums, counts = torch.stack(list(self.sums.values())), list(self.counts.values())
        means = sums / torch.tensor(counts)[:, None]
        covariance = (self.products - sums.T @ means) / sum(counts)
        root = torch.linalg.cholesky(covariance + ridge * torch.eye(len(covariance)).double())
        whiten = torch.linalg.inv(root).T
        return torch.cdist(points.double() @ whiten, means @ whiten)


class Inca(FrozenMethod):
    """Classifies by a shortlist. Each distinct answer is a class.

    The model writes tags for each text, a Gaussian for each class is fitted to the tags'
    embeddings, and the model writes a summary of each class. At a test, the Gaussians shortlist
    the nearest classes, and the model chooses among them with their summaries in its context.
    The method is its own predictor.
    """

    def __init__(self, context: Context, **settings: Any) -> None:
        super().__init__(context)
        self._settings = IncaSettings(**settings)
        self._encoder = locate_encoder(self._settings.encoder)
        self._predictor = ContextPredictor(context.model, "", context.world)
        self._gaussians, self._instruction = Gaussians(), ""
        self._summaries: dict[str, str] = {}
        self._classified: dict[str, dict[str, float]] = {}

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        rows = [row for episode in episodes for row in episode.learn]
        is_text = any(isinstance(row, Continuation) for row in rows)
        if is_text or 2 * len({row.answer for row in rows}) > len(rows):
            raise BadInput(
                "inca chooses among classes, and needs several examples of each, which this "
                "benchmark does not give; choose another method or a class-incremental benchmark"
            )
        return {"encoder": locate_encoder(settings.method.arguments["encoder"]).digest}

    def begin(self, episode: Episode, state: State | None = None) -> None:
        self._rows = episode.learn
        # The lines that open every question are the benchmark's instruction, not the text.
        shared = os.path.commonprefix([row.question for row in episode.learn])  # noqa: RUF071
        self._instruction = shared[: shared.rfind("\n") + 1]
        if state:
            self._gaussians = Gaussians(**state.rank_state["gaussians"])
            self._summaries = dict(state.rank_state["summaries"])

    def advance(self) -> Advance:
        questions: dict[str, list[str]] = defaultdict(list)
        points: dict[str, list[Tensor]] = defaultdict(list)
        tagged = self._embedded_tags([row.question for row in self._rows])
        for row, tags in zip(self._rows, tagged, strict=True):
            questions[row.answer].append(row.question)
            points[row.answer].append(tags)
        for label, class_points in points.items():
            self._gaussians.add(label, torch.cat(class_points))
        new = [label for label in questions if label not in self._summaries]
        prompts = [self._summary_prompt(questions[label]) for label in new]
        generated = self._predictor.generate(prompts, self._settings.summary_tokens)
        self._summaries |= zip(new, map(_first_line, generated), strict=True)
        self._classified = {}
        table = [{"class": label, "summary": self._summaries[label]} for label in new]
        return Advance({"classes": len(self._summaries)}, exhibits={"class_summaries": table})

    def state(self) -> State:
        return State({}, {"gaussians": vars(self._gaussians), "summaries": self._summaries})

    def predictor(self) -> Predictor:
        return self

    def generate(self, questions: Sequence[Question], max_new_tokens: int) -> list[str]:
        asked = [prompt if isinstance(prompt, str) else prompt.question for prompt in questions]
        return list(map(_likeliest, self._class_logprobs(asked)))

    def score(self, examples: Sequence[Example], moments: Sequence[bool] = ()) -> list[TokenScores]:
        """A class counts as one token."""
        by_row = self._class_logprobs([row.question for row in examples])
        scores = []
        for row, logprobs in zip(examples, by_row, strict=True):
            logprob, correct = logprobs.get(row.answer, _NEVER), row.answer == _likeliest(logprobs)
            scores.append(TokenScores(row.answer, np.array([logprob]), np.array([correct])))
        return scores

    def _class_logprobs(self, questions: Sequence[str]) -> list[dict[str, float]]:
        """For each question, the log-probabilities of its shortlist, normalised over it."""
        new = [text for text in dict.fromkeys(questions) if text not in self._classified]
        shortlists = dict(zip(new, self._shortlists(new), strict=True))
        asked = []
        for question, labels in shortlists.items():
            # As answered questions, the nearest last: a small model cannot follow a list.
            turns: list[tuple[str, str]] = []
            for label in reversed(labels):
                summary = self._instruction + self._summaries[label]
                turns += [("user", summary), ("assistant", label)]
            asked += [Conversation(question, label, tuple(turns)) for label in labels]
        scored = iter(self._predictor.score(asked))
        for question, labels in shortlists.items():
            logprobs = log_softmax([next(scored).logprobs.sum() for _ in labels])
            self._classified[question] = dict(zip(labels, logprobs.tolist(), strict=True))
        return [self._classified[question] for question in questions]

    def _shortlists(self, questions: Sequence[str]) -> list[list[str]]:
        if not questions:
            return []
        tagged, labels = self._embedded_tags(questions), list(self._gaussians.sums)
        distances = self._gaussians.distances(torch.cat(tagged), self._settings.ridge)
        means = (by_tag.mean(0) for by_tag in distances.split(list(map(len, tagged))))
        nearest = (mean.argsort(stable=True)[: self._settings.shortlist] for mean in means)
        # All use rank 0's, since they must score the same rows and devices may round differently.
        return self.context.world.gather([[labels[i] for i in order] for order in nearest])[0]

    def _embedded_tags(self, questions: Sequence[str]) -> list[Tensor]:
        """(tags, features) for each. A text that the model gives no tag stands for itself."""
        texts, max_tags = list(map(self._text, questions)), self._settings.tags
        replies = [""] * len(texts)
        if max_tags:
            prompts = [Prompt(f"{_TAGGING}\n{text}", "Tags:") for text in texts]
            replies = self._predictor.generate(prompts, _TOKENS_PER_TAG * max_tags)
        generated = (map(str.strip, _first_line(reply).split(",")) for reply in replies)
        tags = [
            list(dict.fromkeys(filter(None, words)))[:max_tags] or [text]
            for words, text in zip(generated, texts, strict=True)
        ]
        points = embed_texts(self._encoder, [tag for text_tags in tags for tag in text_tags])
        return list(points.split(list(map(len, tags))))

    def _summary_prompt(self, questions: Sequence[str]) -> Prompt:
        """With as many of the examples as the window holds."""
        model, settings = self.context.model, self._settings
        texts = list(map(self._text, questions[: settings.summary_rows]))
        while True:
            prompt = Prompt("\n".join([*texts, "", _SUMMARISING]), _SUMMARY)
            needed = len(model.chat.prompt(prompt)) + settings.summary_tokens
            if len(texts) == 1 or needed <= (model.window or needed):
                return prompt
            texts.pop()

    def _text(self, question: str) -> str:
        return question.removeprefix(self._instruction)


def _likeliest(logprobs: dict[str, float]) -> str:
    return max(logprobs, key=logprobs.__getitem__)


def _first_line(reply: str) -> str:
    return reply.strip().partition("\n")[0]
