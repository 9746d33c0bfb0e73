"""Settings of Sleep and its memory levels."""
