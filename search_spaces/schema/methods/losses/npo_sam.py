"""Settings of sharpness-aware NPO."""

from pydantic import PositiveFloat

from search_spaces.schema.methods.losses.base import ForgetRetainSettings
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


class NpoSamSettings(ForgetRetainSettings):
    """Sharpness-aware NPO: the forget term's gradient is taken a short way uphill of the
    weights."""

    implementation = "trainables.methods.losses.npo_sam:NpoSam"
    name: str = "npo_sam"
    beta: PositiveFloat = 0.1
    """Inverse temperature of the preference."""
    rho: PositiveFloat = 0.01
    """ρ, how far uphill: a Euclidean distance over all trained weights."""

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        """The sides have a pass each. A micro-batch's first gradient stands beside their sum."""
        positions = train.micro_rows * rows.tokens
        return [MethodMemory(positions, copies_head=self.retains_by_divergence, whole_gradients=2)]
