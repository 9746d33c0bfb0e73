"""The hashes under which scores and reference models are stored. Run folders depend on them."""

import math
from collections.abc import Callable, Collection, Sequence
from itertools import groupby
from typing import Any

from search_spaces.schema.components import Component
from search_spaces.schema.find_paths import portable_key_fields
from search_spaces.schema.identity import unkeyed_fields
from search_spaces.schema.model import Model, Template
from search_spaces.schema.sweep import TrialSettings
from trainables.benchmarks.requests.sequence import at_once
from trainables.interfaces import Benchmark, Example
from trainables.plugins.hashes import CodeHashes
from trainables.runtime.imported import locate_log
from trainables.store.hashing import digest
from trainables.store.records import (
    EPISODES_AT_ONCE,
    METHOD_DATA_PREFIX,
    SCORING_VERSION,
    ModelSource,
    Reference,
    Role,
)


def versioned_key(key: str, version: int = SCORING_VERSION) -> str:
    """`key` under a version of the scoring, so that no two versions' results share a name."""
    return key if version == 1 else digest(key, version)


def data_hashes(benchmark: Benchmark) -> dict[str, str]:
    parts = {**benchmark.test_data(), "episodes": benchmark.episodes()}
    if (whole := at_once(benchmark)) is not benchmark:
        parts[EPISODES_AT_ONCE] = whole.episodes()
    return {name: digest(part) for name, part in parts.items()}


def method_hashes(method_data: dict[str, Any]) -> dict[str, str]:
    """Hashes of the rows that a method reads for itself, which `Method.check` returns."""
    return {METHOD_DATA_PREFIX + name: digest(part) for name, part in method_data.items()}


def finetune_key(
    base: ModelSource, rows: Sequence[Example], model: Model, bf16: bool, version: int
) -> str:
    kinds = [row_kinds(rows)] * (version >= 3)
    key = digest(base.digest, rows, model.finetune, model.template, bf16, *kinds)
    return versioned_key(key, version)


def row_kinds(rows: Sequence[Example]) -> str:
    """`digest` sees only a row's fields, but its class decides which tokens are labelled."""
    runs = ((kind.__mro__, len(list(run))) for kind, run in groupby(map(type, rows)))
    return digest([([kind.__name__ for kind in kinds], count) for kinds, count in runs])


def reference_row_kinds(benchmark: Benchmark, references: dict[Role, Reference]) -> dict[str, str]:
    built = (role for role, reference in references.items() if reference.model.built_by)
    kinds: dict[str, str] = {role: row_kinds(benchmark.reference_rows(role)) for role in built}
    return kinds | {"test": row_kinds(benchmark.test_examples())}


def scoring_key(
    benchmark: Component,
    data: dict[str, str],
    template: Template,
    bf16: bool,
    unscored: frozenset[str] = frozenset(),
    version: int = SCORING_VERSION,
    *,
    unkeyed: Collection[str] = (),
    code_hashes: CodeHashes | None = None,
) -> str:
    """A hash of all that decides a model's scores on `benchmark`, apart from the model.

    `data` are the benchmark's `data_hashes`, which stand in for the paths of its files. `unscored`
    are the settings that change only what is trained on, `unkeyed` a plug-in's
    `Cell.unkeyed_arguments`, and `code_hashes` those of the run folder, if there is one.
    """
    settings = portable_key_fields(benchmark, unscored.union(unkeyed, unkeyed_fields(benchmark)))
    if unscored:
        data = {k: v for k, v in data.items() if k not in ("episodes", EPISODES_AT_ONCE)}
    code = (code_hashes or CodeHashes()).of(benchmark)
    return versioned_key(digest(settings, code, data, template, bf16), version)


def resolve_references(
    settings: TrialSettings,
    benchmark: Benchmark,
    data: dict[str, str],
    scoring: str,
    bf16: bool,
    locate: Callable[[str], ModelSource],
    version: int = SCORING_VERSION,
) -> dict[Role, Reference]:
    """Original and Retrain, each under a hash of all that decides its weights and scores."""
    model = settings.model
    roles: tuple[Role, ...] = ("retrain", "original")
    references: dict[Role, Reference] = {}
    for role in reversed(roles) if benchmark.needs_original else roles:
        steps, is_imported = 0, role == "retrain" and bool(model.retrain_logs)
        if name := getattr(model, role):
            source = locate(name)
        elif is_imported:
            source = locate_log(str(model.retrain_logs))
        elif model.base and (role == "original" or benchmark.needs_retrain):
            base, rows = locate(model.base), benchmark.reference_rows(role)
            key = finetune_key(base, rows, model, bf16, version)
            steps = math.ceil(len(rows) / model.finetune.batch_size) * model.finetune.epochs
            source = base.model_copy(update={"digest": key, "built_by": f"finetune-{role}-{key}"})
        else:
            continue
        # The second's metrics depend on the first's scores, as Priv does on Retrain's.
        if references and benchmark.needs_original and benchmark.unscored:
            # Original's scores are shared by all topics; a gap to them is one topic's.
            scoring = digest(scoring, data)
        key = digest(source.digest, scoring, [first.scored_by for first in references.values()])
        references[role] = Reference(
            model=source,
            scored_by=f"score-{role}-{key}",
            finetune_steps=steps,
            imported=is_imported,
        )
    return references
