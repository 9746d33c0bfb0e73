"""`search.pruning: forecast`, which stops a trial by a forecast of its final score."""
