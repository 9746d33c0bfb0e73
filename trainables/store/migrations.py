"""Turning a stored record of any released format into today's, as it is read.

A record's checksum is verified on its stored form first, and reading never rewrites a folder. A
sweep that is resumed gets a new manifest, in today's format.

What each format added:

1. The first release.
2. Downstream tasks, and benchmarks other than TOFU.
3. Checksums, the trial index, and versions of the scoring. `old_formats/` has the checks that take
   their place in earlier folders.
4. What benchmarks and tasks declare of themselves, such as a validation metric and figures.
5. The peak search, the race over seeds, and pruned trials that go on.

To add a field to a record, give it the default that suits new sweeps. If old folders need another
value, supply it here. Raise `FORMAT_VERSION` if an earlier release would misread the new folders.
"""

import re
from collections.abc import Sequence
from typing import Any

from search_spaces.schema.documents import as_list, dotted_items, is_import_path, with_values
from search_spaces.schema.former_defaults import former_defaults
from search_spaces.schema.methods.registry import METHODS
from trainables.store.records import Manifest, Record
from trainables.store.redaction.urls import strip_credentials

JsonObject = dict[str, Any]


def migrate(record_class: type[Record], stored: JsonObject) -> JsonObject:
    """Return the stored JSON of a record as this release would have written it.

    Formats are told apart by the fields that they lack. A manifest keeps its `format_version`,
    which says what else the folder holds.
    """
    return _migrate_manifest(stored) if record_class is Manifest else stored


def named_as_validation(metric: str, headline: Sequence[str]) -> bool:
    """Whether formats 1 to 3 took `metric` for a validation metric, which they told by its name."""
    words = set(re.split(r"[\W_]+", metric.lower()))
    return metric != headline[0] and bool(words & {"val", "validation"})


def _migrate_manifest(stored: JsonObject) -> JsonObject:
    manifest = {"scoring_version": 1, "key_version": 1} | stored
    manifest["cells"] = [_with_former_defaults(_migrate_cell(cell)) for cell in stored["cells"]]
    for others in {"dropped_cells", "earlier_versions"} & stored.keys():
        manifest[others] = list(map(_with_former_defaults, stored[others]))
    # Formats 1 and 2 kept some kinds of credentials in the address of the MLflow server.
    if uri := stored.get("tracking", {}).get("uri"):
        manifest["tracking"] = stored["tracking"] | {"uri": strip_credentials(uri)}
    return manifest


def _migrate_cell(stored: JsonObject) -> JsonObject:
    implied = {
        "tradeoff": ["mem", "util"],  # Format 1 knew only TOFU, whose metrics these are.
        "chosen_on_validation": named_as_validation(stored["metric"], stored["headline"]),
    }
    settings = stored["settings"]
    settings = settings | {"search": {"race": False} | settings["search"]}  # Formats 1 to 4.
    return implied | _guessed_paths(settings["benchmark"]) | stored | {"settings": settings}


def _with_former_defaults(cell: JsonObject) -> JsonObject:
    """A stored cell names every setting that its method had, so those that it lacks are newer."""
    method = cell["settings"]["method"]
    named = dict(dotted_items(method))
    schemas = (s for s in METHODS if s.model_fields["name"].default == method["name"])
    lacking = {k: v for schema in schemas for k, v in former_defaults(schema) if k not in named}
    if not lacking:
        return cell
    settings = cell["settings"] | {"method": with_values(method, lacking)}
    keys = [*cell.get("former_defaults", ()), *lacking]
    return cell | {"settings": settings, "former_defaults": keys}


def _guessed_paths(benchmark: JsonObject) -> JsonObject:
    """Formats 1 to 3 took a plug-in benchmark's `data` and `fluency` for paths, by their names."""
    if not is_import_path(benchmark["name"]):
        return {}
    guessed = {"data": "data", "fluency": "model"}
    paths = {k: v for k, v in guessed.items() if str in map(type, as_list(benchmark.get(k)))}
    plugin_paths = {benchmark["name"]: paths} if paths else {}
    return {"plugin_paths": plugin_paths, "unkeyed_arguments": list(guessed)}
