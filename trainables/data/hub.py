"""Rows of a dataset on the Hugging Face hub."""

from typing import Any

from search_spaces.errors import BadInput
from trainables.data.columns import number_rows
from trainables.data.rows import Row, validate_rows


def hub_rows(
    dataset: str,
    schema: type[Row],
    config: str | None = None,
    split: str = "train",
    revision: str | None = None,
    advice: str = "",
) -> list[Row]:
    """`advice` says what to do if the hub cannot be reached, such as which setting takes files."""
    table = hub_table(dataset, config, split, revision, advice)
    return validate_rows(number_rows(table), schema, hub_name(dataset, config, split))


def hub_table(
    dataset: str, config: str | None, split: str, revision: str | None = None, advice: str = ""
) -> Any:
    """The `datasets.Dataset`, which stays on disk."""
    # Takes seconds, which local files need not pay.
    from datasets import load_dataset
    from datasets.exceptions import DatasetsError

    disable_download_counts()
    try:
        return load_dataset(dataset, config, split=split, revision=revision)
    except (OSError, ValueError, RuntimeError, DatasetsError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise BadInput(
            f"cannot load {hub_name(dataset, config, split)} from the hub: {cause}\n"
            + (advice or "Check the name, the network and `hf auth login`")
        ) from error


def disable_download_counts() -> None:
    """Otherwise `datasets` sends every data set's name, private ones too, to s3.amazonaws.com."""
    from datasets import config

    config.HF_UPDATE_DOWNLOAD_COUNTS = False


def hub_name(dataset: str, config: str | None, split: str) -> str:
    return f"{dataset} ({', '.join(filter(None, [config, split]))})"
