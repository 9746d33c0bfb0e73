"""The Reproduction section: the settings, versions, models and data that the sweep ran with."""

import json
from collections import defaultdict
from collections.abc import Iterator

import yaml

from search_spaces.loading.yaml_text import from_yaml, to_yaml
from sweep_service.reporting.analysis.results import Results
from sweep_service.reporting.parts.tables import ABSENT, Table
from sweep_service.reporting.sections.base import CodeBlock
from trainables.store.layout import SWEEP_FILE
from trainables.store.records import CellRecord, Manifest
from trainables.store.redaction.urls import scrub, strip_credentials


def reproduction_parts(results: Results) -> Iterator[Table | CodeBlock]:
    manifest = results.manifest
    if sweep_file := _sweep_file(results):
        yield CodeBlock(SWEEP_FILE, "The sweep file, with its overrides applied", sweep_file)
    cells = [cell.model_dump(mode="json", include={"axes", "settings"}) for cell in manifest.cells]
    text = json.dumps(scrub(cells), indent=1, ensure_ascii=False)
    yield CodeBlock("settings.json", "Every setting of every cell, defaults included", text, True)
    versions = list(map(list, manifest.versions.items()))
    yield Table(["Package", "Version"], versions, "When the sweep began.", "versions", "Versions")
    yield _inputs_table(manifest)


def _inputs_table(manifest: Manifest) -> Table:
    titles_by_input = defaultdict(list)
    for cell in manifest.cells:
        for entries in _inputs(cell):
            titles_by_input[entries].append(cell.title)
    rows = [
        [*entries, "all" if len(titles) == len(manifest.cells) else "; ".join(titles)]
        for entries, titles in titles_by_input.items()
    ]
    header = ["Input", "Name", "Revision", "Hash", "Cells"]
    return Table(header, rows, f"Sweep {manifest.id}.", "inputs", "Models, data and code", labels=2)


def _inputs(cell: CellRecord) -> Iterator[tuple[str, str, str, str]]:
    """The kind, name, revision and hash of everything that a cell reads."""
    for role, model in [("base", cell.base), *((k, v.model) for k, v in cell.references.items())]:
        if model:
            name = f"fine-tuned from {model.name}" if model.built_by else model.name
            if role == "retrain" and cell.references["retrain"].imported:
                name = f"scores imported from {name}"
            yield role.title(), name, model.revision or ABSENT, model.digest
    task_keys = {name: task.key for name, task in cell.tasks.items()}
    for kind, hashes in (("Data", cell.data), ("Plug-in", cell.code), ("Task", task_keys)):
        yield from ((kind, name, ABSENT, digest) for name, digest in hashes.items())


def _sweep_file(results: Results) -> str | None:
    """The sweep file as it ran, but without the credentials that formats 1 and 2 may hold."""
    text = results.manifest.sweep_file
    try:
        text = results.folder.files.read(SWEEP_FILE).decode() if text is None else text
        # Values are scrubbed, not the text, since YAML may escape or fold an address.
        document = from_yaml(text)
    except (FileNotFoundError, ValueError, yaml.YAMLError):
        return None
    if not isinstance(document, dict):
        return None
    scrubbed = scrub(document)
    if isinstance(tracking := document.get("tracking"), dict) and tracking.get("uri"):
        scrubbed["tracking"]["uri"] = strip_credentials(str(tracking["uri"]))
    return text if scrubbed == document else to_yaml(scrubbed)
