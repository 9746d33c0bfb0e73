"""A Retrain that is only a log of its scores, given as `model.retrain_logs`."""

from pathlib import Path

from search_spaces.errors import BadInput, ChangedInput
from search_spaces.schema.model import Model
from trainables.interfaces import Benchmark, ExampleScores
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.loading.pretrained import load_end_tokens, load_tokenizer
from trainables.store.hashing import digest, file_checksum
from trainables.store.records import CellRecord, ModelSource


def locate_log(path: str) -> ModelSource:
    """Pin a log to its content."""
    if not Path(path).is_file():
        raise BadInput(f"model.retrain_logs: {path} is not a file; name the log itself")
    return ModelSource(name=path, digest=digest("log", file_checksum(Path(path))))


def check_log(model: Model, original: ModelSource, benchmark: Benchmark) -> None:
    """Refuse a log of other rows, or of other prompts than Original gets."""
    chat = ChatEncoder(load_tokenizer(original), model.template, load_end_tokens(original))
    try:
        benchmark.check_log(Path(str(model.retrain_logs)), lambda q: chat.decode(chat.prompt(q)))
    except BadInput as error:
        raise BadInput(f"model.retrain_logs: {error}") from error


def imported_examples(cell: CellRecord, benchmark: Benchmark) -> list[ExampleScores]:
    path = str(cell.settings.model.retrain_logs)
    if locate_log(path).digest != cell.references["retrain"].model.digest:
        raise ChangedInput(f"{path} has changed since the sweep began; put it back as it was")
    return benchmark.scores_from_log(Path(path))
