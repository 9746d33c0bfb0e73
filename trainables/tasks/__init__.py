"""The built-in tasks, which run on a finished model."""
