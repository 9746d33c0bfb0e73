"""Finding a data set's file in the folder that the user named."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from search_spaces.errors import BadInput
from trainables.data.formats import PLAIN_ROW_FORMATS, holds_rows
from trainables.data.readers.compression import without_compression


def find_row_file(folder: Path, *stems: str) -> Path:
    """The folder's one file of rows that has one of these names, in any format."""
    wanted = f"{stems[0]}.jsonl (in any format of rows)"
    return only_file(named_row_files(folder, *stems), folder, wanted)


def only_file(
    files: Sequence[Path], folder: Path, wanted: str, setting: str = "benchmark.data"
) -> Path:
    """The one file that a search of `folder` for `wanted` gave. None or several are refused."""
    if len(files) == 1:
        return files[0]
    if not folder.is_dir():
        problem = "is not a folder" if folder.exists() else "does not exist"
        raise BadInput(f"{setting}: {folder} {problem}; name the folder that holds {wanted}")
    listed = ", ".join(str(file.relative_to(folder)) for file in files) or "none"
    raise BadInput(f"{setting}: {folder} must hold one {wanted}, and has {listed}")


def named_row_files(folder: Path, *stems: str) -> list[Path]:
    """The files of rows with one of these lower-case globs as their name before the endings.

    `train` finds `train.csv` and `Train.jsonl.gz`, but not `train.old.csv`.
    """
    names = {path: without_compression(path).stem.lower() for path in visible_files(folder, "*")}
    return row_files([p for p, name in names.items() if any(fnmatchcase(name, s) for s in stems)])


def row_files(paths: Sequence[Path]) -> list[Path]:
    """Those that hold rows. An archive or workbook gives way to a plain file, made from it."""
    plain = [path for path in paths if path.suffix.lower() in PLAIN_ROW_FORMATS]
    return plain or list(filter(holds_rows, paths))


def visible_files(folder: Path, pattern: str) -> list[Path]:
    """A sorted glob without hidden files, such as the companions that macOS adds to an archive."""
    return sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
