"""Checks that a model can read a benchmark's rows, made without loading its weights."""
