"""What must hold after the kills."""

import io
import subprocess
import zipfile

import requests

from sweep_service.reporting.analysis.results import Results
from tests.support.mlflow_runs import as_shown
from trainables.store.records import Outcome


def check_the_token_is_needed(cluster):
    assert requests.get(f"{cluster.jobs}/api/jobs/", timeout=30).status_code == 401
    words = ("submit", *cluster.words, "--out", "s3://sweeps/refused")
    refused = cluster.sweep(*words, RAY_AUTH_TOKEN="0" * 32)
    assert refused.returncode == 2 and "token" in refused.stderr, refused.stderr


def check_scores(expected, disturbed):
    """Every epoch's losses and scores, and every kept weight, to the last bit."""

    def numbers(folder):
        return {
            name: (
                history.trial.lr,
                history.state,
                [(s.done, s.logged, s.metrics) for s in history.steps],
            )
            for name, history in folder.histories().items()
        }

    def weights(folder):
        names = (name for name in folder.files.sizes("trials") if name.endswith(".safetensors"))
        return {name: folder.files.read(name) for name in names}

    assert Results(disturbed).outcome == "completed"
    assert numbers(disturbed) == numbers(expected)
    assert weights(disturbed) == weights(expected) != {}


def check_nothing_finished_reran(expected, folder):
    histories = folder.histories()
    for name, history in histories.items():
        trial = folder.trial(name)
        for number in folder.files.names(trial.path("outcomes")):
            outcome = Outcome.model_validate_json(
                folder.files.read(trial.path(f"outcomes/{number}"))
            )
            is_last = number == f"{history.attempts:04}.json"
            assert is_last or outcome.state in ("failed", "pruned"), name
        if history.state == "completed":
            assert trial.attempt(history.attempts).time < history.steps[-1].time, name
    attempts = sum(history.attempts for history in histories.values())
    assert attempts > sum(h.attempts for h in expected.histories().values()), "no kill hit anything"
    return attempts


def _costs(step):
    names = ("train_seconds", "score_seconds", "peak_bytes")
    return {f"cost/{name}": getattr(step, name) for name in names if getattr(step, name)}


def check_each_point_once(folder, uri):
    from mlflow import MlflowClient

    client, histories, count = MlflowClient(uri), folder.histories(), 0
    experiment = client.get_experiment_by_name(folder.manifest.name).experiment_id
    runs = client.search_runs([experiment], f"tags.`sweep.id` = '{folder.manifest.id}'")
    keys = ["sweep", *(f"cell/{name}" for name in folder.cells), *histories]
    assert sorted(run.data.tags["sweep.key"] for run in runs) == sorted(keys)
    for run in runs:
        history = histories.get(run.data.tags["sweep.key"])
        status = {"diverged": "FAILED"}.get(history and history.state, "FINISHED")
        assert run.info.status == status and run.data.params, run.info.run_name
        expected = [
            (key, step.done, as_shown(value))
            for step in (history.steps if history else ())
            for key, value in (step.logged | (step.metrics or {}) | _costs(step)).items()
        ]
        found = [
            (key, point.step, point.value)
            for key in (run.data.metrics if history else ())
            for point in client.get_metric_history(run.info.run_id, key)
        ]
        assert sorted(found) == sorted(expected), run.info.run_name
        count += len(found)
    return count


def check_no_secret(cluster, folder):
    """In the run folder, the logs of the jobs, Ray and the servers, and MLflow's database."""
    site = cluster.site
    texts = {name: folder.files.read(name) for name in folder.files.sizes()}
    archive = zipfile.ZipFile(io.BytesIO(texts["carried.zip"]))
    texts |= {name: archive.read(name) for name in archive.namelist()}
    logs = [*site.root.glob("logs/*"), *site.root.glob("r/session_latest/logs/**/*")]
    texts |= {path: path.read_bytes() for path in logs if path.is_file()}
    assert any(str(name).endswith(f"{cluster.submitted[-1]}.log") for name in texts)
    dump = ["pg_dump", cluster.database.replace("+psycopg2", "")]
    texts["MLflow"] = subprocess.check_output(dump, env=site.environment)
    assert folder.manifest.id.encode() in texts["MLflow"]
    for name, secret in site.secrets.items():
        assert [where for where, text in texts.items() if secret.encode() in text] == [], name
