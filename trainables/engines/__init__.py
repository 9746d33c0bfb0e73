"""Engines run the backward pass, sum gradients over ranks, and step the optimizer."""
