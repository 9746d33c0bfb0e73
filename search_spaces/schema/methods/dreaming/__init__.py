"""Settings of the methods that adapt to each task afresh."""
