"""Which trial runs next, and which stops.

`sweep_state.py` decides for the whole sweep, and asks `search/` about each cell, which in turn asks
the cell's rule in `pruning/`. Only `ray_tune.py` knows of Ray.
"""
