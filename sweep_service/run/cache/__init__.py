"""The cache that all of a user's sweeps share: reference models, their scores and frozen values.

`exchange.py` copies between it and a run folder, under the keys of `keys.py`. `places.py` says
where it is, and `entries.py` keeps the files.
"""
