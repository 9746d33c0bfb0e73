"""The Tune trainable and its group of ranks."""
