"""From a method's settings to the method."""

import inspect
from functools import partial

from search_spaces.errors import BadInput
from search_spaces.settings import Component
from search_spaces.train import Train
from trainables.interfaces import Episode
from trainables.method import Advance, Context, Method, State
from trainables.plugins import check_arguments, implementation
from trainables.unlearning.descent import Descent


class Unchanged(Method):
    """Leaves the model as it is, to be scored."""

    @classmethod
    def units(cls, train: Train, episode: Episode) -> int:
        return 1

    def begin(self, episode: Episode, state: State | None = None) -> None:
        """There is nothing to prepare."""

    def advance(self) -> Advance:
        return Advance()

    def state(self) -> State:
        return State({}, {})


def method_class(settings: Component) -> type[Method]:
    """The class that runs `settings`, which name a `Method` or a loss of two batches."""
    found = implementation(settings)
    if not isinstance(found, type):
        check_arguments(settings, "forget", "retain")
        return Descent
    if not issubclass(found, Method) or inspect.isabstract(found):
        raise BadInput(f"{settings.name} must subclass Method and define its abstract methods")
    check_arguments(settings, "context")
    return found


def build_method(settings: Component, context: Context) -> Method:
    found = implementation(settings)
    if isinstance(found, type):
        return found(context, **settings.arguments)
    return Descent(context, partial(found, **settings.arguments))
