"""Settings of the unlearning losses."""
