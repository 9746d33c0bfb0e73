"""`Descent`, the method that minimises a loss over epochs."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from search_spaces.errors import BadInput
from trainables.data.sampling import epoch_batches, paired_rows
from trainables.engines.base import MicroBatchLoss
from trainables.errors import Diverged
from trainables.interfaces import Episode, Example
from trainables.method import Advance, Context, State
from trainables.modeling.chat.encoder import Tokens
from trainables.modeling.forward.head import Head
from trainables.modeling.language_model import LanguageModel
from trainables.training.engine_method import EngineMethod
from trainables.training.logged import means_by_step
from trainables.training.step import local_micro_batches, micro_batch_losses
from trainables.unlearning import passes
from trainables.unlearning.batch import Batch, Quantity
from trainables.unlearning.curvature import sampled_label_nll
from trainables.unlearning.tracing import trace_loss

# The rows of one step: for each of the loss's arguments, indices into that argument's rows.
Draw = list[list[int]]
# Binds a loss, and the sides that it reads, to each of this rank's micro-batches of one step. What
# they return is logged.
StepLosses = Callable[[passes.Loss, Collection[int]], list[MicroBatchLoss]]

# Beyond this, a frozen copy of the model computes them again at each step.
_MOST_STORED_LOGITS = 2**32


class FrozenKey(NamedTuple):
    """The key of a frozen value: a quantity of the starting model, which no loss has a say in."""

    model: str
    bf16: bool
    rows: Sequence[Tokens]
    quantity: Quantity


class Descent(EngineMethod):
    """Minimises a loss with the trial's optimizer and rate schedule.

    An epoch goes through the forget rows in shuffled batches, and pairs each batch with as many
    random retain rows. Descent splits the step among ranks and micro-batches, caches the starting
    model's values, logs each term, and resumes exactly.

    A loss that is a plain function is run by this class. Subclass it for a loss that needs state
    or further rows. This one raises the weight of its retain term while that term is too high::

        class Adaptive(Descent):
            def __init__(self, context, limit=0.5):
                super().__init__(context, self.loss)
                self.limit = limit

            def loss(self, forget, retain):
                nll = retain.nll()
                return {"forget": -forget.nll(), "retain": self.weight * nll, "nll": Logged(nll)}

            def after_step(self, epoch, logged):
                if logged["nll"] > self.limit:
                    self.weight *= 1.1

            def begin(self, episode, state=None):
                self.weight = state.rank_state["weight"] if state else 1.0
                super().begin(episode, state)

            def state(self):
                state = super().state()
                return State(state.weights, state.rank_state | {"weight": self.weight})
    """

    def __init__(self, context: Context, loss: passes.Loss) -> None:
        super().__init__(context)
        self.loss_function = loss
        self._episodes_begun = 0

    @classmethod
    def sides(cls, episode: Episode) -> dict[str, Sequence[Example]]:
        """The episode's rows for each of the loss's arguments. An epoch covers the first."""
        return {"forget": episode.forget, "retain": episode.retain}

    @classmethod
    def required_rows(cls, episode: Episode) -> dict[str, Sequence[Example]]:
        return cls.sides(episode)

    def rows(self, episode: Episode) -> list[Sequence[Example]]:
        """The rows of every argument. Override it to add rows that the method makes itself."""
        return list(self.sides(episode).values())

    def draw(self, numbers: list[int]) -> Draw:
        """Choose one step's rows of every argument, given the indices of the first argument's.

        The others are drawn at random. Override it where their rows belong to the first's. It
        must return the same on every rank, and equally many rows of each argument.
        """
        seed, others = self.context.seed, self._sides[1:]
        return [numbers, *(paired_rows(len(o), len(numbers), seed, self._step) for o in others)]

    def after_step(self, epoch: int, logged: dict[str, float]) -> None:
        """Override it to follow, or add to, each step's logged values, which all ranks share.

        They are `loss`, `grad_norm`, `loss_NAME` for each term, and `NAME` for each `Logged`.
        """

    def begin(self, episode: Episode, state: State | None = None) -> None:
        """Trace the loss, compute the starting model's values, and then restore `state`."""
        self.close()
        self._episodes_begun += 1
        context, model = self.context, self.context.model
        self._sides = [list(map(model.chat.encode, rows)) for rows in self.rows(episode)]
        self._loss_trace = trace = trace_loss(context, self.loss_function, self._sides)
        # The sweep's cache holds only values of the sweep's starting model. Those of a later
        # episode's starting point go into the checkpoint.
        self._uncached = dict(state.rank_state["reference"]) if state else {}
        stored = {key for key in trace.reference if not self._is_too_large_to_store(*key)}
        self._reference = {key: self._reference_values(*key) for key in stored}
        self._frozen_model = self._starting_model() if trace.reference - stored else None
        self._head = self._reference_head()
        self._start_schedule(math.ceil(len(self._sides[0]) / context.train.batch_size), state)
        self._load_weights(state)
        self._start_engine(state)

    def advance(self) -> Advance:
        train, seed = self.context.train, self.context.seed
        epoch = self._step // self._steps_per_epoch
        logged = []
        for rows in epoch_batches(len(self._sides[0]), train.batch_size, seed, epoch):
            logged.append(self._take_step(self.draw(rows)))
            self.after_step(epoch, logged[-1])
            self._step += 1
            if not self.context.report_step(logged[-1]):
                break
        return replace(self._epoch_result(logged), by_step=means_by_step(logged))

    def state(self) -> State:
        """The trained weights, the optimizer's state and the count of steps."""
        return self._engine_state(step=self._step, reference=self._uncached)

    def _take_step(self, draw: Draw) -> dict[str, float]:
        context = self.context
        zero = partial(torch.zeros, (), device=context.model.device)
        term_sums: dict[str, Tensor] = defaultdict(zero)
        logged_sums: dict[str, Tensor] = defaultdict(zero)

        def share(loss: passes.Loss, sides: Collection[int], part: Sequence[int]) -> Tensor:
            # Ranks must make the same passes, so an empty part runs one row with a weight of zero.
            value = loss(*self._batches(draw, part or [0], self._loss_trace.live, sides))
            terms = passes.loss_terms(value)
            for sums, named in ((term_sums, terms), (logged_sums, passes.logged_terms(value))):
                for name, term in named.items():
                    sums[name] = sums[name] + term.detach() * bool(part)
            return torch.stack(list(terms.values())).sum() * bool(part)

        def losses(loss: passes.Loss, sides: Collection[int]) -> list[MicroBatchLoss]:
            parts = local_micro_batches(context, range(len(draw[0])))
            return [partial(share, loss, sides, part) for part in parts]

        if self._engine.wants_curvature:
            self._update_curvature(draw)
        norm = self._descend(draw, losses)
        summed = context.world.sum_(torch.stack([*term_sums.values(), *logged_sums.values()]))
        values = iter(summed.tolist())
        terms, logged = ({name: next(values) for name in sums} for sums in (term_sums, logged_sums))
        if not math.isfinite(total := sum(terms.values())):
            raise Diverged(f"the loss is {total}")
        # A later episode may find that the earlier ones have left it nothing to do.
        if self._step == 0 and norm == 0 and self._episodes_begun == 1:
            raise BadInput("the first step has no gradient, so nothing would train; check the loss")
        named_terms = {f"loss_{name}": value for name, value in terms.items() if name != "total"}
        return {**logged, "loss": total, **named_terms, "grad_norm": norm}

    def _descend(self, draw: Draw, losses: StepLosses) -> float:
        """Step the engine, and return the gradient's norm."""
        whole = losses(self.loss_function, self._loss_trace.sides)
        return self._engine.step(whole, self._rates[self._step])

    def _update_curvature(self, draw: Draw) -> None:
        tokens = sum(len(row.labels) for rows in self._rows(draw) for row in rows)

        def loss(part: Sequence[int]) -> Tensor:
            by_side = [
                sampled_label_nll(batch, [(batch.seed, self._step, side, i) for i in part])
                for side, batch in enumerate(self._batches(draw, part, ["logprobs"]))
            ]
            return torch.stack(by_side).sum() / tokens

        losses = micro_batch_losses(self.context, range(len(draw[0])), loss)
        self._engine.update_curvature(losses, tokens)

    def _batches(
        self,
        draw: Draw,
        part: Sequence[int],
        quantities: Collection[Quantity],
        shared_sides: Collection[int] = (),
    ) -> list[Batch]:
        """The loss's arguments for one micro-batch, which is the positions `part` of the draw."""
        model, seed = self.context.model, self.context.seed
        local = [[numbers[i] for i in part] for numbers in draw]

        def reference(side: int, quantity: Quantity) -> Tensor:
            if self._frozen_model and (side, quantity) not in self._reference:
                with torch.no_grad():
                    chosen = self._rows(local)[side]
                    return passes.lazy_batch(self._frozen_model, chosen, chosen).states()
            by_row = self._reference[side, quantity]
            return torch.cat([by_row[i] for i in local[side]]).to(model.device)

        rows, head = (self._rows(local), self._rows(draw)), self._head
        return passes.build_batches(model, *rows, quantities, reference, seed, shared_sides, head)

    def _rows(self, draw: Draw) -> list[list[Tokens]]:
        return [[pool[i] for i in numbers] for pool, numbers in zip(self._sides, draw, strict=True)]

    def _reference_values(self, side: int, quantity: Quantity) -> tuple[Tensor, ...]:
        """A quantity of the model as it was when the episode began, for each of a side's rows."""
        model, rows, name = self.context.model, self._sides[side], f"{side}/{quantity}"
        compute = partial(passes.reference_values, model, rows, quantity)
        if name in self._uncached:
            values = self._uncached[name]
        elif model.digest:
            values = self.context.cache(
                FrozenKey(model.digest, model.bf16, rows, quantity), compute
            )
        else:
            values = self._uncached[name] = compute()
        return values.split([len(row.labels) for row in rows])

    def _reference_head(self) -> Head | None:
        """The head as the episode began, if the loss reads the starting model's logits."""
        if all(quantity != "states" for _, quantity in self._loss_trace.reference):
            return None
        if self._uncached.get("head") == {}:
            return nn.Identity()
        return self._starting_copy("head", self.context.model.head)

    def _is_too_large_to_store(self, side: int, quantity: Quantity) -> bool:
        """A model that scales or caps its logits has no smaller states to make them from."""
        model, tokens = self.context.model, sum(len(row.labels) for row in self._sides[side])
        are_logits = quantity == "states" and isinstance(model.head, nn.Identity)
        return are_logits and tokens * model.vocabulary > _MOST_STORED_LOGITS

    def _starting_model(self) -> LanguageModel:
        model = self.context.model
        module = self._starting_copy("model", model.module)
        return LanguageModel(module, model.chat, model.digest, model.bf16, model.fast_paths)

    def _starting_copy(self, name: str, module: Any) -> nn.Module:
        """A frozen copy of `module` as the episode began."""
        frozen = copy.deepcopy(module)
        if stored := self._uncached.get(name):
            frozen.load_state_dict(stored)
        elif not self.context.model.digest:
            self._uncached[name] = dict(frozen.state_dict())
        return frozen.requires_grad_(False)
