"""Starting or joining Ray."""
