"""All that can be learned, and found wrong, about a cell before anything trains."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import torch

from search_spaces.cells import Cell
from search_spaces.errors import BadInput
from search_spaces.settings import PlugIn
from search_spaces.sweep import TrialSettings
from trainables.downstream.opening import task_records
from trainables.interfaces import Benchmark
from trainables.keys import data_hashes, keyed_references, method_hashes, scoring_key
from trainables.method import Method
from trainables.method_factory import method_class
from trainables.modeling.checks import check_models, checked_outline, truncations
from trainables.modeling.devices import chosen_device, uses_bf16
from trainables.modeling.language_model import decoder_blocks
from trainables.modeling.pieces import planned_episodes
from trainables.modeling.sources import locate
from trainables.modeling.trainable_weights import prepared_for_training
from trainables.optim.routing import recipe
from trainables.plugins import code_hashes, implementation, open_benchmark
from trainables.quoting import harmless
from trainables.store.hashing import digest
from trainables.store.records import SCORING_VERSION, CellRecord, Source
from trainables.unlearning.descent import Descent


class Preflight:
    """Cells share most of their models and data, so each is opened and checked once."""

    def __init__(
        self, has_gpu: bool, earlier: Iterable[CellRecord] = (), key_version: int = SCORING_VERSION
    ) -> None:
        """Hub models stay at the commits that `earlier` cells have, whatever was pushed since."""
        sources = (
            source
            for cell in earlier
            for source in (cell.base, *(each.model for each in cell.references.values()))
        )
        pinned = {s.name: s for s in sources if s and s.revision and not s.built_by}
        self._has_gpu, self.key_version = has_gpu, key_version
        self._benchmarks: dict[str, Benchmark] = {}
        self._locate = cache(lambda name: pinned.get(name) or locate(name))
        self._check_models = cache(check_models)
        self._truncations = cache(truncations)
        self._planned = cache(planned_episodes)
        self._data = cache(data_hashes)

    def examine(self, cell: Cell) -> CellRecord:
        try:
            return self._examine(cell)
        except BadInput as error:
            raise BadInput(f"{error}\n(in the cell {cell.title})") from error

    def benchmark(self, cell: Cell) -> Benchmark:
        if (key := digest(cell.settings.benchmark)) not in self._benchmarks:
            self._benchmarks[key] = open_benchmark(cell.settings.benchmark)
        return self._benchmarks[key]

    def _examine(self, cell: Cell) -> CellRecord:
        settings, train, benchmark = cell.settings, cell.settings.train, self.benchmark(cell)
        method, episodes = method_class(settings.method), benchmark.episodes()
        read = method.check(settings, episodes)
        hashes = self._data(benchmark)
        data = hashes | method_hashes(read)
        if benchmark.needs_retrain and not (settings.model.retrain or settings.model.base):
            raise BadInput(
                f"{benchmark.objective.metric} is measured against a Retrain model; "
                "set model.retrain, or model.base to fine-tune one"
            )
        if benchmark.needs_samples and method.predictor is not Method.predictor:
            raise BadInput(
                f"{settings.benchmark.name} samples from the model itself, and so would miss what "
                f"{settings.method.name} keeps beside it; choose another method"
            )
        if issubclass(method, Descent):
            _check_descent(method, benchmark, cell)
        template, bf16 = settings.model.template, self._bf16(settings)
        version, unscored = self.key_version, benchmark.unscored
        scoring = scoring_key(settings.benchmark, hashes, template, bf16, unscored, version)
        references = keyed_references(
            settings, benchmark, hashes, scoring, bf16, self._locate, version
        )
        sources = dict.fromkeys(existing_weights(each.model) for each in references.values())
        self._check_models(tuple(sources), template, benchmark, True)
        start = existing_weights(references["original"].model)
        episodes = self._planned(start, template, benchmark)
        for draw in settings.search.extremes() or [{}]:
            _check_trainable(start, cell.trial_settings(draw))
        cut = self._truncations(start, template, benchmark, True)
        is_model = _ends_in_a_model(method, benchmark)
        if settings.tasks and not is_model:
            raise BadInput(
                f"{next(iter(settings.tasks))} needs a trial to end in one ordinary model, which "
                f"{settings.method.name} on {settings.benchmark.name} does not; switch it off, "
                "for this cell through `per_cell`"
            )
        cautions, is_plugin = (*benchmark.cautions(), *cut), isinstance(settings.benchmark, PlugIn)
        built = any(reference.model.built_by for reference in references.values())
        # The first episodes' scores do not show what the later ones will undo.
        unforeseeable = len(episodes) > 1 and settings.search.pruning == "forecast"
        return CellRecord(
            **dict(cell),
            base=self._locate(settings.model.base) if built and settings.model.base else None,
            references=references,
            data=data,
            bf16=bf16,
            code=code_hashes(settings.method, settings.optimizer, settings.benchmark),
            reduced=benchmark.reductions() + benchmark.training_reductions(),
            metric=benchmark.objective.metric,
            mode=benchmark.objective.mode,
            headline=benchmark.headline or (benchmark.objective.metric,),
            unit=method.unit,
            total=sum(method.count_units(train, e, settings.method.arguments) for e in episodes),
            prunable=not (method.stops_itself or unforeseeable),
            against="original" if benchmark.needs_original else "retrain",
            tradeoff=benchmark.tradeoff,
            views=benchmark.views,
            cautions=cautions,
            harmless_cautions=harmless(cautions, benchmark) if is_plugin else (),
            ends_in_a_model=is_model,
            tasks=task_records(settings.tasks, cell.trial_settings({}), benchmark, start, scoring),
        )

    def _bf16(self, settings: TrialSettings) -> bool:
        train = settings.train
        return uses_bf16(train.precision, chosen_device(train.device, self._has_gpu))


def _ends_in_a_model(method: type[Method], benchmark: Benchmark) -> bool:
    restarts = any(episode.fresh_start for episode in list(benchmark.episodes())[1:])
    return method.ends_in_a_model and method.predictor is Method.predictor and not restarts


def existing_weights(source: Source) -> Source:
    """The model that exists now: the base, for one that is yet to be fine-tuned."""
    return Source(name=source.name, revision=source.revision, digest=source.name)


def _check_descent(method: type[Descent], benchmark: Benchmark, cell: Cell) -> None:
    name = cell.settings.method.name
    if cell.settings.search.lr is None:
        raise BadInput(f"search.lr is null, but {name} needs a learning rate")
    for episode in benchmark.episodes():
        for side, rows in method.sides(episode).items():
            if not rows:
                raise BadInput(f"{name} needs {side} rows, and this benchmark gives none")


def _check_trainable(source: Source, settings: TrialSettings) -> None:
    module = checked_outline(source)
    block = settings.method.arguments.get("block")
    if isinstance(block, int) and block >= (count := len(decoder_blocks(module))):
        raise BadInput(
            f"method.block is {block}, but {source.name} has {count} blocks; "
            f"choose one from 0 to {count - 1}"
        )
    implementation(settings.optimizer)
    with prepared_for_training(module, settings.train, seed=0):
        if isinstance(block, int) and not _trains_up_to(module, block):
            raise BadInput(f"train chooses no weight that block {block} depends on; choose some")
        try:
            plan = recipe(module, settings.optimizer, 1e-5, settings.train.weight_decay)
            plan.optimizer_class([torch.zeros(2, 2, requires_grad=True)], **plan.defaults)
        except (TypeError, ValueError) as error:
            raise BadInput(f"optimizer: {error}") from error


def _trains_up_to(module: Any, block: int) -> bool:
    earlier = torch.nn.ModuleList(
        [module.get_input_embeddings(), *decoder_blocks(module)[: block + 1]]
    )
    return any(parameter.requires_grad for parameter in earlier.parameters())
