"""The built-in optimizers. The module with a new one's settings is added here, and nowhere else."""

from search_spaces.schema.components import built_ins

_MODULES = ["adamw", "sophia", "muon", "kl_shampoo", "soap", "shampoo", "spectral"]
OPTIMIZERS = built_ins(__package__, _MODULES)
