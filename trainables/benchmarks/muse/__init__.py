"""MUSE: forgetting news articles or books."""
