"""The manual's examples, run as written."""

import re
from pathlib import Path

from search_spaces.loading import PRESETS, load_sweep
from tests.support.sweeps import SMALL, own_trials, run_inline

ROOT = Path(__file__).parents[1]


def example(page, language):
    return re.search(f"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


def test_the_sweep_file(tmp_path):
    (tmp_path / "example.yaml").write_text(example("docs/sweep-file.md", "yaml"))
    cells = load_sweep(str(tmp_path / "example.yaml")).cells
    assert [cell.settings.train.weight_decay for cell in cells] == [0] * 2 + [0.01] * 6


def test_a_users_own_loss(tmp_path, monkeypatch):
    (tmp_path / "my_lab.py").write_text(example("docs/extending.md", "python"))
    monkeypatch.syspath_prepend(tmp_path)
    smoke = re.sub(r"cells:\n(  .*\n)+", "", PRESETS["smoke"].read_text())
    (tmp_path / "own.yaml").write_text(smoke + example("docs/extending.md", "yaml"))
    sweep = load_sweep(str(tmp_path / "own.yaml"), [w for w in SMALL if "cells" not in w])
    steps = own_trials(run_inline(sweep, tmp_path / "out"))["simnpo-000"].steps
    assert steps[-1].logged["loss_forget"] > 0
    assert steps[-1].metrics["forget_Q_A_Prob"] != steps[0].metrics["forget_Q_A_Prob"]
