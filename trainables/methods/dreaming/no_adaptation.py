"""The baseline that learns nothing."""

from collections.abc import Sequence

from trainables.interfaces import Episode, Example
from trainables.training.frozen import FrozenMethod


class NoAdaptation(FrozenMethod):
    @classmethod
    def required_rows(cls, episode: Episode) -> dict[str, Sequence[Example]]:
        return {}
