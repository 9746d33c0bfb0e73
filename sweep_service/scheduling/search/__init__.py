"""Which learning rates a cell tries."""
