"""Parquet and Arrow files, and the folders that `datasets` saves."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from search_spaces.errors import BadInput
from trainables.data.columns import LocatedRow, number_rows
from trainables.data.readers.compression import check_unpacked
from trainables.data.values import build_row

# Parquet stores a repeated value once, so a batch can be far larger than its file.
_ROWS_AT_ONCE = 32


def arrow_records(path: Path) -> Iterator[LocatedRow]:
    files = _saved_files(path) if path.is_dir() else [path]
    return number_rows(row for file in files for row in _rows(file))


def _saved_files(folder: Path) -> list[Path]:
    """Those that `save_to_disk` lists. Beside them may lie the results of `map` and `filter`."""
    if (folder / "dataset_dict.json").is_file():
        raise BadInput(f"{folder} holds several splits; name the folder of one, within it")
    try:
        state = json.loads((folder / "state.json").read_bytes())
        return [folder / file["filename"] for file in state["_data_files"]]
    except (OSError, ValueError, KeyError, TypeError):
        raise BadInput(
            f"{folder} is a folder, and not one that `save_to_disk` wrote; name a file"
        ) from None


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    is_parquet = path.suffix.lower() == ".parquet"
    try:
        for batch in _parquet_batches(path) if is_parquet else arrow_batches(path):
            for start in range(0, len(batch), _ROWS_AT_ONCE):
                columns = map(_values, batch.slice(start, _ROWS_AT_ONCE).columns)
                names = batch.schema.names
                for values in zip(*columns, strict=True):
                    yield build_row(zip(names, values, strict=True))
    except BadInput:
        raise
    except (OSError, ValueError, OverflowError, pa.ArrowException) as error:
        name = "Parquet" if is_parquet else "Arrow"
        raise BadInput(f"{path} cannot be read as {name}: {error}") from None


def _values(column: Any) -> list[Any]:
    if pa.types.is_float32(column.type):  # Widened, 0.1 would be 0.10000000149011612.
        column = column.cast(pa.string()).cast(pa.float64())
    return column.to_pylist()


def _parquet_batches(path: Path) -> Iterator[Any]:
    with parquet.ParquetFile(path) as file:
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        check_unpacked(path, sum(group.total_byte_size for group in groups), math.inf)
        yield from file.iter_batches(_ROWS_AT_ONCE, use_threads=False)


def arrow_batches(path: Path) -> Iterator[Any]:
    """The record batches of an Arrow file or stream. The file is mapped, never loaded."""
    with pa.memory_map(str(path)) as mapped:
        is_stream = mapped.read(6) != b"ARROW1"  # The kind that `datasets` writes.
        mapped.seek(0)
        if is_stream:
            yield from pa.ipc.open_stream(mapped)
        else:
            reader = pa.ipc.open_file(mapped)
            yield from map(reader.get_batch, range(reader.num_record_batches))
