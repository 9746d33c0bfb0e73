"""What the built-in methods share: base classes, the rate schedule, a step and sampling."""
