"""Errors that end a trial as a result, not as a failure."""


class Diverged(ArithmeticError):
    """A loss, gradient or score is no longer a finite number."""
