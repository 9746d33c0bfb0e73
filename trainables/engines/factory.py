"""Building the engine that the settings ask for."""

from search_spaces.schema.optimizers.base import OptimizerSettings
from search_spaces.schema.sweep import TrialSettings
from trainables.distributed import World
from trainables.engines.base import Engine
from trainables.modeling.language_model import LanguageModel
from trainables.optim.routing import recipe


def build_engine(model: LanguageModel, settings: TrialSettings, lr: float, world: World) -> Engine:
    """An engine over the parameters that now require a gradient."""
    train, engine_class = settings.train, Engine
    if train.engine == "deepspeed":
        # Imported here so that everything else works where DeepSpeed is not installed.
        from trainables.engines.deepspeed import DeepSpeedEngine
        from trainables.engines.whole_tensors import WholeTensorEngine
        from trainables.engines.zero import ZeroEngine

        rule = settings.optimizer
        is_entrywise = isinstance(rule, OptimizerSettings) and rule.is_entrywise
        sharded = ZeroEngine if is_entrywise else WholeTensorEngine
        engine_class = sharded if train.zero_stage else DeepSpeedEngine
    optimizer = recipe(model.module, settings.optimizer, lr, train.weight_decay, model.bf16)
    return engine_class(model, optimizer, train, world)
