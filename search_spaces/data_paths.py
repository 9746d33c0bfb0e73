"""The local files and folders of rows that settings name."""

from pathlib import Path

from search_spaces.loading import is_data, with_paths
from search_spaces.sweep import TrialSettings


def data_paths(settings: TrialSettings) -> list[Path]:
    """Those that exist on this machine, each once."""
    found: list[tuple[str, str]] = []
    with_paths(settings.model_dump(mode="json"), lambda *named: found.append(named))
    paths = dict.fromkeys(Path(text) for key, text in found if is_data(key))
    return [path for path in paths if path.exists()]
