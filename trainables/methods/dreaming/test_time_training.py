"""Methods that adapt to each task when they are tested on it, and then forget it."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar, TypeVar

from search_spaces.errors import BadInput
from search_spaces.schema.methods.dreaming.test_time_training import (
    InnerTrialsSettings,
    PassageOnlySettings,
    TestTimeTrainingSettings,
)
from search_spaces.schema.sweep import CellSettings, TrialSettings
from search_spaces.schema.train import Hardware
from trainables.interfaces import Episode, Example, Predictor
from trainables.method import Context
from trainables.methods.dreaming.adapter_training import single_rank, with_training
from trainables.methods.dreaming.inner_trials import Dream, InnerTrials
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.modeling.trainable_weights import add_adapter
from trainables.self_edits import Attempt, Edit, Practice, Task
from trainables.store.hashing import digest
from trainables.training.checks import refuse_weight_choices
from trainables.training.frozen import Unchanged

Result = TypeVar("Result")


class TestTimeTraining(Unchanged):
    """Learns nothing beforehand, and at a test runs one inner trial on each task's fixed edit.

    Subclasses choose other edits in `test_dreams`, and another frozen model in `inner_trials`.
    """

    unit = "round"
    ends_in_a_model = False
    needs_lr = True
    allows_sampled_curvature = False
    schema: ClassVar[type[InnerTrialsSettings]] = TestTimeTrainingSettings

    def __init__(self, context: Context, **settings: Any) -> None:
        super().__init__(context)
        self.settings = self.schema(**settings)
        model, train = context.model, context.train.model_dump(exclude=set(Hardware.model_fields))
        # With all the settings, so that no method's time is shortened by another's stored work.
        self.key = digest(
            (model.digest, model.bf16, model.chat.encode(Example("Q", "A")).ids),
            (self.settings, context.optimizer, train, context.lr, context.seed),
        )

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        name = settings.method.name
        if not all(map(cls.can_learn, episodes)):
            raise BadInput(
                f"{name} needs a benchmark of tasks to adapt to, such as squad or arc, "
                f"and {settings.benchmark.name} is none"
            )
        refuse_weight_choices(settings, "method.adapter", "zero_stage")
        return {}

    @classmethod
    def can_learn(cls, episode: Episode) -> bool:
        return isinstance(episode, Practice)

    @classmethod
    def check_model(cls, settings: TrialSettings, module: Any) -> None:
        adapter = cls.schema(**settings.method.arguments).adapter
        add_adapter(module, adapter, 0, "method.adapter").unload()

    def predictor(self) -> Predictor:
        return _AdaptingPredictor(self)

    def groups(self, tasks: Sequence[Task]) -> list[Sequence[Task]]:
        """The tasks in order, in groups whose inner trials start from the same model."""
        return [tasks] if tasks else []

    @contextmanager
    def inner_trials(self, tasks: Sequence[Task]) -> Iterator[InnerTrials]:
        yield InnerTrials(single_rank(self.context), self.settings, self.key)

    def test_dreams(self, trials: InnerTrials, tasks: Sequence[Task]) -> list[list[Dream]]:
        return [[Dream(task.fixed_edit())] for task in tasks]

    def map_tasks(
        self,
        tasks: Sequence[Task],
        dream: Callable[[InnerTrials, Sequence[Task]], list[list[Dream]]],
        work: Callable[[InnerTrials, int, list[Dream]], Result],
    ) -> list[Result]:
        """For each task, the result of `work(trials, its index, its dreams)`, on every rank.

        The ranks divide the tasks among themselves.
        """
        world = self.context.world
        numbers = range(world.rank, len(tasks), world.size)

        def results() -> Any:
            number = iter(numbers)
            for group in self.groups([tasks[i] for i in numbers]):
                with self.inner_trials(group) as trials:
                    for dreams in dream(trials, group):
                        yield work(trials, next(number), dreams)

        # Ranks meet after every task, so that none waits past its process group's time limit.
        gathered: list[Any] = []
        with closing(results()) as local:
            for _ in range(math.ceil(len(tasks) / world.size)):
                gathered += world.gather(next(local, None))
        return gathered[: len(tasks)]


class PassageOnly(TestTimeTraining):
    schema = PassageOnlySettings

    def test_dreams(self, trials: InnerTrials, tasks: Sequence[Task]) -> list[list[Dream]]:
        return [[Dream(Edit(task.learn))] for task in tasks]


class _AdaptingPredictor(ModelPredictor):
    def __init__(self, method: TestTimeTraining) -> None:
        super().__init__(method.context.model, method.context.world)
        self._method = method

    def attempts(self, tasks: Sequence[Task], pooled: bool) -> list[list[Attempt]]:
        def attempt(trials: InnerTrials, number: int, dreams: list[Dream]) -> list[Attempt]:
            results = []
            for repeat, dream in enumerate(dreams):
                answers = trials.answers(dream.edit, [tasks[number]], repeat)
                results.append(Attempt(answers[0] if answers else None, dream.text))
            return results

        if self._method.settings.shuffle_tasks:
            tasks = _with_others_rows(tasks, pooled)
        if pooled:
            return self._pooled(tasks)
        return self._method.map_tasks(tasks, self._method.test_dreams, attempt)

    def _pooled(self, tasks: Sequence[Task]) -> list[list[Attempt]]:
        """Every rank asks for the one inner trial, and all but the first find it in the cache."""
        method = self._method
        with method.inner_trials(tasks) as trials:
            edits = [dream.edit for dream in chain(*method.test_dreams(trials, tasks))]
            # Each dream's edit repeats its passage, which is wanted once.
            rows = dict.fromkeys(row for edit in edits if edit for row in edit.rows)
            lr, pooled = trials.context.lr, method.settings.pooled
            context = with_training(trials.context, lr, pooled.epochs, pooled.batch_size)
            answers = replace(trials, context=context).answers(Edit(tuple(rows)), tasks)
        return [[Attempt(answers[i] if answers else None)] for i in range(len(tasks))]


def _with_others_rows(tasks: Sequence[Task], pooled: bool) -> list[Task]:
    """Each task's questions, with all else of the next task."""
    if pooled:
        raise BadInput(
            "method.shuffle_tasks changes nothing where all tasks are learned together; remove it"
        )
    if len(tasks) == 1:
        raise BadInput(
            "method.shuffle_tasks needs two tasks or more in each scored set, such as the "
            "validation set; give the benchmark more"
        )
    return [
        replace(other, name=task.name, questions=task.questions, answer_tokens=task.answer_tokens)
        for task, other in zip(tasks, [*tasks[1:], *tasks[:1]], strict=True)
    ]
