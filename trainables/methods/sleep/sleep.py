"""Sleep (Language Models Need Sleep, arXiv 2606.03979): compute, consolidate, update."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from search_spaces.schema.methods.sleep.sleep import SleepSettings
from search_spaces.schema.sweep import CellSettings
from trainables.interfaces import Continuation, Episode, Example, Prompt
from trainables.method import Advance, Context, State
from trainables.methods.sleep.consolidation import Consolidation, ConsolidationResult, encoder_data
from trainables.methods.sleep.memory import Growth
from trainables.methods.sleep.memory_levels import MemoryLevels
from trainables.methods.sleep.prompts import Reservoir, prompt_of
from trainables.modeling.forward.packing import Ids

# The most of an epoch's consolidations that the report lists; a long text has thousands.
_MAX_TABLE_ROWS = 32


class Sleep(MemoryLevels):
    """Memory levels, each of which is consolidated into the next slower one before its update.

    Consolidation preserves the model's answers to its prompts, so a row may become a prompt only
    once it has been learned. A question becomes one when its episode ends. A chunk of text does
    when the fastest level has taken it in for the last time. A frozen teacher is renewed at those
    moments, so it has learned the row behind every prompt that it is asked.
    """

    schema = SleepSettings
    settings: SleepSettings

    def __init__(self, context: Context, **settings: Any) -> None:
        super().__init__(context, **settings)
        try:
            self._consolidation = Consolidation(context, self.memory, self.settings)
        except BaseException:
            self.close()  # The model outlives the trial.
            raise
        self._prompts = Reservoir(self.settings.kept_prompts, context.seed)
        self._pending: list[Ids] = []
        self._counts = {"consolidations": 0, "consolidations_when_full": 0}
        self._table: list[dict[str, Any]] = []

    @classmethod
    def check(cls, settings: CellSettings, episodes: Sequence[Episode]) -> dict[str, Any]:
        super().check(settings, episodes)
        return encoder_data(SleepSettings(**settings.method.arguments))

    def begin(self, episode: Episode, state: State | None = None) -> None:
        # Checkpoints from before there was a frozen teacher lack the key.
        if state and (teacher := state.rank_state["sleep"].get("teacher")):
            self.memory.load(teacher)
            self.memory.freeze_teacher()
        super().begin(episode, state)
        if state:
            saved = state.rank_state["sleep"]
            self._prompts.offered, self._prompts.kept = saved["offered"], list(saved["kept"])
            self._pending, self._counts = list(saved["pending"]), dict(saved["counts"])

    def advance(self) -> Advance:
        self._table = []
        advance = super().advance()
        if self._step == len(self._rates):
            questions = (row for row in self._rows if not isinstance(row, Continuation))
            self.keep_prompts(prompt_of(self.context.model.chat, row) for row in questions)
        logged = advance.logged | {key: float(count) for key, count in self._counts.items()}
        logged["experts"] = sum(map(self.memory.expert_count, range(len(self.memory.levels))))
        for key in ("divergence_before", "divergence_after", "reward"):
            if values := [row[key] for row in self._table if row[key] is not None]:
                logged[key] = sum(values) / len(values)
        stride = math.ceil(len(self._table) / _MAX_TABLE_ROWS)
        exhibits = {"consolidations": self._table[::stride]} if stride else {}
        return replace(advance, logged=logged, exhibits=exhibits)

    def after_batch(self, rows: Sequence[Example], last_epoch: bool) -> None:
        chat, due = self.context.model.chat, self.due_levels()
        for level in due:
            if level < len(self.memory.levels) - 1:
                prompts = self._prompts.kept or [chat.prompt(Prompt("", plain=True))]
                seed = self.context.seed, self.batches, level
                interval = self.settings.active_intervals[level]
                # At the peak rate it would outweigh the small updates that end a schedule.
                rate = fmean(self._rates[: self._step][-interval:])
                growth, learned = self._growth(level), self.recent_rows(interval)
                result = self._consolidation.run(level, prompts, seed, rate, growth, learned)
                self._record(result, growth)
            self.memory.update(level)
        if last_epoch:
            self._pending += [prompt_of(chat, r) for r in rows if isinstance(r, Continuation)]
        if 0 in due:
            self.keep_prompts(self._pending)
            self._pending = []

    def keep_prompts(self, prompts: Iterable[Ids]) -> None:
        """Let later consolidations preserve what the model now answers to these prompts."""
        offered = self._prompts.offered
        self._prompts.offer(prompts)
        if self.settings.teacher == "frozen" and self._prompts.offered > offered:
            self.memory.freeze_teacher()

    def state(self) -> State:
        state, prompts = super().state(), self._prompts
        saved: dict[str, Any] = {"offered": prompts.offered, "kept": prompts.kept}
        saved |= {"pending": self._pending, "counts": self._counts}
        saved |= {"teacher": self.memory.teacher_weights()}
        return State(state.weights, state.rank_state | {"sleep": saved})

    @property
    def _active_experts(self) -> int | None:
        return self.settings.active_experts

    def _growth(self, level: int) -> Growth:
        """Which expert this batch's consolidation out of `level` trains."""
        settings = self.settings
        own, slower = settings.active_intervals[level : level + 2]
        is_first_of_later_episode = self._step <= own and self._step < self.batches
        if settings.reset == "branch" and is_first_of_later_episode:
            return Growth.BRANCH_OR_NEWEST
        if settings.new_expert == "each_consolidation":
            return Growth.NEW_OR_OLDEST
        is_first_of_interval = (self.batches - 1) % slower < own
        return Growth.NEW_OR_NEWEST if is_first_of_interval else Growth.NEWEST

    def _record(self, result: ConsolidationResult, growth: Growth) -> None:
        transfer = result.transfer
        retrained = transfer.slot is not None and not transfer.new
        full = retrained and growth is not Growth.NEWEST
        age = "oldest" if growth is Growth.NEW_OR_OLDEST else "newest"
        self._counts["consolidations"] += 1
        self._counts["consolidations_when_full"] += full
        row = {
            "number": self._counts["consolidations"],
            "batch": self.batches,
            "level": transfer.level + 1,
            "into": "new expert" if transfer.new else f"{age} expert" if retrained else "branch",
            "divergence_before": result.divergence_before,
            "divergence_after": result.divergence_after,
            "reward": result.reward,
        }
        self._table.append(row)
