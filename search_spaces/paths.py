"""The types that mark a setting, or a plug-in's argument, as naming a file or a model.

Both are plain `str` at run time. An argument without one is passed exactly as it is written.

    from search_spaces.paths import DataPath, ModelLocation

    class Quiz(Benchmark):
        def __init__(self, questions: DataPath, grader: ModelLocation | None = None): ...

A plug-in's annotations are read from its source, without running it, so write these very names.
"""

from enum import StrEnum
from typing import Annotated


class Location(StrEnum):
    DATA = "data"
    MODEL = "model"


DataPath = Annotated[str, Location.DATA]
"""A file or folder of data.

A relative path counts from the sweep file's folder, or from the working directory if an override
gives it. Up to 50 MB travel to a cluster, and are copied for a run so that no edit reaches its
trials. A URL, and the word `generated`, stay as they are.
"""

ModelLocation = Annotated[str, Location.MODEL]
"""A model's hub id or folder. A folder's path is made absolute, and every node must see it."""
