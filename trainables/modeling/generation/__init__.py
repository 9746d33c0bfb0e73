"""Generating text, greedily or by sampling."""
