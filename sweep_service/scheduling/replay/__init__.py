"""Trying a pruning rule on recorded curves."""
