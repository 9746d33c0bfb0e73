"""`sweep doctor --gpu`: the workers' nodes, and then a step and a scoring of the largest cell."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing

from ray.exceptions import RayError, RayTaskError
from ray.util.placement_group import PlacementGroup

from search_spaces.errors import BadInput
from search_spaces.planning.memory import memory_bytes
from sweep_service.cluster.capacity import Capacity
from sweep_service.cluster.resource_warnings import format_gb
from sweep_service.cluster.workers import NodeFinding, check_nodes, reserve
from sweep_service.privacy import has_private_rows, method_has_private_rows
from sweep_service.run.findings import Finding, Verdict, finding
from sweep_service.run.request import SweepRequest
from trainables.runtime.failures import error_outcome
from trainables.runtime.probe import ProbeResult
from trainables.store.records import CellRecord, ModelSource, Outcome
from trainables.tune.probe_group import ProbeGroup
from trainables.tune.worker_group import TrialResources


def check_gpu(request: SweepRequest, cells: Sequence[CellRecord]) -> Iterator[Finding]:
    """Needs a connection to Ray. Raises `BadInput` if no worker can be had."""
    cell, settings = largest_cell(cells), request.sweep.settings
    resources = Capacity.of_cluster(settings.autoscaling).trial_resources(cell.settings.train)
    if resources.gpus:
        yield finding("gpu", "ok", f"a trial takes {resources.workers * resources.gpus:g} GPUs")
    elif cell.settings.train.device == "cpu":
        yield finding("gpu", "warning", "train.device is cpu, so no GPU is tried")
    else:
        raise BadInput(
            "there is no GPU: Ray found none, so this sweep would run on CPU. Run nvidia-smi, or "
            "give a cluster's --address; train.device=cpu tries the step on CPU"
        )
    with reserve(resources) as group:
        nodes = check_nodes(resources, models_of(cells))
        yield from merge_findings(nodes)
        if all(node.passed for node in nodes):
            yield from _try_cell(request, cell, resources, group)
        else:
            yield finding("step", "warning", "not tried, since a node failed a check")


def largest_cell(cells: Sequence[CellRecord]) -> CellRecord:
    """By `sweep plan`'s memory, among those that may take a GPU."""
    return max(cells, key=lambda c: (c.settings.train.device != "cpu", memory_bytes(c) or 0))


def models_of(cells: Sequence[CellRecord]) -> list[ModelSource]:
    """A model that is yet to be fine-tuned has its base's name and revision."""
    return list({model.name: model for c in cells for model in c.reference_models}.values())


def merge_findings(findings: Sequence[NodeFinding]) -> Iterator[Finding]:
    """One line for all the nodes that say the same."""
    nodes: dict[tuple[str, Verdict, str], list[str]] = defaultdict(list)
    for each in findings:
        nodes[each.check, "ok" if each.passed else "failed", each.detail].append(each.node)
    for (check, verdict, detail), names in nodes.items():
        yield finding(check, verdict, f"on {', '.join(names)}: {detail}")


def describe_result(cell: CellRecord, result: ProbeResult) -> Iterator[Finding]:
    scoring = f"{result.score_seconds:.3g} s"
    times = f"a scoring took {scoring}, and there was no step to time"
    if result.step_seconds is not None:
        times = f"a step took {result.step_seconds:.3g} s, and a scoring {scoring}"
    yield finding("step", "ok", f"{cell.title}, on {result.device}: {times}")
    memory = f"a rank's peak was {format_gb(result.peak_bytes)}"
    if planned := memory_bytes(cell):
        memory += f"; `sweep plan` estimates {format_gb(planned)}"
    if not result.device_bytes:
        yield finding("memory", "ok", memory)
        return
    share = int(result.device_bytes * cell.settings.train.gpus_per_worker)
    memory += f"; its share of the GPU is {format_gb(share)}"
    if result.peak_bytes > share:
        yield finding("memory", "failed", f"{memory}, so raise train.gpus_per_worker")
    else:
        yield finding("memory", "ok", memory)


def describe_failure(cell: CellRecord, outcome: Outcome, quote_rows: bool) -> str:
    if outcome.cause == "memory":
        return (
            "out of memory; lower train.micro_batch_size, set train.gradient_checkpointing, or "
            "raise train.workers and train.zero_stage"
        )
    if outcome.cause == "death":
        return "a worker's process died, as it does when its node runs out of memory"
    is_private = has_private_rows(cell) or method_has_private_rows(cell) or cell.data_paths()
    if is_private and not quote_rows:
        return (
            "it failed, with words that may quote private rows; report.quote_rows=true shows them"
        )
    return str(outcome.reason)


def _try_cell(
    request: SweepRequest, cell: CellRecord, resources: TrialResources, group: PlacementGroup
) -> Iterator[Finding]:
    quote_rows = True  # Until the ranks have been given any.
    try:
        with closing(ProbeGroup(resources, group)) as ranks:
            quote_rows = request.sweep.settings.report.quote_rows
            result = ranks.probe(cell, request.bundle_zip)
    except RayError as error:
        is_raised = isinstance(error, RayTaskError)
        outcome = error_outcome(error.cause) if is_raised else error_outcome(error, "death")
        yield finding(
            "step", "failed", f"{cell.title}: {describe_failure(cell, outcome, quote_rows)}"
        )
    else:
        yield from describe_result(cell, result)
