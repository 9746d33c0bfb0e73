"""Settings whose default does something else than the code did before they existed."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from search_spaces.schema.settings import Settings

Section = TypeVar("Section", bound=Settings)


@dataclass(frozen=True)
class Formerly:
    """Marks a method's field with the value that does what the code did without the field.

        teacher: Annotated[Literal["frozen", "latest"], Formerly("latest")] = "frozen"

    A run folder that was stored without the field is read with that value, and goes on with it.
    Keys leave the field out at that value, and not at its default.
    """

    value: Any


def former_defaults(section: type[Settings], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted key and former value of each marked field, in nested sections too."""
    for name, field in section.model_fields.items():
        for mark in field.metadata:
            if isinstance(mark, Formerly):
                yield prefix + name, mark.value
        if isinstance(field.default, Settings):
            yield from former_defaults(type(field.default), f"{prefix}{name}.")


def with_defaults(settings: Section, defaults: Mapping[str, Any]) -> Section:
    """A copy with these values, by dotted key, wherever the sweep file gave none."""
    for key, value in defaults.items():
        name, _, rest = key.partition(".")
        if rest:
            value = with_defaults(getattr(settings, name), {rest: value})
        if rest or name not in settings.model_fields_set:
            settings = settings.model_copy(update={name: value})
    return settings
