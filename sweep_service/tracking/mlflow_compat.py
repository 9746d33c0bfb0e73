"""Every use of MLflow's internals. test_mlflow_compat.py fails if they change.

The addresses and saved views of its pages are tested in a browser, by test_in_a_browser.py.
"""

import json
from collections.abc import Mapping
from urllib.parse import quote, urlencode

# The columns in which an MLflow database names a place among its artifacts.
_ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
)


def replace_artifacts(tracking_uri: str | None, artifact_uri: str, name: str, source: str) -> None:
    """Replace the folder `name` among a run's artifacts with the local folder `source`.

    MLflow's client can add artifacts, but cannot delete any.
    """
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    repository = get_artifact_repository(artifact_uri, tracking_uri=tracking_uri)
    if any(artifact.path == name for artifact in repository.list_artifacts()):
        repository.delete_artifacts(name)
    repository.log_artifacts(source, name)


def move_artifacts(database_uri: str, old: str, new: str) -> None:
    """Make a database look under `new` for all that it had under `old`. No file is touched.

    MLflow's client cannot change where an experiment, a run or a model keeps its artifacts.
    """
    import sqlalchemy as sql

    engine = sql.create_engine(database_uri, poolclass=sql.NullPool)
    with engine.begin() as database:
        for table, name in _ARTIFACT_COLUMNS:
            place = sql.column(name, sql.String)
            is_within = (place == old) | (sql.func.substr(place, 1, len(old) + 1) == f"{old}/")
            moved = sql.literal(new) + sql.func.substr(place, len(old) + 1, type_=sql.String)
            database.execute(
                sql.table(table, place).update().where(is_within).values({name: moved})
            )


def saved_view(
    key: str,
    name: str,
    created: int,
    *,
    search: str,
    order_by: str,
    name_width: int,
    tag_widths: Mapping[str, int],
) -> tuple[str, str]:
    """The experiment's tag that saves a view: a flat table with these tags as its columns.

    `order_by` is a tag, and the widths are in pixels.
    """
    columns = {f"tags.`{tag}`": width for tag, width in tag_widths.items()}
    widths = {"attributes.`Run Name`": name_width, **columns}
    state = {
        "searchFilter": search,
        "orderByKey": f"tags.`{order_by}`",
        "orderByAsc": True,
        "selectedColumns": list(columns),
        "columnOrder": list(widths),
        "columnWidths": widths,
    }
    view = {"name": name, "createdAt": created, "state": json.dumps(state)}
    return f"mlflow.sharedViewState.{key}", json.dumps(view)


def runs_route(experiment_id: str, view_key: str | None = None) -> str:
    """An experiment's table of runs. Without `workflowType`, MLflow shows its empty traces."""
    query = {"workflowType": "machine_learning"}
    query |= {"viewStateShareKey": view_key} if view_key else {}
    return f"#/experiments/{quote(experiment_id, safe='')}/runs?{urlencode(query)}"
