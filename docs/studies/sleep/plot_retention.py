"""Draw a class-incremental sweep's retention against the consolidations of its cell `sleep`.

python docs/studies/sleep/plot_retention.py RUN_FOLDER
"""

import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib import style
from matplotlib.figure import Figure

from trainables.store.folder import RunFolder

curves, counts = defaultdict(list), []
for history in RunFolder(sys.argv[1]).histories().values():
    later = [step for step in history.steps if step.metrics][1:]
    cell = history.trial.role or history.trial.cell
    curves[cell].append([step.metrics[f"retention/{task}"] for task, step in enumerate(later, 2)])
    if cell == "sleep":
        counts = [int(step.logged["consolidations"]) for step in later]

style.use("tableau-colorblind10")
figure = Figure(figsize=(7.5, 3.8), layout="constrained")
axes = figure.subplots()
for cell, seeds in curves.items():
    [line] = axes.plot(counts, np.mean(seeds, 0), marker="o", markersize=3, label=cell)
    axes.fill_between(counts, np.min(seeds, 0), np.max(seeds, 0), color=line.get_color(), alpha=0.2)
axes.set(xlabel="Sleep's consolidations so far", ylabel="Test accuracy on the earlier tasks")
axes.set(xlim=0, ylim=(0, 1.03))
axes.grid(alpha=0.25)
figure.legend(loc="outside right center", frameon=False)
figure.savefig(Path(__file__).with_name("retention.png"), dpi=110)

with Path(__file__).with_name("retention.csv").open("w", newline="") as file:
    means = (np.mean(seeds, 0).round(4) for seeds in curves.values())
    rows = zip(counts, *means, strict=True)
    csv.writer(file, lineterminator="\n").writerows([("consolidations", *curves), *rows])
