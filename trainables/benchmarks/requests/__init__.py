"""Deletion requests that arrive one after another, for any unlearning benchmark."""
