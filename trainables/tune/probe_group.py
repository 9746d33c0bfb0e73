"""The ranks that try a cell for `sweep doctor --gpu`. They start and meet as a trial's do."""

import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import TYPE_CHECKING

from search_spaces.errors import BadInput
from trainables.store.archives import unzip
from trainables.store.records import CellRecord
from trainables.tune.rank import Rank, Rendezvous, reporting_failure
from trainables.tune.worker_group import WorkerGroup

if TYPE_CHECKING:
    from trainables.runtime.probe import ProbeResult


class ProbeRank(Rank):
    @reporting_failure()
    def join(self, address: Rendezvous | str | None) -> None:
        import torch

        if self._gpu and not torch.cuda.is_available():
            visible = os.environ.get("CUDA_VISIBLE_DEVICES")
            raise BadInput(
                f"Ray gave a worker on {self._host} the GPU {visible}, but torch finds no GPU "
                "there; run nvidia-smi, and check Ray's --num-gpus"
            )
        super().join(address)

    @reporting_failure()
    def probe(self, cell_json: str, bundle_zip: bytes | None) -> "ProbeResult":
        """`bundle_zip` holds the plug-ins and data that the cell names by relative paths."""
        from trainables.runtime.probe import probe_cell

        with tempfile.TemporaryDirectory() as scratch, chdir(scratch if bundle_zip else "."):
            if bundle_zip:
                unzip(bundle_zip, Path(scratch))
                sys.path.append(scratch)
            return probe_cell(CellRecord.model_validate_json(cell_json), self._models)


class ProbeGroup(WorkerGroup):
    rank_class = ProbeRank

    def probe(self, cell: CellRecord, bundle_zip: bytes | None) -> "ProbeResult":
        return self._call("probe", cell.model_dump_json(), bundle_zip)
