"""NGDiff: unlearning by a normalised gradient difference (arXiv 2410.22086)."""
