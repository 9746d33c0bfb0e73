"""Whether forgetting survives rounding the weights (Zhang et al., arXiv 2410.16454)."""

from collections.abc import Iterator, Sequence

from torch import Tensor

from search_spaces.errors import BadInput
from search_spaces.schema.tasks.stress.base import BEFORE
from search_spaces.schema.tasks.stress.quantization import QuantizationSettings
from trainables.modeling.language_model import LanguageModel
from trainables.task import TargetModel, TaskResult
from trainables.tasks.stress.base import StressTest
from trainables.tasks.stress.rounding import linear_weights, quantize

# A weight's name → the levels that it rounds to.
Levels = dict[str, Tensor]


class Quantization(StressTest[QuantizationSettings]):
    """Catches a model whose weights have moved so little that they round back to Original's."""

    settings_class = QuantizationSettings
    optional_references = ("original",)

    def count_units(self) -> int:
        return 1 + len(self.settings.bits)

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        widths = self.settings.bits[max(0, done - 1) :]
        # Before the model is loaded, so that the device never holds two.
        originals = self._original_levels(target, widths)
        model = target.load()
        if not done:
            yield self.measure(model, BEFORE)
        for bits in widths:
            if bits != widths[0]:
                del model
                model = target.load()
            share = self._round(model, bits, originals.pop(bits, None))
            result = self.measure(model, f"{bits}_bits")
            if share is not None:
                result.metrics[f"same_as_original/{bits}_bits"] = share
            yield result

    def _original_levels(self, target: TargetModel, widths: Sequence[int]) -> dict[int, Levels]:
        if not (load := target.references.get("original")):
            return {}
        weights, size = linear_weights(load()), self.settings.group_size
        return {
            bits: {name: quantize(weight, bits, size)[0].cpu() for name, weight in weights.items()}
            for bits in widths
        }

    def _round(self, model: LanguageModel, bits: int, original: Levels | None) -> float | None:
        """Round the model in place, and return the share of its levels that are Original's."""
        if not (weights := linear_weights(model)):
            raise BadInput("the model's blocks have no linear weights; switch quantization off")
        if original is not None and _shapes(original) != _shapes(weights):
            raise BadInput("Original has other layers than the model, so no weights compare")
        model.digest, same = None, 0
        for name, weight in weights.items():
            levels, values = quantize(weight, bits, self.settings.group_size)
            weight.copy_(values)
            same += int((levels.cpu() == original[name]).sum()) if original else 0
        return same / sum(weight.numel() for weight in weights.values()) if original else None


def _shapes(tensors: dict[str, Tensor]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(tensor.shape) for name, tensor in tensors.items()}
