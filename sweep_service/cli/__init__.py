"""The command line. Each command imports what it needs when it runs, so that help is instant."""

from sweep_service.cli import planning, replay, results, running
from sweep_service.cli.conventions import main

__all__ = ["main", "planning", "replay", "results", "running"]
