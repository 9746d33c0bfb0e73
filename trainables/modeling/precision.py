"""The weights that a model computes with, when it is trained and when it is scored.

Under bf16 a model trains on float32 weights, since bfloat16 would round small updates away. It is
scored, stored and exported with those weights rounded to bfloat16, so all three are one model.

A LoRA adapter has no such form: rounding it once merged would give another model than rounding it
apart. So a model with an adapter is scored in float32, where both forms agree.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn

from trainables.modeling.language_model import LanguageModel


def round_weights(module: nn.Module) -> None:
    """Give every parameter the nearest values that bfloat16 holds. Its type stays."""
    for parameter in module.parameters():
        parameter.detach().copy_(parameter.detach().bfloat16())


def round_model(model: LanguageModel) -> None:
    """As `round_weights`. Its digest changes too, since values are cached under that."""
    round_weights(model.module)
    model.digest = model.digest and f"{model.digest} in bfloat16"


def has_adapter(module: nn.Module) -> bool:
    return any(hasattr(layer, "base_layer") for layer in module.modules())


def matrices(module: nn.Module) -> set[Tensor]:
    """The weights that give the same results under autocast if they are held in bfloat16."""
    plain: set[Tensor] = set()
    others: set[Tensor] = set()
    for layer in module.modules():
        if type(layer) is nn.Linear or type(layer) is nn.Embedding:
            plain.add(layer.weight)
        else:
            others.update(layer.parameters(recurse=False))
    return plain - others


def rounded(weight: Tensor, is_matrix: bool) -> Tensor:
    """`weight` as it is scored under bf16. Only a matrix is left in that type."""
    narrow = weight.detach().bfloat16()
    return narrow if is_matrix else narrow.to(weight.dtype)


def widen_embeddings(module: nn.Module, undo: ExitStack) -> None:
    """Keep the sum over the blocks' outputs in float32, as it is in training."""
    for layer in module.modules():
        if type(layer) is nn.Embedding:
            undo.enter_context(layer.register_forward_hook(lambda _, __, rows: rows.float()))


@contextmanager
def scoring_weights(model: LanguageModel) -> Iterator[LanguageModel]:
    """Within this, `model` is the model that would be exported now. Do not train it there.

        with scoring_weights(model) as scored:
            answers = ModelPredictor(scored).generate(questions, 32)

    It does nothing in float32. Its weights must be whole on this rank, unless it has an adapter.
    """
    with ExitStack() as undo:
        if model.bf16 and has_adapter(model.module):
            undo.callback(setattr, model, "bf16", True)
            model.bf16 = False
        elif model.bf16:
            narrow = matrices(model.module)
            for parameter in model.module.parameters():
                undo.callback(setattr, parameter, "data", parameter.data)
                parameter.data = rounded(parameter, parameter in narrow)
            widen_embeddings(model.module, undo)
        yield model
