"""The built-in methods. The module with a new one's settings is added here, and nowhere else."""

from search_spaces.schema.components import built_ins

_MODULES = [
    "losses.grad_diff",
    "losses.npo",
    "losses.rmu",
    "losses.finetune",
    "losses.grad_ascent",
    "losses.simnpo",
    "losses.dpo",
    "losses.undial",
    "losses.ceu",
    "losses.satimp",
    "losses.wga",
    "losses.pdu",
    "losses.jensun",
    "losses.npo_sam",
    "ngdiff",
    "sleep.sleep",
    "sleep.memory_levels",
    "continual.ewc",
    "continual.hope",
    "continual.replay",
    "continual.in_context",
    "continual.retrieval",
    "continual.inca",
    "continual.cartridges",
    "dreaming.full_sleep",
    "dreaming.seal",
    "dreaming.test_time_training",
    "dreaming.no_adaptation",
    "reasoning.sft",
    "reasoning.grpo",
    "reasoning.opsd",
    "reasoning.math_sleep",
]
METHODS = built_ins(__package__, _MODULES)
