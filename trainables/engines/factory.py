"""Building the engine that the settings ask for."""

from search_spaces.sweep import TrialSettings
from trainables.engines.plain import Engine
from trainables.engines.world import World
from trainables.modeling.language_model import LanguageModel
from trainables.optim.routing import recipe


def build_engine(model: LanguageModel, settings: TrialSettings, lr: float, world: World) -> Engine:
    """An engine over the parameters that now require a gradient."""
    train, kind = settings.train, Engine
    if train.engine == "deepspeed":
        # Imported here so that everything else works where DeepSpeed is not installed.
        from trainables.engines.deepspeed import DeepSpeedEngine, ZeroEngine

        kind = ZeroEngine if train.zero_stage else DeepSpeedEngine
    return kind(
        model, recipe(model.module, settings.optimizer, lr, train.weight_decay), train, world
    )
