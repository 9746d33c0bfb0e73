"""Which of the report's files MLflow gets, and its copies of them within the folder. No MLflow."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sweep_service.reporting.written import report_files
from trainables.store.files import LocalFiles
from trainables.store.folder import RunFolder

# In report.html, unless it was written with `report.quote_rows`.
_QUOTES_NOTHING = b'<meta name="quote_rows" content="false">'


def may_be_sent(folder: RunFolder) -> bool:
    """False of an earlier release's report, and of one that quotes more than the sweep allows."""
    if "report.html" not in report_files(folder):
        return False
    allowed = folder.manifest.report.quote_rows
    return allowed or _QUOTES_NOTHING in folder.files.read("report/report.html")


@contextmanager
def staged_report(folder: RunFolder) -> Iterator[Path]:
    """The report's own files, without any that a user keeps among them."""
    with tempfile.TemporaryDirectory() as scratch:
        _copy_report(folder, Path(scratch))
        yield Path(scratch)


def renew_copies(folder: RunFolder) -> None:
    """Replace this sweep's report under `artifacts/`, which takes no store.

    So an earlier report's quotations go even from a folder that was moved, or whose store is away.
    """
    if not isinstance(folder.files, LocalFiles):
        return
    for page in Path(folder.files.url).glob("artifacts/*/artifacts/report/report.html"):
        # Sweeps that share an experiment keep their artifacts in the first one's folder.
        if page.resolve() == page and folder.manifest.id.encode() in page.read_bytes():
            shutil.rmtree(page.parent)
            _copy_report(folder, page.parent)


def _copy_report(folder: RunFolder, target: Path) -> None:
    for name in report_files(folder):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        (target / name).write_bytes(folder.files.read(f"report/{name}"))
