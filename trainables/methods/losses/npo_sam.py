"""NPO with sharpness-aware minimisation (arXiv 2502.05374)."""

from trainables.method import Context
from trainables.methods.losses.npo import forget_term
from trainables.unlearning.sharpness import SharpnessAware


class NpoSam(SharpnessAware):
    """γ·(NPO's forget term at θ + ε) + α·NLL_r at θ."""

    def __init__(
        self,
        context: Context,
        alpha: float,
        gamma: float,
        beta: float,
        rho: float,
        retain_loss: str,
    ) -> None:
        super().__init__(
            context,
            lambda forget: gamma * forget_term(forget, beta),
            lambda retain: alpha * retain.loss(retain_loss),
            rho,
        )
