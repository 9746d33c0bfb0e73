"""Settings that choose code by `name`: a built-in or a plug-in."""

from importlib import import_module
from typing import Annotated, Any, ClassVar, Self, Union

from pydantic import BeforeValidator, ConfigDict, Discriminator, Tag, model_validator

from search_spaces.errors import BadSetting, did_you_mean
from search_spaces.schema.documents import is_import_path
from search_spaces.schema.metrics import Metric
from search_spaces.schema.model import Model
from search_spaces.schema.settings import Settings, match_spelling
from search_spaces.schema.train import Train
from search_spaces.schema.workload import MethodMemory, RowSizes


def _fix_name(schema: dict[str, Any]) -> None:
    """In JSON Schema, a built-in's `name` is what tells it from the others."""
    if "default" in (name := schema["properties"]["name"]):
        name["const"] = name["default"]


class Component(Settings):
    """The settings of a method, optimizer or benchmark, whose `name` chooses the code.

    A built-in's subclass gives `name` a default, and has the import path of its code as
    `implementation`. Its other fields are that code's keyword arguments.
    """

    model_config = ConfigDict(json_schema_extra=_fix_name)

    name: str
    implementation: ClassVar[str]
    definitions: ClassVar[tuple[Metric, ...]] = ()
    """What a built-in benchmark's metrics mean. See `Benchmark.definitions`."""
    label: ClassVar[str] = ""
    """What the report's tables say beside a method's scores, where its name alone would mislead."""
    own_context: ClassVar[str] = ""
    """What a method itself puts before each question, in a few words for the report's tables."""
    uses_bare_prompts: ClassVar[bool] = False
    """Whether a benchmark asks with the chat template's generation prompt, unchanged."""
    uses_transcripts: ClassVar[bool] = False
    """Whether a benchmark labels every token that the chat template prints after the prompt."""

    @property
    def import_path(self) -> str:
        return self.implementation

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that its code is called with."""
        return self.model_dump(exclude={"name"})

    @property
    def last_block(self) -> int | None:
        """The decoder block at which a method's forward pass stops; None if it runs them all."""
        return None

    @property
    def open_book(self) -> bool | None:
        """Whether a benchmark puts the rows learned before each question; None if it never can."""
        return None

    @property
    def row_sizes(self) -> RowSizes:
        """How long a benchmark's rows are, for the estimate of memory."""
        return RowSizes()

    def memory_use(self, rows: RowSizes, train: Train) -> list[MethodMemory]:
        """What a method holds in each kind of step. By default, forget and retain rows."""
        return [MethodMemory(2 * train.micro_rows * rows.tokens)]

    def for_model(self, model: Model) -> Self:
        """A benchmark's settings, with those filled in that follow from the `model` section."""
        return self

    def check_model(self, model: Model) -> None:
        """Raise `BadSetting` if the `model` section does not suit this benchmark."""


class PlugIn(Component):
    """A user's own code: `name` is `package.module:attribute`, the other keys are its arguments."""

    model_config = ConfigDict(extra="allow")

    @property
    def import_path(self) -> str:
        return self.name

    @model_validator(mode="after")
    def _is_an_import_path(self) -> Self:
        module, _, attribute = self.name.partition(":")
        if not all(part.isidentifier() for part in (*module.split("."), attribute)):
            problem = f"'{self.name}' is not an import path like my_lab.losses:my_loss"
            raise BadSetting(problem, value=self.name)
        return self


def built_ins(package: str, modules: list[str]) -> list[type[Component]]:
    """The classes of settings with an `implementation` that these modules of `package` define."""
    return [
        value
        for module in (import_module(f"{package}.{name}") for name in modules)
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__
        if "implementation" in vars(value)
    ]


def component_union(noun: str, *built_in: type[Component], default: str | None = None) -> Any:
    """The type of a field that takes a name, an import path, or a mapping with either as `name`."""
    by_name = {settings.model_fields["name"].default: settings for settings in built_in}

    def as_mapping(value: Any) -> Any:
        if isinstance(value, Component):
            return value
        mapping = value if isinstance(value, dict) else {"name": value}
        mapping = {"name": default} | mapping if default else mapping
        name = match_spelling(mapping.get("name"), by_name)
        if not isinstance(name, str):
            raise ValueError(f"give the {noun}'s name, one of {', '.join(by_name)}")
        if name not in by_name and not is_import_path(name):
            raise BadSetting(did_you_mean(noun, name, by_name), value=name)
        return mapping | {"name": name}

    def tag(value: Any) -> str:
        name = value["name"] if isinstance(value, dict) else value.name
        return f"<{name}>" if name in by_name else "<plug-in>"

    members = tuple(
        Annotated[settings, Tag(f"<{name}>")]
        for name, settings in {**by_name, "plug-in": PlugIn}.items()
    )
    union = Union[members]  # type: ignore[valid-type]  # noqa: UP007
    return Annotated[
        union,
        Discriminator(tag),
        BeforeValidator(as_mapping, json_schema_input_type=str | union),
    ]
