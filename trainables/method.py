"""The interface of a method, which is what a trial does to a model between two scorings.

A method that only minimises a loss needs none of this: write the loss as a function of two
`trainables.unlearning.batch.Batch` objects. Subclass `Method` for anything else.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from torch import Tensor

from search_spaces.schema.components import Component
from search_spaces.schema.optimizers.adamw import AdamWSettings
from search_spaces.schema.sweep import CellSettings, TrialSettings
from search_spaces.schema.train import Train
from trainables.distributed import World
from trainables.engines.base import Engine
from trainables.interfaces import Episode, Example, Predictor
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.store.records import Exhibits

# `cache(key, compute)` returns `compute()`, which the sweep's trials then share through the run
# folder. The key is a JSON-like value that holds everything on which the result depends.
Cache = Callable[[Any, Callable[[], Tensor]], Tensor]


@dataclass(frozen=True)
class Context:
    """What a trial gives its method: the model, the trial's settings and a way to train.

    A step with the trial's optimizer, on any engine and number of ranks, looks like this::

        engine = context.build_engine()
        grad_norm = engine.step([compute_loss], context.lr)
        engine.close()
    """

    model: LanguageModel
    """`model.module` is the Hugging Face model, and `model.chat.encode(row)` tokenises a row."""
    train: Train
    """The sweep file's `train` section."""
    lr: float
    """The peak learning rate that this trial tries."""
    seed: int
    world: World
    """This process's rank and the number of ranks, with `sum_` and `gather` across them."""
    build_engine: Callable[[], Engine]
    """Builds an engine over the parameters that require a gradient when it is called."""
    cache: Cache = lambda _, compute: compute()
    """Shares a tensor among the sweep's trials, such as the starting model's scores."""
    optimizer: Component = field(default_factory=AdamWSettings)
    """The settings of the optimizer that `build_engine` uses."""
    report_step: Callable[[dict[str, float]], bool] = lambda _: True
    """Shows one optimizer step's logged values in `sweep try`. If it returns False, `--steps` is
    reached, and `advance` should return. A method that never calls it has each unit shown."""


@dataclass(frozen=True)
class Advance:
    """What one call of `Method.advance` reports, such as `Advance({"loss": 0.3})`."""

    logged: dict[str, float] = field(default_factory=dict)
    """Values to log, such as losses. They must be equal on all ranks."""
    lr_sum: float = 0.0
    """The sum of the learning rates of all steps so far. Forecast pruning reads it as progress."""
    final_lr_sum: float = 0.0
    """The same sum over all the steps that are planned."""
    stop_reason: str | None = None
    """Set it to end the episode early. The report shows it."""
    exhibits: Exhibits = field(default_factory=dict)
    """Small tables for the report: a list of rows under each name. All units' rows are joined."""
    snapshot: bool = False
    """Whether to store the present weights, for as long as the final ones are kept."""
    by_step: dict[int, dict[str, float]] = field(default_factory=dict)
    """`logged` within the unit, under the count of its optimizer steps so far. It must end with the
    unit's last step. The report then draws against steps."""


@dataclass(frozen=True)
class State:
    """A method's checkpoint, such as `State(weights, {"step": 12})`."""

    weights: Mapping[str, Tensor]
    """Every tensor that differs from the starting model's, by name. Equal on all ranks."""
    rank_state: dict[str, Any]
    """All else that this rank needs to continue, as tensors, numbers, text, lists and dicts."""


class Method(ABC):
    """Changes a model one unit at a time. A unit is an epoch unless the method says otherwise.

    A trial builds its method as `cls(context, **settings)`, with the keys that the sweep file
    gives beside the method's `name`. For each of the benchmark's episodes it calls `begin` once
    and then `advance` for each unit. Between two units it may score `predictor()`, save `state()`
    or stop. Every rank makes every call, and all must end with the same weights.

    This method shrinks the trainable weights at the trial's learning rate::

        class Shrink(Method):
            needs_lr = True

            def begin(self, episode, state=None):
                module = self.context.model.module
                named = module.named_parameters()
                self.weights = {name: p.detach() for name, p in named if p.requires_grad}
                if state:
                    module.load_state_dict(state.weights, strict=False)

            def advance(self):
                for weight in self.weights.values():
                    weight *= 1 - self.context.lr
                return Advance()

            def state(self):
                return State(self.weights, {})

    The class attributes and class methods are read before the sweep starts, so that a cell which
    cannot run is refused before any time is spent on it.
    """

    unit: ClassVar[str] = "epoch"
    """What progress lines and the report call one `advance`."""
    stops_itself: ClassVar[bool] = False
    """Whether the method decides when it has finished. Such a method is never pruned."""
    ends_in_a_model: ClassVar[bool] = True
    """Whether `State.weights`, put into the starting model, are all that it has learned."""
    needs_lr: ClassVar[bool | None] = None
    """True refuses `search.lr: null`, False refuses any other value, and None takes both."""
    allows_sampled_curvature: ClassVar[bool] = True
    """Set it to False if the method steps an engine without honouring its `wants_curvature`."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @classmethod
    def units(cls, train: Train, episode: Episode) -> int:
        """The most times that `advance` is called in this episode."""
        return train.epochs

    @classmethod
    def count_units(cls, train: Train, episode: Episode, settings: dict[str, Any]) -> int:
        """Override this instead of `units` where the method's own settings decide the count."""
        return cls.units(train, episode)

    @classmethod
    def required_rows(cls, episode: Episode) -> dict[str, Sequence[Example]]:
        """The sets of rows that must not be empty, such as `{"forget": episode.forget}`."""
        return {}

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        """Raise `BadInput` if the method cannot run with these settings on these episodes.

        Return any data that the method reads besides the episodes, as JSON-like values by name.
        They are hashed, so that a sweep is not resumed on other data.
        """
        return {}

    @classmethod  # noqa: B027
    def check_model(cls, settings: TrialSettings, module: Any) -> None:
        """Raise `BadInput` if the method cannot run on this Hugging Face model.

        `module` is a throwaway copy on the meta device, so it has a config and shapes but no
        values. `train.weights` or `train.lora` has already set which parameters require a
        gradient. Where `search.space` varies the settings, this is called with its extremes.
        """

    @abstractmethod
    def begin(self, episode: Episode, state: State | None = None) -> None:
        """Start on an episode, or continue it from the point at which `state` was taken."""

    @abstractmethod
    def advance(self) -> Advance:
        """Do one unit. Raise `trainables.errors.Diverged` if the numbers are no longer finite."""

    @abstractmethod
    def state(self) -> State:
        """All that `begin` needs to continue exactly. Its tensors need not be copies."""

    def predictor(self) -> Predictor:
        """What the benchmark scores. Override it if the method keeps something beside the model."""
        return ModelPredictor(self.context.model, self.context.world)

    def close(self) -> None:  # noqa: B027
        """Release what the method holds, such as its engine or hooks on the model."""
