from search_spaces.loading.sweep_file import load_sweep
from sweep_service.cluster.machine import Machine
from sweep_service.cluster.resource_warnings import resource_warnings
from trainables.modeling.loading.tiny import tiny_model

GB = 10**9


def test_warnings_name_what_cannot_fit(tmp_path):
    tiny_model().save_pretrained(tmp_path)

    def notes(machine, disk, *words):
        one_cell = ["cells.method=npo", "cells.optimizer=adamw", f"model.original={tmp_path}"]
        return " ".join(
            resource_warnings(load_sweep("tofu-1b", [*one_cell, *words]), [machine], disk)
        )

    card = Machine("node", 8, 100 * GB, (4 * GB,))
    assert notes(card, GB) == ""
    assert "largest GPU has 0.40 GB" in notes(card, GB, "train.gpus_per_worker=0.1")
    assert "largest machine has 0.50 GB" in notes(Machine("small", 8, GB // 2, ()), None)
    assert "its disk has 0.00 GB free" in notes(card, 10**6)
