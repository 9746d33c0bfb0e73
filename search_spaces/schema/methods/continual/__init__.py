"""Settings of the continual-learning baselines."""
