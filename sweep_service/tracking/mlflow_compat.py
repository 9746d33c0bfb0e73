"""Every use of MLflow's internals. test_mlflow_compat.py fails if they change."""


def replace_artifacts(tracking_uri: str | None, artifact_uri: str, name: str, source: str) -> None:
    """Replace the folder `name` among a run's artifacts with the local folder `source`.

    MLflow's client can add artifacts, but cannot delete any.
    """
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    repository = get_artifact_repository(artifact_uri, tracking_uri=tracking_uri)
    if any(artifact.path == name for artifact in repository.list_artifacts()):
        repository.delete_artifacts(name)
    repository.log_artifacts(source, name)
