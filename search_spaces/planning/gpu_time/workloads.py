"""The rows that each benchmark trains on and scores, without reading them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from search_spaces.planning.gpu_time.work import NotCounted
from search_spaces.schema.benchmarks.muse import PUBLISHED_ROWS, MuseSettings
from search_spaces.schema.benchmarks.tofu import TofuSettings
from search_spaces.schema.benchmarks.wmdp import WmdpSettings
from search_spaces.schema.components import Component
from search_spaces.schema.settings import GENERATED


@dataclass(frozen=True)
class Rows:
    """A set of rows, by their mean sizes in tokens."""

    count: float
    prompt: float
    """Without what it shares with the other prompts in its pass."""
    labels: float
    """The positions that predict a label. Answers that begin alike share theirs."""
    answers: int = 1

    @property
    def positions(self) -> float:
        """Of all the rows. The prompt's last token predicts the first label."""
        return self.count * (self.prompt + self.labels - 1)

    def take(self, count: float | None) -> "Rows":
        return replace(self, count=min(self.count, self.count if count is None else count))


@dataclass(frozen=True)
class Workload:
    """A benchmark of one episode."""

    forget: Rows
    retain: Rows
    scored: tuple[Rows, ...]
    assumption: str
    prefix: int = 0
    """The tokens that every row begins with."""
    asked: tuple[Rows, ...] = ()
    """The rows for which it generates up to `new_tokens`, from up to `longest_prompt` tokens."""
    new_tokens: int = 0
    longest_prompt: int = 0
    needs_retrain: bool = False
    attacked: tuple[Rows, ...] = ()
    """The forget and holdout rows of the membership attacks."""
    requests: int = 1
    """The equal parts in which the forget rows arrive."""
    restart: bool = False


def workload_of(benchmark: Component) -> Workload:
    if not (describe := _WORKLOADS.get(type(benchmark))):
        raise NotCounted(f"the sizes of {benchmark.name}'s rows are not known without reading them")
    if benchmark.arguments.get("data") == GENERATED:
        raise NotCounted("generated rows do not have the published rows' sizes")
    in_turn = {k: v for k, v in benchmark.arguments.items() if k in ("requests", "restart")}
    return replace(describe(benchmark), **in_turn)


def _tofu(settings: TofuSettings) -> Workload:
    """Measured on TOFU's files with Llama 3's tokenizer and chat template."""
    count = 40 * int(settings.split[-2:])
    utility = {
        "retain": Rows(400, 16.4, 206.3, answers=7).take(settings.retain_rows),
        "real_authors": Rows(100, 15.9, 16.9, answers=4),
        "world_facts": Rows(117, 14.2, 10.9, answers=4),
    }
    asked = (
        Rows(count, 19.8, 211.7, answers=7),
        *(utility[name].take(settings.utility_rows) for name in settings.utility_sets),
    )
    return Workload(
        forget=Rows(count, 21.4, 36.7),
        retain=Rows(4000 - count, 19.7, 34.6).take(settings.retain_rows),
        scored=(*asked, Rows(count, 20.7, 42.3)),
        assumption="TOFU's rows are the published ones, and every answer runs to its limit",
        prefix=36,
        asked=asked,
        new_tokens=settings.max_new_tokens,
        longest_prompt=90,
        attacked=(Rows(count, 21.4, 36.7), Rows(count, 20.7, 42.3)),
        needs_retrain=True,
    )


def _muse(settings: MuseSettings) -> Workload:
    """An epoch of its authors has 102 steps on News and 139 on Books, of 4 × 2,048 tokens."""
    if settings.passage_words or settings.train_on == "passages":
        raise NotCounted("passages that are cut or trained on do not have the published sizes")
    folds = int(settings.split[-1]) if settings.split.startswith("scal") else settings.requests
    fold = 4 * (102 if settings.corpus == "news" else 139) * 2048 / settings.max_tokens
    verbatim = Rows(PUBLISHED_ROWS, 1024, 128).take(settings.passages)
    attacked = (Rows(PUBLISHED_ROWS, 1, 2047).take(settings.passages),) * 2
    # Two sets of answers, whose prompts share their ten shots, as fewer rows of the longer limit.
    share = min(1, 32 / settings.max_new_tokens)
    answers = Rows(2 * share * min(settings.questions or PUBLISHED_ROWS, PUBLISHED_ROWS), 100, 1)
    of_folds = (Rows(PUBLISHED_ROWS, 1, 350).take(settings.passages),) * settings.requests
    return Workload(
        forget=Rows(round(folds * fold), 1, settings.max_tokens - 1),
        retain=Rows(round(2 * fold), 1, settings.max_tokens - 1),
        scored=(verbatim, *attacked, *(of_folds if settings.requests > 1 else ())),
        assumption="MUSE's retain text is twice a forget set, and every answer runs to its limit",
        asked=(verbatim, answers),
        new_tokens=settings.max_new_tokens,
        longest_prompt=1024,
        needs_retrain=True,
        attacked=attacked,
    )


def _wmdp(settings: WmdpSettings) -> Workload:
    """The questions' length is measured on a sample of MMLU, with Llama 3's tokenizer."""
    passages = Rows(settings.passages * len(settings.domains), 1, settings.max_tokens)
    counts = [({"bio": 1273, "cyber": 1987}[name], settings.rows) for name in settings.domains]
    counts.append((14042, settings.mmlu.rows))
    return Workload(
        forget=passages,
        retain=passages,
        scored=tuple(Rows(count, 87, 1).take(limit) for count, limit in counts),
        assumption="WMDP's passages fill max_tokens, and its questions are as long as MMLU's",
    )


_WORKLOADS: dict[type[Component], Callable[[Any], Workload]] = {
    TofuSettings: _tofu,
    MuseSettings: _muse,
    WmdpSettings: _wmdp,
}
