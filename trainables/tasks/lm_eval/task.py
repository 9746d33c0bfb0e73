"""Tasks of lm-evaluation-harness, run by that library on a model in memory."""

import importlib.util
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from itertools import islice
from logging.handlers import BufferingHandler
from numbers import Real
from pathlib import Path
from typing import Any

import torch

from search_spaces.errors import BadInput, did_you_mean, missing_extra
from search_spaces.schema.model import Template
from search_spaces.schema.tasks.lm_eval import LmEvalSettings
from trainables.data.hub import disable_download_counts
from trainables.interfaces import ExampleScores
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.forward.limits import LengthLimits
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.pretrained import load_meta_model, load_tokenizer
from trainables.store.hashing import digest, files_digest
from trainables.store.records import ModelSource
from trainables.task import TargetModel, TaskResult
from trainables.tasks.built_in import BuiltInTask
from trainables.tasks.lm_eval.text import harness_prompt, harness_tokenizer
from trainables.tasks.lm_eval.window import check_task_fits


class LmEval(BuiltInTask[LmEvalSettings]):
    """Gives a result for each of the library's tasks, with metrics named `task/metric`."""

    settings_class = LmEvalSettings
    unit = "task"

    def count_units(self) -> int:
        return len(self.settings.tasks)

    def check(self, source: ModelSource) -> None:
        self.test_data()
        _check_window(self.settings.model_dump_json(), source, self.context.template)

    def test_data(self) -> Any:
        return _contents(self.settings.model_dump_json())

    def reductions(self) -> tuple[str, ...]:
        limit = self.settings.limit
        return (f"only the first {limit} rows of each task",) if limit else ()

    def resume(self, target: TargetModel, done: int) -> Iterator[TaskResult]:
        from lm_eval import simple_evaluate

        settings, harness_model = self.settings, self._harness_model(target.load())
        system_prompt = settings.chat and self.context.template.system_prompt
        for name in settings.tasks[done:]:
            with _truncation_log() as truncations:
                output = simple_evaluate(
                    harness_model,
                    tasks=[name],
                    task_manager=_manager(settings.data, json.dumps(settings.metadata)),
                    limit=settings.limit,
                    num_fewshot=settings.num_fewshot,
                    apply_chat_template=settings.chat,
                    system_instruction=system_prompt or None,
                    bootstrap_iters=1000,
                )
            count = {f"{name}/truncations": float(len(truncations))} if truncations else {}
            yield TaskResult(_metrics(output["results"]) | count, _examples(output["samples"]))

    def _harness_model(self, model: LanguageModel) -> Any:
        from lm_eval.models.huggingface import HFLM

        # The library pads its batches itself, whatever that does to the rows.
        rows = self.settings.batch_size >> model.halvings if model.batches_any_lengths else 1
        harness_model = HFLM(
            model.module,
            tokenizer=harness_tokenizer(model.chat),
            batch_size=max(1, rows),
            max_length=model.window,
            mixed_precision_dtype=torch.bfloat16 if model.bf16 else None,
            softmax_dtype=torch.float32,
            chat_template_args=model.chat.template.arguments,
        )
        harness_model.apply_chat_template = partial(harness_prompt, model.chat)
        return harness_model


@cache
def _manager(folder: str | None, metadata: str) -> Any:
    if not importlib.util.find_spec("lm_eval"):
        raise missing_extra("lm-evaluation-harness", "lm-eval")
    if folder and not Path(folder).is_dir():
        raise BadInput(f"data: {folder} is not a folder of task files")
    from lm_eval.tasks import TaskManager

    disable_download_counts()  # The library loads its tasks' rows through `datasets`.
    return TaskManager(include_path=folder, metadata=json.loads(metadata))


@cache
def _contents(settings_json: str) -> dict[str, Any]:
    """Hashes of each task's rows and files. Loading them now finds a missing one at the start."""
    settings = LmEvalSettings.model_validate_json(settings_json)
    manager, rows = _manager(settings.data, json.dumps(settings.metadata)), {}
    for name in settings.tasks:
        if name not in manager.all_tasks:
            raise BadInput(did_you_mean("task", name, manager.all_tasks))
        try:
            loaded = manager.load(name)["tasks"]
        except Exception as error:  # A task's file may run any code.
            raise BadInput(f"{name} cannot be loaded: {type(error).__name__}: {error}") from error
        for leaf, task in loaded.items():
            if task.config.unsafe_code:
                raise BadInput(f"{leaf} executes the model's output, which is never done here")
            read = list(islice(task.eval_docs, settings.limit))
            if task.config.num_fewshot if settings.num_fewshot is None else settings.num_fewshot:
                read += task.fewshot_docs() or ()
            rows[leaf] = digest(json.dumps(read, default=repr))
    files = Path(settings.data).rglob("*") if settings.data else ()
    definitions = sorted(files_digest([f]) for f in files if f.suffix in (".yaml", ".py"))
    return {"version": version("lm_eval"), "rows": rows, "definitions": definitions}


@cache
def _check_window(settings_json: str, source: ModelSource, template: Template) -> None:
    settings = LmEvalSettings.model_validate_json(settings_json)
    if not (window := LengthLimits.from_config(load_meta_model(source).config).window):
        return
    manager = _manager(settings.data, json.dumps(settings.metadata))
    chat = ChatEncoder(load_tokenizer(source), template)
    for name in settings.tasks:
        for task in manager.load(name)["tasks"].values():
            check_task_fits(task, settings, chat, template.system_prompt, window)


@contextmanager
def _truncation_log() -> Iterator[list[logging.LogRecord]]:
    """The library cuts a prompt that is longer than the window, and says so only in its log."""
    logger, handler = logging.getLogger("lm_eval.models.huggingface"), BufferingHandler(10**9)
    handler.addFilter(lambda record: "truncating" in record.getMessage().lower())
    level = logger.level
    logger.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _metrics(results: dict[str, dict[str, Any]]) -> dict[str, float]:
    """The library's keys are `metric,filter`."""
    return {
        f"{task}/{key.removesuffix(',none').replace(',', '.')}": float(value)
        for task, scores in results.items()
        for key, value in scores.items()
        if "," in key and isinstance(value, Real)
    }


def _examples(samples: dict[str, list[dict[str, Any]]]) -> list[ExampleScores]:
    from lm_eval.utils import handle_non_serializable

    rows = [
        {"split": task, "row": sample["doc_id"], "filter": sample["filter"]}
        | {key: sample[key] for key in ("filtered_resps", *sample["metrics"])}
        for task, task_samples in samples.items()
        for sample in task_samples
    ]
    return json.loads(json.dumps(rows, default=handle_non_serializable))
