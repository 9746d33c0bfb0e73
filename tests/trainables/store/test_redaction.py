import random
from urllib.parse import quote

import pytest
from sqlalchemy.engine import make_url

from trainables.store.redaction.secrets import describe_connection_error, redact
from trainables.store.redaction.urls import find_credentials, scrub, strip_credentials


@pytest.mark.parametrize(
    ("url", "kept"),
    [
        ("http://me@lab.org:XX@host:5000", "http://host:5000"),
        ("https://XX@host/mlflow", "https://host/mlflow"),
        ("https://me:XX/XX?XX#XX XX@host/a", "https://host/a"),
        ("https://me:XX%40XX@[::1]:80", "https://[::1]:80"),
        ("http://host/?access_token=XX", "http://host/"),
        ("http://host/?access%5Ftoken=XX&XX", "http://host/"),
        ("http://host/?never_heard_of=XX", "http://host/"),
        ("http://host/?token=XX@XX", "http://host/"),
        ("http://host/a;jsessionid=XX", "http://host/a"),
        ("http://host/a&code=XX", "http://host/a"),
        ("http://host/a%3Ftoken%3DXX", "http://host/a"),
        ("http://host/#XX", "http://host/"),
        ("me:XX@head:6379", "head:6379"),
        ("mssql://db:1433;database=runs;pwd=XX", "mssql://db:1433;database=runs"),
        ("mssql+pyodbc:///?odbc_connect=PWD%3DXX", "mssql+pyodbc:///"),
        ("postgresql://me:12/XX@db/runs", "postgresql://me@db/runs"),
        ("postgresql://db/runs?password=XX&sslmode=allow", "postgresql://db/runs?sslmode=allow"),
        (f"postgresql://{'X' * 40}@db/runs", "postgresql://db/runs"),
        ("sqlite+pysqlcipher://:XX@//data/a.db", "sqlite+pysqlcipher:////data/a.db"),
        # Host and credentials cannot be told apart.
        ("http://me:12/XX@host", "http://[secret]"),
        ("http://XX/XX@host", "http://[secret]"),
        ("http://host/?unknown=XX@XX", "http://[secret]"),
        ("http://me%3AXX%40host", "http://[secret]"),
        ("http://me:XX", "http://[secret]"),
        # These would make a driver load code.
        ("sqlite:////data/a.db?plugin=theirs", "sqlite:////data/a.db"),
        ("mssql+pyodbc://db/a?driver=/their/lib.so", "mssql+pyodbc://db/a"),
    ],
)
def test_only_what_is_known_to_be_harmless_is_kept(url, kept):
    assert strip_credentials(url) == kept == strip_credentials(kept)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql+psycopg2://me@db:5432/runs?sslmode=verify-full&sslrootcert=/etc/ca.pem",
        "postgresql://me%40lab@db/runs?options=-csearch_path%3Dmlflow",
        "postgresql://db/runs?user=me@lab",
        "postgresql:///runs?host=/var/run/postgresql",
        "mssql+pyodbc://me@db/runs?driver=ODBC+Driver+18+for+SQL+Server&Encrypt=yes",
        "sqlite:////data/R&D #2/me@lab/mlflow.db",
        "hf://datasets/lab/rows@main/train.csv",
        "s3://bucket/year=2024/rows.parquet",
        "https://lab.org/rows.csv?version=2",
        "databricks",
        "/data/mlruns",
        "file:/data/mlruns",
        "~/mlruns",
        "arn:aws:sagemaker:eu-west-1:111122223333:mlflow-tracking-server/lab",
        "[::1]:6379",
    ],
)
def test_a_harmless_address_is_unchanged(address):
    assert strip_credentials(address) == address


def test_no_part_of_any_password_is_kept_and_the_rest_still_names_the_database():
    generator = random.Random(0)
    for _ in range(2000):
        parts = generator.choices(["Q", "QQ", "7", *"/?#@:;&=% +"], k=generator.randint(0, 6))
        password = "".join(generator.sample([*parts, "Q"], len(parts) + 1))
        for scheme in ("postgresql", "https"):
            kept = strip_credentials(f"{scheme}://me:{password}@db.lab:5432/runs?sslmode=require")
            assert "Q" not in kept and "7" not in kept, password
        url = f"postgresql://me:{quote(password, safe='')}@db.lab:5432/runs?sslmode=require"
        assert make_url(strip_credentials(url)) == make_url(url)._replace(password=None)


def test_addresses_are_found_within_messages_and_nested_settings():
    text = "no route to 'https://me:XX XX@host/a?key=XX', nor (http://other:80/b). Ask me@lab.org."
    kept = "no route to 'https://host/a', nor (http://other:80/b). Ask me@lab.org."
    assert redact(text) == kept == redact(kept)
    settings = {"a": [{"b": "https://XX@host"}, 1], "description": "See https://lab.org/a#b"}
    assert list(find_credentials(settings)) == ["https://XX@host"]
    assert scrub(settings)["a"] == [{"b": "https://host"}, 1]


def test_an_error_at_an_address_with_credentials_is_told_by_its_kind_alone():
    error = ValueError("invalid port: 'XX'")
    error.__cause__ = PermissionError(13, "XX")
    assert describe_connection_error(error, True).startswith("ValueError, Permission denied;")
    assert "XX" not in describe_connection_error(error, True)
    assert describe_connection_error(error, False) == "invalid port: 'XX'"
