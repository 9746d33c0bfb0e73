"""Measurements of an optimizer at work."""
