"""`sweep doctor`: every check that a sweep would start with, each reported on its own."""

from collections.abc import Iterator
from contextlib import ExitStack
from importlib.metadata import requires, version

from packaging.requirements import Requirement

from search_spaces.errors import BadInput
from sweep_service.cluster.connection import ray_session
from sweep_service.cluster.machine import package_versions
from sweep_service.cluster.resource_warnings import format_gb
from sweep_service.run.admission.checks import check_cells, check_folder, check_machines, check_rows
from sweep_service.run.admission.plugins import check_plugins
from sweep_service.run.findings import Finding, finding
from sweep_service.run.request import SweepRequest
from sweep_service.tracking.store import check_store, describe_error, tracking_uri
from trainables.store.records import CellRecord
from trainables.store.redaction.secrets import redact
from trainables.store.redaction.urls import strip_credentials


def run_doctor(request: SweepRequest, gpu: bool = False) -> Iterator[Finding]:
    """With `gpu`, the workers are checked too, and try the largest cell."""
    with request.activate() as request, ExitStack() as stack:
        doctor = _Doctor(request, stack)
        for name in ("versions", "storage", "tracking", "data", "resources", "models"):
            try:
                detail, *warnings = getattr(doctor, name)()
            except Exception as error:  # A fault of any kind is this command's result.
                yield _failure(name, error)
                continue
            yield finding(name, "ok", detail)
            yield from (finding(name, "warning", text) for text in warnings)
        try:
            yield from doctor.gpu() if gpu else ()
        except Exception as error:
            yield _failure("gpu", error)


def _failure(check: str, error: Exception) -> Finding:
    cause = redact(str(error)) if isinstance(error, BadInput) else describe_error(error)
    return finding(check, "failed", cause)


class _Doctor:
    """Each check returns what it found, then its warnings."""

    def __init__(self, request: SweepRequest, stack: ExitStack) -> None:
        self._sweep, self._folder, self._address = request.sweep, request.folder, request.address
        self._request, self._stack, self._has_gpu = request, stack, False
        self._has_workers = False
        self._cells: list[CellRecord] = []

    def versions(self) -> list[str]:
        for need in map(Requirement, requires("sweep-service") or ()):
            if not need.marker and not need.specifier.contains(version(need.name), True):
                raise BadInput(f"{need.name} is {version(need.name)}, but {need} is needed")
        return [", ".join(f"{name} {number}" for name, number in package_versions().items())]

    def storage(self) -> list[str]:
        self._sweep, files = check_folder(self._folder, self._sweep), self._folder.files
        free = files.free_bytes()
        return [f"{files.url} can be written" + (f"; {format_gb(free)} free" if free else "")]

    def tracking(self) -> list[str]:
        tracking = self._sweep.settings.tracking
        if not tracking_uri(tracking, self._folder):
            return ["none", "a folder on S3 streams to MLflow only with tracking.uri"]
        if not tracking.uri:
            return ["mlflow.db in the run folder"]
        check_store(tracking.uri)
        return [f"{strip_credentials(tracking.uri)} answers"]

    def data(self) -> list[str]:
        check_rows(self._sweep)
        return ["the rows can be read"]

    def resources(self) -> list[str]:
        self._stack.enter_context(ray_session(self._address))
        from sweep_service.cluster.placement import Placement

        placement = Placement(self._sweep, self._folder, not self._address)
        self._has_gpu = placement.has_gpu
        machines, warnings = check_machines(self._folder, self._sweep, survey=True)
        self._has_workers = True
        gpus = sum(len(machine.gpu_bytes) for machine in machines)
        return [
            f"{len(machines)} nodes that can run trials, with {sum(m.cpus for m in machines)} "
            f"cores and {gpus} GPUs; {placement.slots()} trials at once",
            *warnings,
        ]

    def models(self) -> list[str]:
        checked = check_cells(self._folder, self._sweep, self._has_gpu)
        self._cells = checked.cells
        embedded = not self._address
        doubts = check_plugins(self._folder, self._sweep, checked, self._has_gpu, embedded)
        checked.warnings.extend(doubts)
        names = sorted({model.name for cell in checked.cells for model in cell.reference_models})
        return [f"{', '.join(names)} can be read, and every cell can train", *checked.warnings]

    def gpu(self) -> Iterator[Finding]:
        if not (self._has_workers and self._cells):
            raise BadInput("not tried, since it needs the resources and the models to pass")
        from sweep_service.run.gpu_doctor import check_gpu  # Imports Ray and torch.

        return check_gpu(self._request, self._cells)
