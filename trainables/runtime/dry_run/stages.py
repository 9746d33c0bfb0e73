"""What a dry run does: the calls that a trial would make to each kind of plug-in."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from search_spaces.errors import BadInput
from search_spaces.schema.components import PlugIn
from search_spaces.schema.methods.losses.finetune import FinetuneSettings
from search_spaces.schema.sweep import TrialSettings
from trainables.distributed import World
from trainables.engines.factory import build_engine
from trainables.interfaces import Benchmark, Episode, ExampleScores, Predictor
from trainables.method import Context
from trainables.methods.factory import build_method
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.pretrained import (
    load_end_tokens,
    load_meta_model,
    load_module,
    load_tokenizer,
)
from trainables.modeling.long_documents import split_episode
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.modeling.trainable_weights import prepare_for_training
from trainables.plugins.imports import load_implementation
from trainables.runtime.dry_run.few_rows import FewRowsPredictor
from trainables.runtime.dry_run.small_model import narrow_module
from trainables.runtime.preflight import existing_weights
from trainables.store.records import CellRecord, ModelSource
from trainables.task import TargetModel
from trainables.tasks.factory import build_task
from trainables.tasks.results import task_results
from trainables.training.step_log import StepLog

_ROWS, _STEPS = 2, 2
_ONE_CPU = {"workers": 1, "engine": "torch", "zero_stage": 0, "offload": False, "device": "cpu"}


@dataclass(frozen=True)
class Stage:
    """One plug-in's part of a trial, on the CPU.

    It is quick by default: a narrow model with random weights, and two rows a step. With `full`
    it has the weights of `source`, and the rows and batches of a trial.
    """

    cell: CellRecord
    benchmark: Benchmark
    plugins: tuple[Any, ...]
    """The settings of the plug-ins that it runs."""
    full: bool = False

    @property
    def source(self) -> ModelSource:
        return self.cell.references["original"].model

    @property
    def has_real_weights(self) -> bool:
        """Whether a trial gives the plug-in the very weights that `full` does."""
        return not self.source.built_by

    @property
    def gives_numbers(self) -> bool:
        """Whether the plug-in may be given plain numbers that came from the model."""
        return True

    def run(self) -> None:
        raise NotImplementedError

    def _settings(self) -> TrialSettings:
        settings = self.cell.trial_settings({})
        rows = {} if self.full else {"batch_size": _ROWS}
        train = settings.train.model_copy(update=_ONE_CPU | rows)
        return settings.model_copy(update={"train": train})

    def _load(self) -> LanguageModel:
        source, template = existing_weights(self.source), self.cell.settings.model.template
        module = load_module(source) if self.full else narrow_module(load_meta_model(source).config)
        if module is None:
            raise BadInput(f"no narrow stand-in for {source.name} could be built")
        chat = ChatEncoder(load_tokenizer(source), template, load_end_tokens(source))
        return LanguageModel(module, chat, bf16=self.full and self.cell.bf16)

    def _predictor(self) -> Predictor:
        return (ModelPredictor if self.full else FewRowsPredictor)(self._load())

    def _score(self, other: Benchmark | None = None) -> list[ExampleScores]:
        benchmark, predictor = other or self.benchmark, self._predictor()
        episodes = range(benchmark.episode_count)
        return [row for episode in episodes for row in benchmark.score(predictor, episode)]


class Training(Stage):
    """Two steps of a loss, a method or an optimizer, and then its checkpoint."""

    @property
    def gives_numbers(self) -> bool:
        method = self.cell.settings.method
        return isinstance(method, PlugIn) and isinstance(load_implementation(method), type)

    def run(self) -> None:
        settings, model, log = self._settings(), self._load(), StepLog(_STEPS)
        train, episode, chosen = settings.train, self.benchmark.episodes()[0], settings.method
        if not self.full:
            episode = _first_rows(episode)
            if not isinstance(chosen, PlugIn):  # A built-in method may need more rows, or time.
                learn = episode.learn + episode.forget + episode.retain
                chosen, episode = FinetuneSettings(), Episode(learn=learn)
        episode = split_episode(episode, model.chat, model.window)
        lr, seed = self.cell.settings.search.grid()[0] or 0.0, self.cell.settings.seeds[0]
        engine = partial(build_engine, model, settings, lr, World())
        context = Context(model, train, lr, seed, World(), engine, optimizer=settings.optimizer)
        with (
            prepare_for_training(model.module, train, seed),
            closing(build_method(chosen, replace(context, report_step=log.add))) as method,
        ):
            method.begin(episode, None)
            for _ in range(method.count_units(train, episode, chosen.arguments)):
                advance = method.advance()
                if not log.end_unit(advance.logged) or advance.stop_reason:
                    break
            method.predictor()
            method.state()


class Scoring(Stage):
    """A benchmark's scores and metrics, as for the first reference model that a sweep scores."""

    @property
    def source(self) -> ModelSource:
        references = {role: r for role, r in self.cell.references.items() if not r.imported}
        return references.get(self.cell.against, references["original"]).model

    def run(self) -> None:
        examples = self._score()
        self.benchmark.aggregate(examples, examples if self.cell.reference_trial else None)


class RunningTask(Stage):
    """All of a task's results on one model."""

    @property
    def has_real_weights(self) -> bool:
        return False

    def run(self) -> None:
        task = build_task(self.plugins[0], self._settings(), self.benchmark)
        scores: Sequence[ExampleScores] | None = None
        if self.cell.reference_trial:
            scores = self._score() if self.full else _LazyScores(self._score)
        lr = self.cell.settings.search.grid()[0] or 0.0
        roles = {*task.references, *task.optional_references}
        with_weights = (role for role, ref in self.cell.references.items() if not ref.imported)
        loads = {role: self._load for role in with_weights if role in roles}
        target = _Target(
            self._load,
            self._load,
            lr,
            0,
            scores,
            self._score_reference,
            self._predictor,
            references=loads,
        )
        list(task_results(task, target))

    def _score_reference(self, benchmark: Benchmark) -> list[ExampleScores] | None:
        return self._score(benchmark) if self.cell.reference_trial else None


@dataclass(frozen=True)
class _Target(TargetModel):
    predictor: Any = None

    def load_predictor(self) -> Predictor:
        return self.predictor()


class _LazyScores(Sequence[ExampleScores]):
    """Few tasks read the reference's scores, and a benchmark may be slow to give them."""

    def __init__(self, score: Callable[[], list[ExampleScores]]) -> None:
        self._score = cache(score)

    def __getitem__(self, index: Any) -> Any:
        return self._score()[index]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._score(), name)  # A trial gives a list.

    def __len__(self) -> int:
        return len(self._score())


def _first_rows(episode: Episode) -> Episode:
    sets = {k: rows for k, rows in vars(episode).items() if isinstance(rows, tuple | list)}
    first: dict[str, Any] = {name: rows[: _ROWS * _STEPS] for name, rows in sets.items()}
    return replace(episode, **first)
