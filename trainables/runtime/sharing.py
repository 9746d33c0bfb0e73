"""A rank's part in the cache that sweeps share: it says what made each value, and for whom.

A rank sees only the run folder. The driver copies from there; see `sweep_service/run/cache/`.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from torch import Tensor

from search_spaces.schema.components import PlugIn
from trainables.methods.factory import method_class
from trainables.runtime import tensor_files
from trainables.store.corruption import CorruptFile
from trainables.store.environment import environment
from trainables.store.files.base import Files
from trainables.store.hashing import digest
from trainables.store.layout import CACHE
from trainables.store.records import METHOD_DATA_PREFIX, CellRecord
from trainables.unlearning.descent import Descent, FrozenKey

_MADE_WITH = "made_with"


def reference_environment(cell: CellRecord, device: str) -> str:
    """The hash of the code that fine-tunes and scores the cell's Original and Retrain."""
    return environment(device, every_package=isinstance(cell.settings.benchmark, PlugIn))


def benchmark_rows(cell: CellRecord) -> dict[str, str]:
    return {k: v for k, v in cell.data.items() if not k.startswith(METHOD_DATA_PREFIX)}


def frozen_groups(cell: CellRecord) -> tuple[str, ...]:
    """The groups of frozen values that a cell is likely to read: all losses', and its method's.

    A value's own key needs tokens and a traced loss, which the driver lacks, so it copies whole
    groups. A group only says what is worth copying: a trial still finds a value by its own key.
    A plug-in class has none, since it may change the model before its values are taken.
    """
    settings = cell.settings
    if isinstance(settings.method, PlugIn) and method_class(settings.method) is not Descent:
        return ()
    start = cell.references["original"].model.digest
    common = digest(start, cell.bf16, settings.model.template, cell.data.get("episodes"))
    return common, digest(common, settings.method.name)


def trial_cache(
    files: Files,
    timeout: float,
    cell: CellRecord,
    device: str,
    key: Any,
    compute: Callable[[], Tensor],
) -> Tensor:
    """`Context.cache`. It marks the frozen values, which alone may leave the run folder."""
    if not (isinstance(key, FrozenKey) and (groups := frozen_groups(cell))):
        # A plug-in's key does not say which version of its code computed the value.
        key = [key, cell.code] if cell.code else key
        return tensor_files.cached_tensor(files, timeout, key, compute)
    notes = {_MADE_WITH: environment(device)}
    values = tensor_files.cached_tensor(files, timeout, key, compute, notes)
    # Activations are large, and a method's own rows are of no use to another.
    is_common = key.quantity == "logprobs" and method_class(cell.settings.method) is Descent
    mark = f"{CACHE}/.{digest(key)}.{groups[0 if is_common else 1]}"
    if not files.exists(mark):
        files.write(mark, "")
    return values


def marked_values(files: Files, group: str) -> Iterator[str]:
    """The names of the files in the folder's cache that a group has used."""
    for path in files.sizes(CACHE):
        if match := re.fullmatch(rf"{CACHE}/\.([0-9a-f]{{20}})\.{group}", path):
            yield f"{match[1]}.safetensors"


def is_made_here(files: Files, path: str, device: str) -> bool:
    """Whether a cached value is whole, and was computed by code like this process's."""
    with suppress(CorruptFile):
        return tensor_files.read_notes(files, path).get(_MADE_WITH) == environment(device)
    return False
