"""Checking a cell before anything trains, and recording what the checks found out."""

from collections.abc import Sequence
from functools import cache

import torch

from search_spaces.errors import BadInput
from search_spaces.loading.cells import Cell
from search_spaces.schema.components import PlugIn
from search_spaces.schema.sweep import TrialSettings
from trainables.benchmarks.factory import open_benchmark
from trainables.benchmarks.requests.sequence import at_once
from trainables.engines.base import wants_curvature
from trainables.interfaces import Benchmark
from trainables.method import Method
from trainables.methods.factory import check_method, method_class
from trainables.modeling.checks.models import check_models, checked_meta_model, truncation_warnings
from trainables.modeling.devices import scores_in_bf16, select_device
from trainables.modeling.loading.sources import locate_model
from trainables.modeling.long_documents import planned_episodes
from trainables.modeling.trainable_weights import prepare_for_training
from trainables.optim.routing import recipe
from trainables.plugins.hashes import CodeHashes
from trainables.plugins.imports import (
    check_arguments,
    check_path_declarations,
    data_file_hashes,
    load_implementation,
)
from trainables.plugins.tracebacks import refusing_users_errors, users_place
from trainables.runtime.imported import check_log
from trainables.runtime.keys import (
    data_hashes,
    method_hashes,
    reference_row_kinds,
    resolve_references,
    scoring_key,
)
from trainables.runtime.objective import check_after_attack, selection_fields
from trainables.runtime.quote_detection import notes_without_quotes
from trainables.store.hashing import digest
from trainables.store.records import SCORING_VERSION, CellRecord, ModelSource
from trainables.tasks.factory import task_records
from trainables.training.scored_model import is_only_weights


class Preflight:
    """Refuses a cell that would fail in a trial, and gives each other cell its `CellRecord`.

    It reads configurations, tokenizers and rows, but no weights. A sweep's cells share most of
    their models and data, so one `Preflight` opens and checks each of those once.
    """

    def __init__(self, has_gpu: bool, earlier: Sequence[CellRecord] = ()) -> None:
        """Hub models stay at the commits that `earlier` cells have, whatever was pushed since."""
        sources = [cell.base for cell in earlier]
        sources += [reference.model for cell in earlier for reference in cell.references.values()]
        pinned = {s.name: s for s in sources if s and s.revision and not s.built_by}
        self._code = CodeHashes(earlier)
        self._has_gpu, self._earlier = has_gpu, earlier
        self._benchmarks: dict[str, Benchmark] = {}
        self._locate = cache(lambda name: pinned.get(name) or locate_model(name))
        self._check_models = cache(check_models)
        self._check_log = cache(check_log)
        self._truncations = cache(truncation_warnings)
        self._planned = cache(planned_episodes)
        self._data = cache(data_hashes)

    def examine(self, cell: Cell, key_version: int = SCORING_VERSION) -> CellRecord:
        """Raise `BadInput`, or return the cell's record with the keys of `key_version`."""
        try:
            with refusing_users_errors():
                return self._examine(cell, key_version)
        except BadInput as error:
            raise BadInput(f"{error}\n(in the cell {cell.title})") from error

    def benchmark(self, cell: Cell, key_version: int) -> Benchmark:
        if (key := digest(cell.settings.benchmark, key_version)) not in self._benchmarks:
            self._benchmarks[key] = open_benchmark(cell.settings.benchmark, key_version)
        return self._benchmarks[key]

    def _examine(self, cell: Cell, version: int) -> CellRecord:
        check_path_declarations(cell)
        settings, train = cell.settings, cell.settings.train
        benchmark = self.benchmark(cell, version)
        method = method_class(settings.method)
        method_data = check_method(settings, benchmark.episodes())
        hashes = self._data(benchmark)
        model = settings.model
        if benchmark.needs_retrain and not (model.retrain or model.retrain_logs or model.base):
            raise BadInput(
                f"{benchmark.objective.metric} is measured against a Retrain model; "
                "set model.retrain, or model.base to fine-tune one"
            )
        if benchmark.needs_samples and method.predictor is not Method.predictor:
            raise BadInput(
                f"{settings.benchmark.name} samples from the model itself, and so would miss what "
                f"{settings.method.name} keeps beside it; choose another method"
            )
        _check_open_book(settings, method)
        template = settings.model.template
        bf16 = train.uses_bf16(select_device(train.device, self._has_gpu) == "cuda")
        _check_one_precision(cell, bf16)
        scoring = scoring_key(
            settings.benchmark,
            hashes,
            template,
            scores_in_bf16(train, bf16),
            benchmark.unscored,
            version,
            unkeyed=cell.unkeyed_arguments,
            code_hashes=self._code,
        )
        references = resolve_references(
            settings, benchmark, hashes, scoring, bf16, self._locate, version
        )
        sources = dict.fromkeys(
            existing_weights(ref.model) for ref in references.values() if not ref.imported
        )
        self._check_models(tuple(sources), template, benchmark, True)
        start = existing_weights(references["original"].model)
        if model.retrain_logs:
            self._check_log(model, start, benchmark)
        episodes = self._planned(start, template, benchmark)
        for draw in settings.search.extreme_draws() or [{}]:
            _check_training(method, start, cell.trial_settings(draw))
        truncated = self._truncations(start, template, benchmark, True)
        is_model = _ends_in_a_model(method, benchmark)
        on_weights = [name for name, task in settings.tasks.items() if task.reads_weights]
        if on_weights and not is_model:
            raise BadInput(
                f"{on_weights[0]} needs a trial to end in one ordinary model, which "
                f"{settings.method.name} on {settings.benchmark.name} does not; switch it off, "
                "for this cell through `per_cell`"
            )
        if settings.search.epoch == "best" and (len(episodes) > 1 or method.stops_itself):
            raise BadInput(
                "search.epoch=best needs one episode, and a method that does not stop itself; "
                f"remove it for {settings.method.name} on {settings.benchmark.name}"
            )
        cautions = (*benchmark.cautions(), *truncated)
        is_plugin, shares = isinstance(settings.benchmark, PlugIn), benchmark.shares_scores
        built = any(reference.model.built_by for reference in references.values())
        # The first episodes' scores do not show what the later ones will undo.
        cannot_forecast = len(episodes) > 1 and settings.search.pruning == "forecast"
        parts = {"method": settings.method, "optimizer": settings.optimizer}
        left_out: dict[str, str] = {}
        tasks = task_records(
            settings.tasks,
            cell.trial_settings({}),
            benchmark,
            start,
            scoring,
            digest(hashes),
            self._code,
            {role: ref.model.digest for role, ref in references.items() if not ref.imported},
            left_out,
        )
        downstream = settings.downstream.model_copy(update=dict.fromkeys(left_out))
        runnable = settings.model_copy(update={"downstream": downstream})
        record = CellRecord(
            **dict(cell.model_copy(update={"settings": runnable})),
            base=self._locate(settings.model.base) if built and settings.model.base else None,
            references=references,
            data=hashes | method_hashes(method_data),
            row_kinds=reference_row_kinds(benchmark, references),
            shares_scores=not is_plugin if shares is None else shares,
            bf16=bf16,
            code=self._code.of(*parts.values(), settings.benchmark),
            plugin_data={
                f"{section}.{argument}": contents
                for section, part in parts.items()
                for argument, contents in data_file_hashes(part).items()
            },
            reduced=benchmark.reductions() + benchmark.training_reductions(),
            **selection_fields(settings.search, benchmark, self._earlier),
            unit=method.unit,
            total=sum(method.count_units(train, e, settings.method.arguments) for e in episodes),
            prunable=not (method.stops_itself or cannot_forecast),
            against="original" if benchmark.needs_original else "retrain",
            tradeoff=benchmark.tradeoff,
            views=benchmark.views,
            definitions=benchmark.definitions,
            cautions=cautions,
            harmless_cautions=notes_without_quotes(cautions, benchmark) if is_plugin else (),
            ends_in_a_model=is_model,
            tasks=tasks,
            left_out=left_out,
            kept_hashes=self._code.kept(settings.plugins),
        )
        check_after_attack(record)
        return record


