"""One trial's work."""
