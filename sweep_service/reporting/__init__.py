"""The report and the live status, as pure functions of the run folder.

Each layer imports only from those below it:

- `report.py` writes `DIR/report/`, `comparison.py` writes one report on several sweeps, and `live/`
  shows a sweep that is under way.
- `render/` turns tables and charts into files, with a module for each format.
- `sections/` decides what the report says, with a module for each section. `sections/outline.py`
  lists them in order.
- `parts/` defines the tables and charts that sections are built from.
- `analysis/` computes the numbers.
"""
