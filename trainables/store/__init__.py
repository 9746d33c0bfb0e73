"""The run folder: records, checkpoints and cache."""
