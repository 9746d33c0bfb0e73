"""Finding the stored results that a later fix to the scoring would change.

Each fix has a module with a `find_change` function, and `checks.py` lists them.
"""
