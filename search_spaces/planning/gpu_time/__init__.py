"""The GPU time that a sweep would take, counted from its positions, steps and FLOPs."""
