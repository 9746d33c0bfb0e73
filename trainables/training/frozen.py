"""Methods that train no weights."""

from collections.abc import Sequence

from search_spaces.schema.train import Train
from trainables.interfaces import Episode, Example
from trainables.method import Advance, Method, State


class Unchanged(Method):
    """Leaves the model as it is. A trial that only scores Original or Retrain runs this."""

    @classmethod
    def units(cls, train: Train, episode: Episode) -> int:
        return 1

    def begin(self, episode: Episode, state: State | None = None) -> None:
        """There is nothing to prepare."""

    def advance(self) -> Advance:
        return Advance()

    def state(self) -> State:
        return State({}, {})


class FrozenMethod(Unchanged):
    """The base of methods with no learning rate, which take in each episode in one `advance`."""

    unit = "episode"
    stops_itself = True
    ends_in_a_model = False
    needs_lr = False

    @classmethod
    def required_rows(cls, episode: Episode) -> dict[str, Sequence[Example]]:
        return {"learn": episode.learn}
