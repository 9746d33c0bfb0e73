"""The type of a benchmark's `requests`."""

from typing import Annotated

from pydantic import Field

# Every request is scored after each one, so the metrics grow with the square of their number.
MAX_REQUESTS = 50

RequestCount = Annotated[int, Field(ge=1, le=MAX_REQUESTS)]
