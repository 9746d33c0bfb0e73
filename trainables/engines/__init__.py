"""Backward, reduce and step."""
