"""The setting with which an unlearning benchmark chooses on validation rows."""

from typing import Annotated

from pydantic import Field

ValidationShare = Annotated[float, Field(gt=0, lt=1)] | None
