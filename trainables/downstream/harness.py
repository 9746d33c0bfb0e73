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

from search_spaces.downstream import LmEval
from search_spaces.errors import BadInput, missing_extra, unknown
from search_spaces.model import Template
from trainables.downstream.harness_text import harness_prompt, harness_tokenizer
from trainables.downstream.harness_window import check_answers_fit, check_questions_fit
from trainables.downstream.task import Finding, Subject, Task
from trainables.interfaces import ExampleScores
from trainables.modeling.chat import Chat
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.limits import Limits
from trainables.modeling.loading import load_outline, load_tokenizer
from trainables.store.hashing import digest, files_digest
from trainables.store.records import Source


class Harness(Task[LmEval]):
    unit = "task"

    @property
    def units(self) -> int:
        return len(self.settings.tasks)

    def check(self, source: Source) -> None:
        self.data()
        _check_window(self.settings.model_dump_json(), source, self.trial.model.template)

    def data(self) -> Any:
        return _contents(self.settings.model_dump_json())

    def reductions(self) -> tuple[str, ...]:
        limit = self.settings.limit
        return (f"only the first {limit} rows of each task",) if limit else ()

    def findings(self, subject: Subject, done: int) -> Iterator[Finding]:
        from lm_eval import simple_evaluate

        own, wrapped = self.settings, self._wrapped(subject.load())
        for name in own.tasks[done:]:
            with _truncations() as cuts:
                found = simple_evaluate(
                    wrapped,
                    tasks=[name],
                    task_manager=_manager(own.data, json.dumps(own.metadata)),
                    limit=own.limit,
                    num_fewshot=own.num_fewshot,
                    apply_chat_template=own.chat,
                    system_instruction=(own.chat and self.trial.model.template.system_prompt)
                    or None,
                    bootstrap_iters=1000,
                )
            cut = {f"{name}/truncations": float(len(cuts))} if cuts else {}
            yield Finding(_metrics(found["results"]) | cut, _examples(found["samples"]))

    def _wrapped(self, model: LanguageModel) -> Any:
        from lm_eval.models.huggingface import HFLM

        # The library pads its batches itself, whatever that does to the rows.
        rows = self.settings.batch_size >> model.halvings if model.batches_any_rows else 1
        wrapped = HFLM(
            model.module,
            tokenizer=harness_tokenizer(model.chat),
            batch_size=max(1, rows),
            max_length=model.window,
            mixed_precision_dtype=torch.bfloat16 if model.bf16 else None,
            softmax_dtype=torch.float32,
            chat_template_args=model.chat.template_arguments,
        )
        wrapped.apply_chat_template = partial(harness_prompt, model.chat)
        return wrapped


@cache
def _manager(folder: str | None, metadata: str) -> Any:
    if not importlib.util.find_spec("lm_eval"):
        raise missing_extra("lm-evaluation-harness", "lm-eval")
    if folder and not Path(folder).is_dir():
        raise BadInput(f"data: {folder} is not a folder of task files")
    from lm_eval.tasks import TaskManager

    return TaskManager(include_path=folder, metadata=json.loads(metadata))


@cache
def _contents(settings: str) -> dict[str, Any]:
    """Loads every task's rows, once for all cells, so that a missing one stops no winner."""
    own = LmEval.model_validate_json(settings)
    manager, rows = _manager(own.data, json.dumps(own.metadata)), {}
    for name in own.tasks:
        if name not in manager.all_tasks:
            raise BadInput(unknown("task", name, manager.all_tasks))
        try:
            loaded = manager.load(name)["tasks"]
        except Exception as error:  # A task's file may run any code.
            raise BadInput(f"{name} cannot be loaded: {type(error).__name__}: {error}") from error
        for leaf, task in loaded.items():
            if task.config.unsafe_code:
                raise BadInput(f"{leaf} executes the model's output, which is never done here")
            read = list(islice(task.eval_docs, own.limit))
            if task.config.num_fewshot if own.num_fewshot is None else own.num_fewshot:
                read += task.fewshot_docs() or ()
            rows[leaf] = digest(json.dumps(read, default=repr))
    files = Path(own.data).rglob("*") if own.data else ()
    definitions = sorted(files_digest([e]) for e in files if e.suffix in (".yaml", ".py"))
    return {"version": version("lm_eval"), "rows": rows, "definitions": definitions}


@cache
def _check_window(settings: str, source: Source, template: Template) -> None:
    own = LmEval.model_validate_json(settings)
    if not (window := Limits.of(load_outline(source).config).window):
        return
    manager = _manager(own.data, json.dumps(own.metadata))
    chat = Chat(load_tokenizer(source), template)
    for name in own.tasks:
        for task in manager.load(name)["tasks"].values():
            if task.config.output_type == "generate_until":
                check_answers_fit(task, own, chat, template.system_prompt, window)
            elif task.config.output_type in ("loglikelihood", "multiple_choice"):
                check_questions_fit(task, own, chat, template.system_prompt, window)


@contextmanager
def _truncations() -> Iterator[list[logging.LogRecord]]:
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
        for task, own in results.items()
        for key, value in own.items()
        if "," in key and isinstance(value, Real)
    }


def _examples(samples: dict[str, list[dict[str, Any]]]) -> list[ExampleScores]:
    rows = [
        {"split": task, "row": each["doc_id"], "filter": each["filter"]}
        | {key: each[key] for key in ("filtered_resps", *each["metrics"])}
        for task, own in samples.items()
        for each in own
    ]
    from lm_eval.utils import handle_non_serializable

    return json.loads(json.dumps(rows, default=handle_non_serializable))
