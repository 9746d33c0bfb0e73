"""Unlearning objectives and the method that descends them."""
