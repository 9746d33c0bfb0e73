"""A model that was exported brings its prompt template to whatever starts from it."""

from dataclasses import replace
from functools import cache

from search_spaces.loading.cells import Cell, Sweep
from search_spaces.schema.documents import validate
from search_spaces.schema.model import Template
from search_spaces.schema.sweep import CellSettings
from trainables.modeling.loading.export_record import read_export_record
from trainables.store.folder import RunFolder


def inherit_template(settings: CellSettings, exported: Template) -> CellSettings:
    """Take from `exported` each template setting that the user has not set."""
    current = settings.model.template
    explicit = current.model_dump(include=current.model_fields_set)
    # Arguments are one template's variables, and mean nothing to another.
    arguments = exported.arguments if explicit.get("chat", exported.chat) == exported.chat else {}
    template = exported.model_dump() | {"arguments": arguments} | explicit
    if explicit.get("arguments"):
        template["arguments"] = arguments | explicit["arguments"]
    model = settings.model.model_copy(update={"template": validate(Template, template)})
    benchmark = settings.benchmark.for_model(model)
    return settings.model_copy(update={"model": model, "benchmark": benchmark})


def inherit_export_templates(sweep: Sweep, folder: RunFolder) -> Sweep:
    """`inherit_template` for each cell whose Original, or the base of that, is an export.

    A stored sweep gets what it got before: a hub model is read at its stored commit, and a folder
    whose template has changed has another digest too.
    """
    stored = folder.manifest.cells if folder.has_sweep else ()
    sources = (cell.references["original"].model for cell in stored)
    commits = {source.name: source.revision for source in sources}
    record_of = cache(lambda name: read_export_record(name, commits.get(name)))

    def inherit(cell: Cell) -> Cell:
        model = cell.settings.model
        if not (record := record_of(model.original or model.base)):
            return cell
        settings = inherit_template(cell.settings, record.template)
        return cell.model_copy(update={"settings": settings})

    return replace(sweep, cells=tuple(map(inherit, sweep.cells)))
