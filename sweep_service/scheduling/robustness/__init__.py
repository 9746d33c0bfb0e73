"""How much an attack brings back, and choosing a cell's winner by that.

The scheduler and the report share these modules, so they cannot disagree.
"""
