"""Settings that the tests of general ability share."""

from pydantic import PositiveInt

from search_spaces.paths import DataPath
from search_spaces.schema.settings import Settings


class RowSource(Settings):
    """Where the rows of MMLU, SocialIQA, ARC-Challenge or WikiText-2 come from."""

    data: DataPath | None = None
    """A file, its folder, or `generated` for invented rows; the hub if unset."""
    rows: PositiveInt | None = None
    """Score only this many rows: the first ones, or for MMLU the first of each subject in turn."""
