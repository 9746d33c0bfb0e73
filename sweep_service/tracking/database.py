"""A run folder's own MLflow database, which can always be filled again from the records."""

import itertools
import sqlite3
from contextlib import closing
from pathlib import Path

from trainables.store.files import LocalFiles
from trainables.store.folder import RunFolder

DATABASE = "mlflow.db"
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB")


def is_database_damaged(folder: RunFolder) -> bool:
    path = Path(folder.files.full(DATABASE))
    if not (isinstance(folder.files, LocalFiles) and path.is_file()):
        return False
    try:
        with closing(sqlite3.connect(path)) as database:
            return database.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]
    except sqlite3.Error as error:
        return getattr(error, "sqlite_errorname", "").startswith(_DAMAGE)
    except UnicodeDecodeError:  # Of SQLite's complaint, which quotes the damaged bytes.
        return True


def set_aside_if_damaged(folder: RunFolder) -> None:
    """It is kept under another name, since a user may have written notes in it."""
    if is_database_damaged(folder):
        names = (f"{DATABASE}.damaged-{number}" for number in itertools.count(1))
        name = next(each for each in names if not folder.files.exists(each))
        for ending in ("-journal", ""):
            folder.files.move(DATABASE + ending, name + ending)
