"""The built-in benchmarks. The module with a new one's settings is added here, and nowhere else."""

from search_spaces.schema.components import built_ins

_MODULES = [
    "tofu",
    "muse",
    "squad",
    "topics",
    "rwku",
    "wmdp",
    "own",
    "class_incremental",
    "translation",
    "long_context",
    "arc",
    "mathematics",
]
BENCHMARKS = built_ins(__package__, _MODULES)
