"""Where the shared cache is: one folder for public data, and one in each project for the rest."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from search_spaces.paths import Location
from sweep_service.privacy import has_private_rows
from sweep_service.run.cache.entries import Entries
from trainables.store.records import CellRecord, Manifest

VARIABLE = "SWEEP_CACHE"
PROJECT_CACHE = ".sweep-cache"


@dataclass(frozen=True)
class Places:
    """The user's folder of entries and the project's. Either is None if it is not to be used."""

    user: Entries | None
    project: Entries | None

    @classmethod
    def find(cls, project: Path | None) -> Self:
        """`SWEEP_CACHE` moves the user's folder, or is `off` to use neither."""
        chosen = os.environ.get(VARIABLE, "")
        if chosen.lower() == "off":
            return cls(None, None)
        default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "sweep-service")
        user = Path(os.path.expanduser(chosen or default)).absolute()  # noqa: PTH111
        return cls(Entries(user), Entries(_project_cache(project)) if project else None)

    @property
    def all(self) -> list[Entries]:
        return [entries for entries in (self.project, self.user) if entries]

    def to_store(self, private: bool) -> Entries | None:
        return self.project if private else self.user


def project_folder(spec: str) -> Path:
    """The folder of a sweep file; for a preset, the working directory."""
    return Path(spec).resolve().parent if Path(spec).is_file() else Path.cwd()


def stored_project(manifest: Manifest) -> Path | None:
    """A run folder may have come from elsewhere, so its word creates no cache that is not there."""
    project = Path(manifest.project) if manifest.project else None
    return project if project and os.path.isdir(_project_cache(project)) else None  # noqa: PTH112


def is_private(cell: CellRecord, section: str | None = None) -> bool:
    """Whether the cell's references come from anything of the user's: rows, or a local model.

    Name a further `section` of the settings if the value depends on its paths too.
    """
    sections = ("model", "benchmark", section)
    paths = [(text, kind) for key, text, kind in cell.paths() if key.split(".")[0] in sections]
    is_own = any(kind is Location.DATA or Path(text).exists() for text, kind in paths)
    return is_own or has_private_rows(cell)


def _project_cache(project: Path) -> Path:
    """In a folder that a lab shares, everyone but the first gets a name of their own."""
    usual, own = project / PROJECT_CACHE, project / f"{PROJECT_CACHE}-{os.geteuid()}"
    is_anothers = os.path.lexists(usual) and usual.lstat().st_uid != os.geteuid()
    return own if is_anothers or own.exists() else usual
