"""Continual-learning baselines: EWC, in-context learning, InCA and Cartridges."""
