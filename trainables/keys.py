"""The hashes under which scores and reference models are stored. Run folders depend on them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from search_spaces.identity import identity
from search_spaces.loading import without_locations
from search_spaces.model import Model, Template
from search_spaces.settings import Component, PlugIn
from search_spaces.sweep import TrialSettings
from trainables.interfaces import Benchmark, Example
from trainables.plugins import code_hashes
from trainables.store.hashing import digest
from trainables.store.records import SCORING_VERSION, Reference, Role, Source

# Settings that say where rows are, which the rows' own hashes make irrelevant.
_LOCATIONS = frozenset({"data", "fluency"})
METHOD_DATA = "method."


def versioned(key: str, version: int = SCORING_VERSION) -> str:
    """`key` under a version of the scoring, so that no two versions' results share a name."""
    return key if version == 1 else digest(key, version)


def data_hashes(benchmark: Benchmark) -> dict[str, str]:
    parts = {**benchmark.test_data(), "episodes": benchmark.episodes()}
    return {name: digest(part) for name, part in parts.items()}


def method_hashes(read: dict[str, Any]) -> dict[str, str]:
    """Of what `Method.check` returns."""
    return {METHOD_DATA + name: digest(part) for name, part in read.items()}


def finetune_key(
    base: Source, rows: Sequence[Example], model: Model, bf16: bool, version: int
) -> str:
    return versioned(digest(base.digest, rows, model.finetune, model.template, bf16), version)


def scoring_key(
    benchmark: Component,
    data: dict[str, str],
    template: Template,
    bf16: bool,
    unscored: frozenset[str] = frozenset(),
    version: int = SCORING_VERSION,
) -> str:
    settings = identity(benchmark, _LOCATIONS | unscored)
    if not isinstance(benchmark, PlugIn):
        settings = without_locations(settings, "benchmark")
    if unscored:
        data = {name: each for name, each in data.items() if name != "episodes"}
    return versioned(digest(settings, code_hashes(benchmark), data, template, bf16), version)


def keyed_references(
    settings: TrialSettings,
    benchmark: Benchmark,
    data: dict[str, str],
    scoring: str,
    bf16: bool,
    locate: Callable[[str], Source],
    version: int = SCORING_VERSION,
) -> dict[Role, Reference]:
    """Original and Retrain, each under a hash of all that decides its weights and scores."""
    model = settings.model
    roles: tuple[Role, ...] = ("retrain", "original")
    found: dict[Role, Reference] = {}
    for role in reversed(roles) if benchmark.needs_original else roles:
        steps = 0
        if given := getattr(model, role):
            source = locate(given)
        elif model.base and (role == "original" or benchmark.needs_retrain):
            base, rows = locate(model.base), benchmark.reference_rows(role)
            key = finetune_key(base, rows, model, bf16, version)
            steps = math.ceil(len(rows) / model.finetune.batch_size) * model.finetune.epochs
            source = base.model_copy(update={"digest": key, "built_by": f"finetune-{role}-{key}"})
        else:
            continue
        # The second's metrics depend on the first's scores, as Priv does on Retrain's.
        if found and benchmark.needs_original and benchmark.unscored:
            # Original's scores are shared by all topics; a gap to them is one topic's.
            scoring = digest(scoring, data)
        key = digest(source.digest, scoring, [each.scored_by for each in found.values()])
        found[role] = Reference(model=source, scored_by=f"score-{role}-{key}", finetune_steps=steps)
    return found