def _check_one_precision(cell: Cell, bf16: bool) -> None:
    """A cell's trials must be scored at the precision of its Original and Retrain."""
    drawn = (cell.trial_settings(draw).train for draw in cell.settings.search.extreme_draws())
    if len({scores_in_bf16(train, bf16) for train in (cell.settings.train, *drawn)}) > 1:
        raise BadInput(
            "under bf16 an adapter is scored in float32, so search.space cannot add or remove "
            "one; set train.lora for the whole cell, or make it an axis of `cells`"
        )


def _check_open_book(settings: TrialSettings, method: type[Method]) -> None:
    if not settings.benchmark.open_book or settings.method.own_context:
        return
    if method.predictor is not Method.predictor:
        raise BadInput(
            f"{settings.method.name} answers in its own way, so no rows can be put before its "
            "questions; set benchmark.context=closed for it"
        )
    if settings.train.zero_stage == 3:
        raise BadInput("an open book is read with whole weights; set train.zero_stage to 2 or less")


def _ends_in_a_model(method: type[Method], benchmark: Benchmark) -> bool:
    restarts = any(episode.fresh_start for episode in list(at_once(benchmark).episodes())[1:])
    return is_only_weights(method) and not restarts


def existing_weights(source: ModelSource) -> ModelSource:
    """The model that exists now: the base, for one that is yet to be fine-tuned."""
    return ModelSource(name=source.name, revision=source.revision, digest=source.name)


def _check_training(method: type[Method], source: ModelSource, settings: TrialSettings) -> None:
    """Set a trial up on a model without weights: its adapter, its optimizer, its method's check."""
    module = checked_meta_model(source)
    load_implementation(settings.optimizer)
    with prepare_for_training(module, settings.train, seed=0):
        try:
            plan = recipe(module, settings.optimizer, 1e-5, settings.train.weight_decay)
            weights = [torch.zeros(2, 2, requires_grad=True)]
            if isinstance(settings.optimizer, PlugIn):
                check_arguments(settings.optimizer, weights, lr=1e-5)
            optimizer = plan.optimizer_class(weights, **plan.defaults)
        except (TypeError, ValueError) as error:
            place = f" ({where})" if (where := users_place(error)) else ""
            raise BadInput(f"optimizer: {error}{place}") from error
        if not method.allows_sampled_curvature and wants_curvature(optimizer):
            raise BadInput(
                f"{settings.method.name} draws no labels for the sampled curvature that "
                f"{settings.optimizer.name} asks for; change the optimizer or its settings"
            )
        method.check_model(settings, module)
