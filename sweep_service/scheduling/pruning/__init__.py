"""The rules for stopping a trial that cannot win, one module for each value of `search.pruning`.

To add a rule, subclass `base.Pruner` in a new module, list it in `registry.PRUNERS`, and add its
name to `Search.pruning` in `search_spaces/schema/search.py`. `sweep replay` can then try it on
recorded curves.
"""
