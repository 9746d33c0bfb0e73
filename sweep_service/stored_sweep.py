"""The sweep that `sweep resume` continues: the folder's `sweep.yaml`, which a user may edit."""

import tempfile
from pathlib import Path

from search_spaces.cells import expand
from search_spaces.documents import Document
from search_spaces.errors import BadInput
from search_spaces.loading import parse_document
from sweep_service.continuation import continued
from sweep_service.inheritance import with_exported_templates
from trainables.store.damage import MISSING, Damaged, damaged
from trainables.store.folder import RunFolder
from trainables.store.layout import SWEEP_FILE


def stored_document(folder: RunFolder) -> Document:
    """An edit holds if an override could have made it. A missing file is had from the manifest."""
    files, written = folder.files, folder.manifest.sweep_file
    content = files.read(SWEEP_FILE) if files.exists(SWEEP_FILE) else None
    if written and (content is None or content.strip() == written.encode().strip()):
        return _parsed(written.encode())
    if content is None:
        raise _refusal(folder, MISSING)
    # What is left of a cut file may be a sweep too. Formats 1 and 2 end in tracking.experiment.
    looks_whole = content.endswith(b"\n") and b"experiment" in content
    if written.encode().startswith(content) if written else not looks_whole:
        raise _refusal(folder, "is cut short")
    try:
        document = _parsed(content)
        continued(folder, with_exported_templates(expand(document), folder))
    except BadInput as error:
        cause = str(error).removesuffix(". Choose another --out")
        raise _refusal(folder, f"is damaged, or edited beyond what may change ({cause})") from None
    return document


def _parsed(content: bytes) -> Document:
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, SWEEP_FILE)).write_bytes(content)
        try:
            return parse_document(path)
        except BadInput as error:
            raise BadInput(str(error).replace(str(path), "it")) from None


def _refusal(folder: RunFolder, problem: str) -> Damaged:
    way_out = "run your own sweep file again, with the same --out"
    if folder.manifest.sweep_file:
        way_out = "delete it, and `sweep resume` writes it again as it was"
    return damaged(folder.files, SWEEP_FILE, problem, way_out)
