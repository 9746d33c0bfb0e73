"""An export's template as the default of whatever starts from that export."""

from dataclasses import replace
from functools import cache

from search_spaces.cells import Cell, Sweep
from search_spaces.documents import validated
from search_spaces.model import Template
from search_spaces.sweep import CellSettings
from trainables.modeling.export_record import export_record
from trainables.store.folder import RunFolder


def with_template(settings: CellSettings, exported: Template) -> CellSettings:
    """`exported` in place of each template setting that the user has not given."""
    own = settings.model.template
    given = own.model_dump(include=own.model_fields_set)
    # Arguments are one template's variables, and mean nothing to another.
    arguments = exported.arguments if given.get("chat", exported.chat) == exported.chat else {}
    template = exported.model_dump() | {"arguments": arguments} | given
    if given.get("arguments"):
        template["arguments"] = arguments | given["arguments"]
    model = settings.model.model_copy(update={"template": validated(Template, template)})
    benchmark = settings.benchmark.for_model(model)
    return settings.model_copy(update={"model": model, "benchmark": benchmark})


def with_exported_templates(sweep: Sweep, folder: RunFolder) -> Sweep:
    """The same for each cell whose Original, or the base that it is built from, is an export.

    A stored sweep gets what it got before: a hub model is read at its stored commit, and a folder
    whose template has changed has another digest too.
    """
    stored = folder.manifest.cells if folder.holds_a_sweep else ()
    sources = (cell.references["original"].model for cell in stored)
    commits = {source.name: source.revision for source in sources}
    record_of = cache(lambda name: export_record(name, commits.get(name)))

    def inheriting(cell: Cell) -> Cell:
        model = cell.settings.model
        if not (record := record_of(model.original or model.base)):
            return cell
        return cell.model_copy(update={"settings": with_template(cell.settings, record.template)})

    return replace(sweep, cells=tuple(map(inheriting, sweep.cells)))
