"""Checking, running, keying and saving one trial or task."""
