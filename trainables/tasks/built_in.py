"""The base of the built-in tasks."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from search_spaces.schema.tasks.base import TaskSettings
from trainables.task import TargetModel, Task, TaskContext, TaskResult

SettingsT = TypeVar("SettingsT", bound=TaskSettings)


class BuiltInTask(Task, Generic[SettingsT]):
    """A task whose arguments, figures and warnings come from a class in `schema.tasks`.

    It defines `resume` alone, since running is resuming with nothing done.
    """

    settings_class: type[SettingsT]

    def __init__(self, context: TaskContext, **arguments: Any) -> None:
        super().__init__(context)
        self.benchmark = context.benchmark
        self.settings = self.settings_class(**arguments)
        self.views, self.warnings = self.settings.views, self.settings.warnings
        self.attacks = self.settings.attacks
        self.units = self.count_units()

    def count_units(self) -> int:
        return 1

    def run(self, target: TargetModel) -> Iterator[TaskResult]:
        return self.resume(target, 0)

    @abstractmethod
    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]: ...
