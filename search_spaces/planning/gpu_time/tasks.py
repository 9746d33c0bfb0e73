"""The work of a downstream task on one model."""

import math
from collections.abc import Callable
from typing import Any

from search_spaces.planning.gpu_time.decoder import Decoder
from search_spaces.planning.gpu_time.training import Training
from search_spaces.planning.gpu_time.work import NotCounted, Work
from search_spaces.planning.gpu_time.workloads import workload_of
from search_spaces.schema.sweep import TrialSettings
from search_spaces.schema.tasks.base import TaskSettings
from search_spaces.schema.tasks.long_context import LongContextSettings
from search_spaces.schema.tasks.membership import MembershipSettings
from search_spaces.schema.tasks.relearning import RelearningSettings

# MK-NIAH's own limits.
_NEEDLE_ROWS, _NEEDLE_TOKENS = 500, 128
_SLIDING_BY_DEFAULT = ("mistral", "gemma2", "gemma3_text", "olmo3")


def task_work(task: TaskSettings, trial: TrialSettings, decoder: Decoder) -> Work:
    if not (count := _TASKS.get(type(task))):
        raise NotCounted("its work is not known without running it")
    return count(task, trial, decoder)


def _relearning(task: RelearningSettings, trial: TrialSettings, decoder: Decoder) -> Work:
    workload = workload_of(trial.benchmark)
    rows = workload.forget.take(math.ceil(round(task.share * workload.forget.count, 9)))
    training = Training.finetune(decoder, rows, workload.prefix, trial.train, task.batch_size)
    scoring = decoder.score([workload.forget], workload.prefix)
    return training.epoch() * task.epochs + scoring * (task.epochs + 1)


def _membership(task: MembershipSettings, trial: TrialSettings, decoder: Decoder) -> Work:
    """A gradient costs three forward passes, and each row has passes of its own."""
    workload = workload_of(trial.benchmark)
    if not workload.attacked:
        raise NotCounted("the benchmark has no holdout rows")
    has_reference = task.runs("reference") and bool(task.reference or trial.model.base)
    work = decoder.score(workload.attacked, workload.prefix) * (1 + has_reference)
    for rows in workload.attacked if task.runs("gradnorm") else ():
        work += decoder.score([rows.take(1)], workload.prefix) * (3 * rows.count)
    return work


def _long_context(task: LongContextSettings, _: TrialSettings, decoder: Decoder) -> Work:
    """Every question has a document of its own, which no other begins like."""
    if others := [suite for suite in task.suites if not suite.startswith("mk_niah")]:
        raise NotCounted(f"the sizes of {others[0]}'s documents are not known without reading them")
    config, work = decoder.config, Work()
    window = config.get("max_position_embeddings") or config.get("n_positions") or math.inf
    usual = 4096 if config["model_type"] in _SLIDING_BY_DEFAULT else None
    sliding = config.get("use_sliding_window", True) and config.get("sliding_window", usual)
    rows, new_tokens = task.rows or _NEEDLE_ROWS, task.max_new_tokens or _NEEDLE_TOKENS
    for length in (length for length in task.lengths if length <= window):
        if sliding and length > sliding:
            raise NotCounted("documents beyond a sliding window are not counted")
        prompt = max(1, length - new_tokens)
        work += decoder.read_text(prompt) * rows
        work += decoder.decode(rows, prompt, new_tokens, 2 * decoder.cache_positions)
    return work * len(task.suites)


_TASKS: dict[type[TaskSettings], Callable[[Any, TrialSettings, Decoder], Work]] = {
    RelearningSettings: _relearning,
    MembershipSettings: _membership,
    LongContextSettings: _long_context,
}
