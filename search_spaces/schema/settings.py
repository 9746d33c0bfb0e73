"""The base of every section of a sweep file."""

import re
from abc import abstractmethod
from collections.abc import Collection, Iterable
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, TypeVar, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    model_validator,
)

from search_spaces.errors import BadSetting, did_you_mean
from search_spaces.schema.documents import as_list

GENERATED = "generated"
"""In place of a path: invented rows, which need no download."""

# OpenUnlearning's and transformers' keys, and where each setting is here.
_COUNTERPARTS = {
    "trainer": "method",
    "method_args": "method.NAME",
    "forget_split": "benchmark.split",
    "retain_split": "benchmark.split, which names the forget split",
    "holdout_split": "benchmark.split, which names the forget split",
    "pretrained_model_name_or_path": "model.original",
    "retain_logs_path": "model.retrain_logs",
    "lr": "search.lr",
    "learning_rate": "search.lr",
    "num_train_epochs": "train.epochs",
    "per_device_train_batch_size": "train.micro_batch_size",
    "gradient_accumulation_steps": "train.batch_size, which is the whole batch",
    "optim": "optimizer",
}


def match_spelling(typed: Any, names: Iterable[str]) -> Any:
    """The one of `names` that `typed` spells, ignoring case and separators; or else `typed`.

    So `GradDiff` gives `grad_diff`. A list is matched item by item.
    """
    if isinstance(typed, list):
        return [match_spelling(item, names) for item in typed]
    if not isinstance(typed, str):
        return typed
    same = (name for name in names if _letters(name) == _letters(typed))
    return next(same, typed)


def _letters(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


@cache
def _choices_of(section: type[BaseModel], key: str) -> tuple[str, ...]:
    return _choices(section.model_fields[key].annotation)


def _choices(annotation: Any) -> tuple[str, ...]:
    """The words that a field of this type takes, if it takes no other text."""
    if get_origin(annotation) is Literal:
        return tuple(word for word in get_args(annotation) if isinstance(word, str))
    inner = get_args(annotation)
    return () if str in inner else tuple(word for member in inner for word in _choices(member))


def _or_one_item(core: Any, handler: Any) -> dict[str, Any]:
    listed = handler(core)
    return {"anyOf": [listed, listed["items"]]}


T = TypeVar("T")
# A list, which may be written as its one value.
Many = Annotated[
    tuple[T, ...],
    BeforeValidator(lambda typed: typed if isinstance(typed, list | tuple) else [typed]),
    GetPydanticSchema(get_pydantic_json_schema=_or_one_item),
]
OneOrMore = Annotated[Many[T], Field(min_length=1)]


# Text that can be switched off. YAML reads `none` as a word, which nobody means by it.
OptionalText = Annotated[
    str | None, BeforeValidator(lambda typed: None if str(typed).lower() == "none" else typed)
]


class Settings(BaseModel):
    """An immutable section of a sweep file, in which an unknown key is an error.

    The docstrings of a subclass and of its fields become the manual's page of settings. Fields
    are hashed into stored keys by name (see `identity.py`), so none can be renamed.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )
    may_change_on_resume: ClassVar[Collection[str]] = ()
    """The fields that may differ when a sweep is run again, besides any `DataPath`."""

    @model_validator(mode="before")
    @classmethod
    def _check_keys_and_match_spelling(cls, section: Any) -> Any:
        if not isinstance(section, dict) or cls.model_config["extra"] != "forbid":
            return section
        fields = cls.model_fields
        for key, value in section.items():
            if key not in fields and key in _COUNTERPARTS:
                raise BadSetting(f"unknown key '{key}'; set {_COUNTERPARTS[key]}", key)
            if key not in fields:
                raise BadSetting(did_you_mean("key", key, fields), str(key))
            # YAML reads `yes` and `on` as true, which would pass for the number 1.
            if bool in map(type, as_list(value)) and "bool" not in str(fields[key].annotation):
                raise BadSetting(f"{key} cannot be true or false", key)
        return {key: match_spelling(value, _choices_of(cls, key)) for key, value in section.items()}


class ExtraCells(Settings):
    """A diagnostic that adds cells: each of the sweep's own again, with `section` replaced."""

    section: ClassVar[str]

    @abstractmethod
    def values(self) -> list[dict[str, Any]]:
        """What `section` is set to, in each of the added cells."""


Share = Annotated[float, Field(ge=0, le=1)]

TopP = Annotated[float, Field(gt=0, le=1)]
