"""Finding, checking and building the method that a cell's settings name."""

import inspect
from collections.abc import Sequence
from functools import partial
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.schema.components import Component
from search_spaces.schema.sweep import CellSettings
from trainables.interfaces import Episode
from trainables.method import Context, Method
from trainables.plugins.imports import check_arguments, load_implementation
from trainables.unlearning.descent import Descent


def method_class(settings: Component) -> type[Method]:
    """The class that runs `settings`, which name a `Method` or a loss of two batches."""
    implementation = load_implementation(settings)
    if not isinstance(implementation, type):
        check_arguments(settings, "forget", "retain")
        return Descent
    if not issubclass(implementation, Method) or inspect.isabstract(implementation):
        raise BadInput(f"{settings.name} must subclass Method and define its abstract methods")
    check_arguments(settings, "context")
    return implementation


def check_method(settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
    """Hold a cell to all that its method declares. Returns the data that `Method.check` names."""
    method, name = method_class(settings.method), settings.method.name
    for episode in episodes:
        for side, rows in method.required_rows(episode).items():
            if not rows:
                raise BadInput(f"{name} needs {side} rows, and this benchmark gives none")
    data = method.check(settings, episodes)
    goes_on = any(not episode.fresh_start for episode in list(episodes)[1:])
    if goes_on and settings.train.zero_stage == 3 and issubclass(method, Descent):
        raise BadInput(
            f"{name} needs whole weights at the start of each of this benchmark's episodes, and "
            "ZeRO 3 leaves them divided after the first; set train.zero_stage to 2 or less"
        )
    if method.needs_lr and settings.search.lr is None:
        raise BadInput(f"search.lr is null, but {name} needs a learning rate")
    if method.needs_lr is False and settings.search.lr is not None:
        raise BadInput(
            f"{name} has no learning rate, so every trial would be the same; set search.lr to null "
            f"for it, as in per_cell: [{{when: {{method: {name}}}, set: {{search.lr: null}}}}]"
        )
    return data


def build_method(settings: Component, context: Context) -> Method:
    implementation = load_implementation(settings)
    if isinstance(implementation, type):
        return implementation(context, **settings.arguments)
    return Descent(context, partial(implementation, **settings.arguments))
