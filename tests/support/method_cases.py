"""Every registered method, with settings and rows that fit the tiny model."""

from typing import get_args

from search_spaces.schema.components import PlugIn
from search_spaces.schema.sweep import AnyMethod
from tests.support.problems import SOLVED
from tests.support.self_edits import FULL_SLEEP, SEAL, practice
from tests.support.training import (
    FORGET,
    RETAIN,
)
from trainables.interfaces import Continuation, Episode, Example

REGISTERED = {
    schema.model_fields["name"].default: schema
    for schema in (get_args(member)[0] for member in get_args(get_args(AnyMethod)[0]))
    if schema is not PlugIn
}
# Settings that fit the tiny model, or bring a method's later stages into its first units.
LEVELS = {"intervals": [1, 2], "rank": 2}
SMALL = {
    "rmu": {"block": 0},
    "pdu": {"dual_warmup_epochs": 0},
    "ngdiff": {"micro_step_size": 2, "auto_lr_every": 2, "ppl_stop": False},
    "memory_levels": LEVELS,
    "hope": {"intervals": [3]},
    "sleep": LEVELS | {"steps": 1, "prompts": 2, "max_new_tokens": 3, "encoder": "tiny-random"},
    "inca": {"encoder": "tiny-random", "tags": 0, "summary_tokens": 2},
    "cartridges": {
        "tokens": 8,
        "conversations": 3,
        "min_chunk_tokens": 8,
        "max_chunk_tokens": 16,
        "max_new_tokens": 3,
    },
}
DRILL = {"epoch_steps": 1, "max_new_tokens": 3}
REASONING = {
    "sft": {},
    "grpo": DRILL | {"generations": 3},
    "opsd": DRILL,
    "opsd_expansion": DRILL | {"rank": 2},
    "math_sleep": DRILL | {"rank": 2, "continuations": 2, "encoder": "tiny-random"},
}
SMALL |= REASONING
SMALL |= {
    settings["name"]: settings | {"dreams": 2, "reward": "best"} for settings in (SEAL, FULL_SLEEP)
}
LESSON = Episode(learn=FORGET)
EPISODES = dict.fromkeys(
    ["sleep", "memory_levels", "ewc", "hope", "replay", "in_context", "retrieval"], LESSON
) | {
    "inca": Episode(learn=tuple(Example(r.question, "ab"[i % 2]) for i, r in enumerate(RETAIN))),
    "cartridges": Episode(learn=tuple(Continuation("", row.answer) for row in FORGET)),
}
EPISODES |= dict.fromkeys(REASONING, SOLVED)
EPISODES |= dict.fromkeys(["seal", "full_sleep"], practice(3))
METHODS = {name: {"name": name} | SMALL.get(name, {}) for name in REGISTERED} | {
    "a user's loss": {"name": "tests.support.plugins:ascent", "weight": 2}
}


def arguments(method):
    """All the settings of one of `METHODS`, with their defaults."""
    return REGISTERED[method["name"]](**method).arguments if method["name"] in REGISTERED else {}
