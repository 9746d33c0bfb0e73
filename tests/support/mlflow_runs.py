"""Reading a sweep back from an MLflow store."""

from decimal import Context


def as_shown(value):
    """What the manual says that MLflow holds of a value."""
    return value if 1e-6 <= abs(value) < 1e21 else float(Context(3).create_decimal(value))


def runs_by_key(client, experiment):
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    by_key = {run.data.tags["sweep.key"]: run for run in runs}
    assert len(by_key) == len(runs)
    return by_key


def curve(client, run, key):
    return sorted((m.step, m.value) for m in client.get_metric_history(run.info.run_id, key))
