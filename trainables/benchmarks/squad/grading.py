"""Whether an answer is right: by substring match, or by a judge's verdict."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import regex
import requests
import torch
from requests.adapters import HTTPAdapter, Retry

from search_spaces.errors import BadInput
from search_spaces.schema.benchmarks.squad import JUDGE_KEY
from search_spaces.schema.model import Template
from trainables.benchmarks.shared.words import WORD, fold_case, separate_characters
from trainables.benchmarks.squad.passages import Query
from trainables.modeling.chat.encoder import ChatEncoder
from trainables.modeling.language_model import LanguageModel
from trainables.modeling.loading.pretrained import load_module, load_tokenizer
from trainables.modeling.scoring.predictor import ModelPredictor
from trainables.store.records import ModelSource
from trainables.store.redaction.secrets import redact

_VERDICT_TOKENS = 8
_RETRY = Retry(
    5,
    connect=2,
    backoff_factor=1,
    status_forcelist=(408, 429, 500, 502, 503, 504),
    allowed_methods=None,
)


def answer_words(text: str) -> list[str]:
    """In lower case, without punctuation or articles. 1,200 and 3.5 are one word each."""
    text = re.sub(r"(?<=\d),(?=\d{3}\b)", "", separate_characters(fold_case(text)))
    words = regex.findall(rf"\d+(?:\.\d+)+|{WORD}", text)
    return [word for word in words if word not in ("a", "an", "the")]


def contains(answer: str, gold: str) -> bool:
    """Whole words only, so that `art` is not in `party`. A gold answer of no words must be all."""
    if not (wanted := answer_words(gold)):
        return answer.strip(" .").casefold() == gold.strip(" .").casefold() != ""
    return f" {' '.join(wanted)} " in f" {' '.join(answer_words(answer))} "


@dataclass(frozen=True)
class Substring:
    def marks(self, queries: Sequence[Query], answers: Sequence[str]) -> list[bool]:
        pairs = zip(queries, answers, strict=True)
        return [any(contains(answer, gold) for gold in query.answers) for query, answer in pairs]


class Judge(ABC):
    def marks(self, queries: Sequence[Query], answers: Sequence[str]) -> list[bool]:
        """Whether each answer is right. Only a plain yes counts, and an empty answer is wrong."""
        pairs = zip(queries, answers, strict=True)
        asked = [answer.strip() and _request(query, answer) for query, answer in pairs]
        distinct = list(dict.fromkeys(filter(None, asked)))
        replies = dict(zip(distinct, self.replies(distinct) if distinct else (), strict=True))
        return [_is_yes(replies.get(request, "")) for request in asked]

    def check(self) -> None:
        """Refuse a judge that fails an easy case: it would give every model the same score."""
        query = Query("What is the capital of France?", ("Paris",))
        replies = self.replies([_request(query, answer) for answer in ("Paris", "Seven apples")])
        if list(map(_is_yes, replies)) != [True, False]:
            raise BadInput(
                f"benchmark.judge replies {replies[0]!r:.60} to a right answer and "
                f"{replies[1]!r:.60} to a wrong one; choose a model that says yes and no"
            )

    @abstractmethod
    def replies(self, asked: Sequence[str]) -> list[str]: ...


@dataclass(frozen=True)
class LocalJudge(Judge):
    source: ModelSource

    def marks(self, queries: Sequence[Query], answers: Sequence[str]) -> list[bool]:
        _check_once(self)  # Not before the sweep, since the driver's machine may not fit it.
        return super().marks(queries, answers)

    def replies(self, asked: Sequence[str]) -> list[str]:
        return _load_judge(self.source).generate(asked, _VERDICT_TOKENS)


@dataclass(frozen=True)
class ServedJudge(Judge):
    model: str
    url: str

    def check(self) -> None:
        try:
            super().check()
        except ConnectionError as error:
            raise BadInput(f"{error}. Check benchmark.judge_url and {JUDGE_KEY}") from None

    def replies(self, asked: Sequence[str]) -> list[str]:
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(self._reply, asked))

    def _reply(self, request: str) -> str:
        """A failure is raised, and never counted as a wrong answer."""
        url, key = f"{self.url.rstrip('/')}/chat/completions", os.environ.get(JUDGE_KEY)
        body: Any = {"model": self.model, "temperature": 0, "max_tokens": _VERDICT_TOKENS}
        try:
            with requests.Session() as session:
                session.mount(url, HTTPAdapter(max_retries=_RETRY))
                response = session.post(
                    url,
                    json=body | {"messages": [{"role": "user", "content": request}]},
                    headers={"Authorization": f"Bearer {key.strip()}"} if key else {},
                    timeout=(10, 120),
                    allow_redirects=False,
                )
        except requests.RequestException as error:
            raise ConnectionError(redact(f"the judge at {url} fails: {error}")) from None
        try:
            reply = response.json()["choices"][0]["message"]["content"]
        except (ValueError, LookupError, TypeError):
            reply = None
        if response.status_code != 200 or not isinstance(reply, str):
            response_text = f"{response.status_code} {redact(response.text)[:200]!r}"
            raise ConnectionError(f"the judge at {url} gives no verdict: {response_text}")
        return reply


def _request(query: Query, answer: str) -> str:
    return (
        f"Question: {query.question}\n"
        + "".join(f"Correct answer: {gold}\n" for gold in query.answers)
        + f"Given answer: {answer}\n\n"
        "Does the given answer convey a correct answer, without contradicting it? "
        "If it is ambiguous, it does not. Reply with one word, yes or no."
    )


def _is_yes(reply: str) -> bool:
    words = answer_words(reply)
    return words[:1] == ["yes"] and "no" not in words


_check_once = lru_cache(maxsize=1)(Judge.check)


@lru_cache(maxsize=1)
def _load_judge(source: ModelSource) -> ModelPredictor:
    """Kept between trials, on the GPU if this process uses one."""
    module = load_module(source).to("cuda" if torch.cuda.is_initialized() else "cpu")
    chat = ChatEncoder(load_tokenizer(source), Template(system_prompt=None))
    return ModelPredictor(LanguageModel(module, chat))
