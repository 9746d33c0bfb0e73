"""A trial's model as it is scored and stored, which is how it will be exported."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from torch import Tensor

from trainables.interfaces import Predictor
from trainables.method import Method
from trainables.modeling.precision import has_adapter, scoring_weights
from trainables.modeling.scoring.predictor import ModelPredictor


def is_only_weights(method: type[Method]) -> bool:
    """Whether the model's weights are all that the method's scores come from."""
    return method.ends_in_a_model and method.predictor is Method.predictor


@contextmanager
def scored_predictor(
    method: Method, watch: Callable[[Any], AbstractContextManager[Any]] = nullcontext
) -> Iterator[Predictor]:
    """The method's predictor, at the precision of scoring. Every rank must enter it.

    If it scores a copy of the method's module, that happens within `watch(copy)`.
    """
    context, model = method.context, method.context.model
    if _is_rounded(method) and model.partitioned:
        from trainables.engines.gathering import gathered_model  # Imports DeepSpeed.

        whole = gathered_model(model)
        with watch(whole.module):
            yield ModelPredictor(whole, context.world)
    elif _is_rounded(method) or context.train.lora:
        with scoring_weights(model):
            yield method.predictor()
    else:
        yield method.predictor()


def scored_weights(method: Method, as_trained: bool = False) -> dict[str, Tensor]:
    """The trained weights as they are scored, on rank 0's CPU. Other ranks help, and get none."""
    module, weights = method.context.model.module, {}
    rounds = _is_rounded(method) and not as_trained
    to_round = dict(module.named_parameters(remove_duplicate=False)) if rounds else {}
    for name, tensor in method.state().weights.items():
        if method.context.world.rank == 0:
            weights[name] = (tensor.bfloat16() if name in to_round else tensor).detach().cpu()
    return weights


def _is_rounded(method: Method) -> bool:
    model = method.context.model
    return model.bf16 and is_only_weights(type(method)) and not has_adapter(model.module)
