"""The cells that the spectral exponent adds."""

from search_spaces.loading.expansion import expand
from search_spaces.loading.sweep_file import load_sweep


def test_each_method_gets_a_cell_for_each_exponent_and_the_others_stay():
    before = load_sweep("tofu-1b").cells
    after = load_sweep("tofu-1b", ["diagnostics=[spectral_exponent]"]).cells
    assert [cell.id for cell in after[:15]] == [cell.id for cell in before]
    added = [
        (c.axes["method"], c.settings.optimizer.name, c.settings.optimizer.p) for c in after[15:]
    ]
    methods, exponents = ("grad_diff", "npo", "rmu"), (0, 0.25, 0.5, 0.75, 1)
    assert added == [(method, "spectral", p) for method in methods for p in exponents]
    assert after[-1].settings.train.weight_decay == 0.01
    assert after[-1].settings.tasks == before[-1].settings.tasks


def test_another_optimizers_settings_are_not_passed_on():
    document = {
        "model": {"base": "x"},
        "optimizer": {"name": "soap", "eps": 1e-6},
        "cells": {"method": ["npo", "rmu"], "optimizer.beta2": [0.9, 0.99]},
        "per_cell": [
            {"when": {"optimizer.beta2": 0.9}, "set": {"train.epochs": 3}},
            {"when": {"method": "rmu"}, "set": {"diagnostics.spectral_exponent.exponents": 0.5}},
        ],
    }
    *_, last_soap, added = expand(document).cells
    assert last_soap.settings.optimizer.name == "soap"
    assert (added.title, added.settings.train.epochs) == ("rmu × spectral(p=0.5)", 10)


def test_a_cell_that_is_there_is_not_added_again():
    words = ["cells.optimizer=[spectral]", "diagnostics.spectral_exponent.exponents=[0,1]"]
    cells = load_sweep("tofu-1b", [*words, "cells.method=[npo]"]).cells
    assert [cell.settings.optimizer.p for cell in cells] == [0, 1]
