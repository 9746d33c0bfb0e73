"""The sections that limit how much of a cluster a sweep takes."""

from pydantic import PositiveFloat

from search_spaces.schema.settings import Settings


class Budget(Settings):
    """When a sweep pauses and reports its best so far. `sweep resume` gives it as much again."""

    gpu_hours: PositiveFloat | None = None
    """The hours that trials and tasks hold GPUs, summed over the GPUs. On CPU, each worker counts
    as one GPU."""
    wall_hours: PositiveFloat | None = None
    """The hours since the command started."""


class Sharing(Settings):
    """How a sweep takes turns with other sweeps on its cluster."""

    wait_minutes: PositiveFloat = 2.0
    """Once this sweep has had nothing running for so long, the others start no trial until it
    has."""
