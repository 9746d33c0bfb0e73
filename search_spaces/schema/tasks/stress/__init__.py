"""Settings of the stress tests, and of the group that runs them all."""
