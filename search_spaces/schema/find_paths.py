"""Finding the settings that name a file or a model, by their types.

`map_paths` is the one walk over settings. Anchoring them to the sweep file's folder, carrying
them to a cluster, copying them for a run and keeping them out of an export all go through it.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, get_args

from search_spaces.paths import Location
from search_spaces.schema.documents import Document
from search_spaces.schema.identity import key_fields
from search_spaces.schema.model import TINY_MODELS
from search_spaces.schema.settings import GENERATED, Settings
from search_spaces.schema.sweep import CellSettings
from search_spaces.schema.text_settings import TextSetting, map_texts

PathArguments = Callable[[str], Mapping[str, Location | None] | None]
"""A plug-in's import path → the arguments that it declares: as paths, or with None as no path."""

_KEYWORDS = (GENERATED, *TINY_MODELS)


@cache
def built_in_paths(section: type[Settings] = CellSettings) -> dict[str, Location]:
    """The dotted keys within `section` whose type is `DataPath` or `ModelLocation`."""
    return dict(find_locations(section))


def is_data(key: str) -> bool:
    """Whether a built-in setting, such as `benchmark.mmlu.data`, is a `DataPath`."""
    return built_in_paths().get(key) is Location.DATA


def map_paths(
    document: Document,
    change: Callable[[str, str, Location], Any],
    path_arguments: PathArguments,
    whole: Document | None = None,
) -> Document:
    """A copy of `document`, with `change(key, text, location)` in place of each path.

    See `map_texts` for `document` and `whole`. A value that several methods share is a path if one
    of them says so.
    """

    def change_if_path(setting: TextSetting) -> Any:
        locations = [built_in_paths().get(setting.key)] if setting.is_for_built_in else []
        locations += [(path_arguments(p) or {}).get(setting.argument) for p in setting.plugins]
        location = next(filter(None, locations), None)
        if not location or setting.text in _KEYWORDS:
            return setting.text
        return change(setting.key, setting.text, location)

    return map_texts(document, change_if_path, whole or document)


def portable_key_fields(settings: Settings, without: frozenset[str]) -> Document:
    """`key_fields` with data paths blanked, for a key that holds hashes of the rows themselves."""

    def blank(value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {k: blank(v, f"{key}.{k}".lstrip(".")) for k, v in value.items()}
        is_path = built_in_paths(type(settings)).get(key) is Location.DATA
        return "" if is_path and value not in (None, *_KEYWORDS) else value

    return blank(key_fields(settings, without), "")


def find_locations(annotation: Any, key: str = "") -> Iterator[tuple[str, Location]]:
    """The `Location` marks anywhere within a type, each with its dotted key."""
    if isinstance(annotation, Location):
        yield key, annotation
    elif isinstance(annotation, type) and issubclass(annotation, Settings):
        fields = annotation.model_fields.items()
        yield from find_locations({name: field.rebuild_annotation() for name, field in fields}, key)
    elif isinstance(annotation, dict):  # Also as metadata: the types of some keys of a mapping.
        for name, inner in annotation.items():
            yield from find_locations(inner, f"{key}.{name}".lstrip("."))
    else:
        for inner in get_args(annotation):
            yield from find_locations(inner, key)
