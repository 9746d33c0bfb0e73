"""Primal-dual unlearning (Constrained Entropic Unlearning, arXiv 2506.05314)."""

from torch import Tensor

from trainables.interfaces import Episode
from trainables.method import Context, State
from trainables.unlearning.batch import Batch, Logged
from trainables.unlearning.descent import Descent


class Pdu(Descent):
    """Flattens the forget rows' logits, subject to NLL_r ≤ ε. λ ascends after each step."""

    _dual: float

    def __init__(
        self,
        context: Context,
        alpha: float,
        gamma: float,
        epsilon: float,
        dual_step_size: float,
        dual_warmup_epochs: int,
        retain_loss: str,
    ) -> None:
        super().__init__(context, self.lagrangian)
        self._alpha, self._gamma, self._epsilon = alpha, gamma, epsilon
        self._step_size, self._warmup = dual_step_size, dual_warmup_epochs
        self._retain_loss = retain_loss

    def lagrangian(self, forget: Batch, retain: Batch) -> dict[str, Tensor | Logged]:
        """γ·E_f (max z − mean z)² + λ·(NLL_r − ε), over tokens, where z is a token's logits."""
        margins = forget.logits.amax(-1) - forget.logits.mean(-1)
        violation = retain.token_mean(retain.token_losses(self._retain_loss) - self._epsilon)
        return {
            "forget": self._gamma * forget.token_mean(margins.square()),
            "retain": self._dual * violation,
            "violation": Logged(violation),
        }

    def after_step(self, epoch: int, logged: dict[str, float]) -> None:
        logged["dual"] = self._dual
        if epoch >= self._warmup:
            self._dual = max(0.0, self._dual + self._step_size * logged["violation"])

    def begin(self, episode: Episode, state: State | None = None) -> None:
        self._dual = state.rank_state["dual"] if state else self._alpha
        super().begin(episode, state)

    def state(self) -> State:
        state = super().state()
        return State(state.weights, state.rank_state | {"dual": self._dual})
