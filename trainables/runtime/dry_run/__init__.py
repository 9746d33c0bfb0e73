"""Running each plug-in on a few rows before a sweep starts. `check.py` is the way in."""
