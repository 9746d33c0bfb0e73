"""A package for each benchmark, named as its settings in `search_spaces.schema.benchmarks` are.

`shared` is no benchmark: it holds what several of them use. `sample` is the public base for metrics
with intervals, and `factory` builds a benchmark from its settings.
"""
