"""What it takes to reproduce a sweep."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from search_spaces.yaml_text import from_yaml, to_yaml
from sweep_service.reporting.tables import ABSENT, Table
from trainables.store.addresses import scrubbed, without_credentials
from trainables.store.folder import RunFolder
from trainables.store.layout import SWEEP_FILE
from trainables.store.records import Manifest


@dataclass(frozen=True)
class Listing:
    name: str
    """Of its file."""
    title: str
    text: str
    folded: bool = False


def provenance_parts(folder: RunFolder, manifest: Manifest) -> Iterator[Table | Listing]:
    if sweep_file := _sweep_file(folder, manifest):
        title = "The sweep file, with its overrides applied"
        yield Listing(SWEEP_FILE, title, sweep_file)
    settings = [
        each.model_dump(mode="json", include={"axes", "settings"}) for each in manifest.cells
    ]
    text = json.dumps(scrubbed(settings), indent=1, ensure_ascii=False)
    yield Listing("settings.json", "Every setting of every cell, defaults included", text, True)
    versions = [list(each) for each in manifest.versions.items()]
    yield Table(["Package", "Version"], versions, "When the sweep began.", "versions", "Versions")

    users = defaultdict(list)
    for cell in manifest.cells:
        models = {"base": cell.base, **{str(k): v.model for k, v in cell.references.items()}}
        inputs = [
            (
                role.title(),
                f"fine-tuned from {e.name}" if e.built_by else e.name,
                e.revision,
                e.digest,
            )
            for role, e in models.items()
            if e
        ]
        tasks = {name: each.key for name, each in cell.tasks.items()}
        for kind, hashes in (("Data", cell.data), ("Plug-in", cell.code), ("Task", tasks)):
            inputs += [(kind, name, None, digest) for name, digest in hashes.items()]
        for each in inputs:
            users[each].append(cell.title)
    rows = [
        [kind, name, revision or ABSENT, digest, "all" if everywhere else "; ".join(titles)]
        for (kind, name, revision, digest), titles in users.items()
        for everywhere in [len(titles) == len(manifest.cells)]
    ]
    header = ["Input", "Name", "Revision", "Hash", "Cells"]
    yield Table(header, rows, f"Sweep {manifest.id}.", "inputs", "Models, data and code", labels=2)


def _sweep_file(folder: RunFolder, manifest: Manifest) -> str | None:
    """As it ran, but without the credentials that formats 1 and 2 may hold."""
    text = manifest.sweep_file
    try:
        text = folder.files.read(SWEEP_FILE).decode() if text is None else text
        # By values, since YAML may escape or fold an address.
        document = from_yaml(text)
    except (FileNotFoundError, ValueError, yaml.YAMLError):
        return None
    if not isinstance(document, dict):
        return None
    shown = scrubbed(document)
    if isinstance(tracking := document.get("tracking"), dict) and tracking.get("uri"):
        shown["tracking"]["uri"] = without_credentials(str(tracking["uri"]))
    return text if shown == document else to_yaml(shown)
