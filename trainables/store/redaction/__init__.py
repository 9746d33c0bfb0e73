"""Keeping credentials out of what is stored or shown."""
