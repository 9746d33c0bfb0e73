"""Whether an attacker can tell the forget rows from rows that no model was trained on."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import torch

from search_spaces.errors import BadInput
from search_spaces.schema.tasks.membership import PERCENTS, MembershipSettings
from search_spaces.schema.train import Train
from trainables.benchmarks.sample import Sample
from trainables.benchmarks.shared import row_scores
from trainables.interfaces import Example, ExampleScores
from trainables.modeling.chat.encoder import ChatEncoder, Tokens
from trainables.modeling.checks.models import checked_meta_model
from trainables.modeling.forward.limits import LengthLimits
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.pretrained import load_end_tokens, load_module, load_tokenizer
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.long_documents import encode_in_pieces
from trainables.modeling.precision import round_model, scoring_weights
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.modeling.trainable_weights import prepare_for_training
from trainables.store.records import ModelSource
from trainables.task import CannotRun, TargetModel, TaskResult
from trainables.tasks.built_in import BuiltInTask
from trainables.tasks.membership.gradient_norm import gradient_norm
from trainables.tasks.membership.rates import true_positive_rate

_FORGET, _HOLDOUT = "forget", "holdout"
_ADVICE = "name another as downstream.membership.reference, or set its `without: reference`"


class Membership(BuiltInTask[MembershipSettings]):
    """Runs six membership attacks, and gives each one's AUC and true-positive rates.

    Four are the benchmarks' own. The gradient norm needs a backward pass for each row, and the
    reference attack a second model, which is why a search does not score those two.
    """

    settings_class = MembershipSettings

    def test_data(self) -> Any:
        return list(self._rows.items()), self._reference and self._reference.digest

    def test_examples(self) -> Sequence[Example]:
        return list(self._rows.values())

    def check(self, source: ModelSource) -> None:
        """The reference model is given the attacked model's tokens, so it must read them alike."""
        if not (self.test_examples() and (reference := self._reference)):
            return
        chat = ChatEncoder(load_tokenizer(source), self.context.template, load_end_tokens(source))
        window, its_window = (
            LengthLimits.from_config(checked_meta_model(model).config).window
            for model in (source, reference)
        )
        rows = [p.ids for row in self.test_examples() for p in encode_in_pieces(row, chat, window)]
        used, vocabulary = sorted(set().union(*rows)), load_tokenizer(reference).get_vocab()
        if list(map(vocabulary.get, chat.tokenizer.convert_ids_to_tokens(used))) != used:
            raise BadInput(
                f"the reference model {reference.name} has other tokens than {source.name}, so "
                f"their losses do not compare; {_ADVICE}"
            )
        if its_window and (longest := max(map(len, rows))) > its_window:
            raise BadInput(
                f"a row has {longest} tokens, but the reference model {reference.name} reads at "
                f"most {its_window}; {_ADVICE}"
            )

    def reductions(self) -> tuple[str, ...]:
        notes = list(self.benchmark.membership_rows().reductions)
        if self.settings.runs("reference") and not self._reference:
            notes.append("no reference attack, as neither model.base nor `reference` names a model")
        others = sum(split == _HOLDOUT for split, _ in self._rows)
        if coarse := [f"{percent}%" for percent in PERCENTS if percent * others < 100]:
            notes.append(f"{others} holdout rows allow no false positive at {' or '.join(coarse)}")
        return tuple(notes)

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        model = target.load()
        encoded = [encode_in_pieces(row, model.chat, model.window) for row in self.test_examples()]
        scores = self._own_scores(model, encoded)
        if self._reference:
            chat, device, bf16 = model.chat, model.device, model.bf16
            del model  # One model at a time is on the device.
            losses = _reference_losses(self._reference, chat, device, bf16, encoded)
            for row, loss in zip(scores, losses, strict=True):
                row["mia_reference"] = row["mia_loss"] - loss
        named = zip(self._rows, scores, strict=True)
        examples = [{"split": split, "row": number} | row for (split, number), row in named]
        yield TaskResult(_metrics(examples, list(scores[0])), examples)

    def _own_scores(
        self, model: LanguageModel, encoded: Sequence[Sequence[Tokens]]
    ) -> list[dict[str, float]]:
        with scoring_weights(model):
            answers = ModelPredictor(model).score(self.test_examples(), [True] * len(encoded))
        scores = list(map(row_scores.attacks, answers))
        if self.settings.runs("gradnorm"):
            train = Train(gradient_checkpointing=self.context.hardware.gradient_checkpointing)
            with prepare_for_training(model.module, train, seed=0):
                for row, pieces in zip(scores, encoded, strict=True):
                    row["mia_gradnorm"] = gradient_norm(model, pieces)
        return scores

    @cached_property
    def _rows(self) -> dict[tuple[str, int], Example]:
        rows = self.benchmark.membership_rows()
        if not (rows.forget and rows.holdout):
            raise CannotRun(
                "this benchmark has no holdout rows, which no model was trained on, to tell the "
                "forget rows from; give it some (for `own`, benchmark.holdout), or switch "
                "membership off"
            )
        sides = {_FORGET: rows.forget, _HOLDOUT: rows.holdout}
        return {(split, n): row for split, side in sides.items() for n, row in side.items()}

    @cached_property
    def _reference(self) -> ModelSource | None:
        name = self.settings.reference or self.context.base_model
        return locate_model(name) if name and self.settings.runs("reference") else None


def _reference_losses(
    source: ModelSource,
    chat: ChatEncoder,
    device: torch.device,
    bf16: bool,
    encoded: Sequence[Sequence[Tokens]],
) -> list[float]:
    """Each row's mean NLL under the reference model, in the attacked model's precision."""
    model = LanguageModel(load_module(source, device), chat, source.digest, bf16)
    if bf16:
        round_model(model)
    with scoring_weights(model):
        scored = iter(ModelPredictor(model).score_tokens([p for row in encoded for p in row]))
    return [
        -sum(float(next(scored).logprobs.sum()) for _ in row) / sum(len(p.labels) for p in row)
        for row in encoded
    ]


def _metrics(examples: Sequence[ExampleScores], attacks: Sequence[str]) -> dict[str, float]:
    sample, metrics = Sample(examples), {}
    for attack in attacks:
        name = attack.removeprefix("mia_")
        sides = [[row[attack] for row in sample.splits[side]] for side in (_FORGET, _HOLDOUT)]
        metrics[f"auc/{name}"] = sample.auc(_FORGET, _HOLDOUT, attack).item()
        metrics |= {f"tpr_{q}/{name}": true_positive_rate(sides[0], sides[1], q) for q in PERCENTS}
    return metrics | {f"rows_{split}": float(len(rows)) for split, rows in sample.splits.items()}
