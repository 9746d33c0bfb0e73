"""`sweep doctor`: every check that a sweep would start with, each reported on its own."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import requires, version
from typing import Literal

from packaging.requirements import Requirement

from search_spaces.errors import BadInput
from sweep_service.admission import checked_against
from sweep_service.checks import check_nodes, check_rows
from sweep_service.cluster.connection import configure_ray, connected
from sweep_service.cluster.fit import gigabytes
from sweep_service.cluster.machine import package_versions
from sweep_service.request import Request
from sweep_service.tracking.address import QUIET_MLFLOW, tracking_uri
from sweep_service.tracking.tracker import cause_of
from sweep_service.upgrade import check_cells, upgrade_notice
from trainables.store.addresses import without_credentials
from trainables.store.secrets import redacted

Verdict = Literal["ok", "warning", "failed"]


@dataclass(frozen=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str


def examine(request: Request) -> Iterator[Finding]:
    configure_ray(request.address)
    request = request.packed() if request.address else request
    with request.unpacked(), ExitStack() as stack:
        doctor = _Doctor(request, lambda: stack.enter_context(connected(request.address)))
        for name in ("versions", "storage", "tracking", "data", "resources", "models"):
            try:
                detail, *warnings = getattr(doctor, name)()
            # A fault of any kind is this command's result.
            except Exception as error:
                cause = redacted(str(error)) if isinstance(error, BadInput) else cause_of(error)
                yield Finding(name, "failed", cause)
                continue
            yield Finding(name, "ok", detail)
            yield from (Finding(name, "warning", warning) for warning in warnings)


class _Doctor:
    """Each check returns what it found, then its warnings."""

    def __init__(self, request: Request, connect: Callable[[], None]) -> None:
        self._request, self._sweep, self._files = request, request.sweep, request.folder.files
        self._connect, self._has_gpu = connect, False

    def versions(self) -> list[str]:
        for need in map(Requirement, requires("sweep-service") or ()):
            if not need.marker and not need.specifier.contains(version(need.name), True):
                raise BadInput(f"{need.name} is {version(need.name)}, but {need} is needed")
        return [", ".join(f"{name} {number}" for name, number in package_versions().items())]

    def storage(self) -> list[str]:
        self._sweep = checked_against(self._request.folder, self._sweep)
        free = self._files.free_bytes()
        return [f"{self._files.url} can be written" + (f"; {gigabytes(free)} free" if free else "")]

    def tracking(self) -> list[str]:
        tracking = self._sweep.outline.tracking
        if not tracking_uri(tracking, self._request.folder):
            return ["none", "a folder on S3 streams to MLflow only with tracking.uri"]
        if not tracking.uri:
            return ["mlflow.db in the run folder"]
        os.environ.update(QUIET_MLFLOW)
        from sweep_service.tracking.mirror import check_store

        check_store(tracking.uri)
        return [f"{without_credentials(tracking.uri)} answers"]

    def data(self) -> list[str]:
        check_rows(self._sweep)
        return ["the rows can be read"]

    def resources(self) -> list[str]:
        self._connect()
        from sweep_service.cluster.placement import Placement

        placement = Placement(self._sweep, self._request.folder, not self._request.address)
        self._has_gpu = placement.has_gpu
        machines, warnings = check_nodes(self._sweep, self._files, self._files.free_bytes())
        cards = sum(len(each.gpu_bytes) for each in machines)
        return [
            f"{len(machines)} nodes that can run trials, with {sum(m.cpus for m in machines)} "
            f"cores and {cards} GPUs; {placement.slots()} trials at once",
            *warnings,
        ]

    def models(self) -> list[str]:
        folder = self._request.folder
        checked = check_cells(folder, self._sweep, self._has_gpu)
        names = {each.model.name for cell in checked.cells for each in cell.references.values()}
        notices = [upgrade_notice(folder, checked.changes)] if checked.changes else []
        return [f"{', '.join(sorted(names))} can be read, and every cell can train", *notices]
