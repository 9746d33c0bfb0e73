"""The work of one step and one scoring of a cell's trials.

Both functions that give a `Work` raise `NotCounted` for a cell that cannot be counted:

    seconds = step_work(cell).seconds, scoring_work(cell).seconds
"""

from dataclasses import replace

from search_spaces.loading.cells import Cell
from search_spaces.planning.gpu_time.decoder import Decoder
from search_spaces.planning.gpu_time.losses import sides_of
from search_spaces.planning.gpu_time.training import Training
from search_spaces.planning.gpu_time.work import NotCounted, Work
from search_spaces.planning.gpu_time.workloads import workload_of
from search_spaces.planning.parameters import model_of, trained_shapes


def step_work(cell: Cell) -> Work:
    """A whole batch's forward and backward passes, and the optimizer's mean step."""
    training = training_of(cell)
    return training.step_passes() + training.updates.step


def scoring_work(cell: Cell) -> Work:
    """One evaluation on the cell's benchmark, with its generation."""
    workload, decoder = workload_of(cell.settings.benchmark), scoring_decoder(cell)
    work = decoder.score(workload.scored, workload.prefix)
    if workload.new_tokens:
        work += decoder.read(
            [replace(r, labels=1, answers=1) for r in workload.asked], workload.prefix
        )
        count, longest = sum(rows.count for rows in workload.asked), workload.longest_prompt
        work += decoder.decode(count, longest, workload.new_tokens, decoder.cache_positions)
    return work


def training_of(cell: Cell) -> Training:
    settings, decoder = cell.settings, training_decoder(cell)
    if settings.train.offload:
        raise NotCounted("with train.offload, a step waits for the host")
    if settings.search.space:
        raise NotCounted("search.space may change the work from trial to trial")
    method, workload = settings.method, workload_of(settings.benchmark)
    return Training(
        decoder=decoder,
        sides=sides_of(method, workload),
        prefix=workload.prefix,
        train=settings.train,
        optimizer=settings.optimizer,
        trained=trained_shapes(cell, decoder.shapes),
        last_block=method.last_block,
    )


def training_decoder(cell: Cell) -> Decoder:
    return Decoder.of(model_of(cell), "fp32" if cell.settings.train.precision == "fp32" else "bf16")


def scoring_decoder(cell: Cell) -> Decoder:
    """A model with an adapter is scored in float32."""
    return (
        Decoder.of(model_of(cell), "fp32") if cell.settings.train.lora else training_decoder(cell)
    )
