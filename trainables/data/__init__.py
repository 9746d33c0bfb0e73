"""Reading users' files, and drawing batches."""
