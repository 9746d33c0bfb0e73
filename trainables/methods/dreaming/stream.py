"""The memory of full Sleep in a continual stream, where it outlasts every episode."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from search_spaces.errors import BadInput
from search_spaces.schema.methods.dreaming.full_sleep import FullSleepSettings
from trainables.interfaces import Continuation, Episode, Example
from trainables.method import Advance, Context, State
from trainables.methods.dreaming.inner_trials import Dream
from trainables.methods.dreaming.reading import check_batches, read, waking_sleep
from trainables.methods.dreaming.stream_tasks import hold_out, practice_on
from trainables.self_edits import Practice
from trainables.store.hashing import digest

_MEMORY = "memory."


class Stream:
    """Reads each episode into one `Sleep`, in two parts, between which the model dreams.

    The first part leaves out some questions, so that they can reward dreams. The second is those
    questions and the rewarded dreams. Without dreaming, the first part is the whole episode.
    """

    def __init__(self, context: Context, settings: FullSleepSettings) -> None:
        self._context, self._settings = context, settings
        self.sleep = waking_sleep(context, settings)
        self.key = ""
        """A hash of all the rows that the memory has read."""

    def begin(self, episode: Episode, state: State | None) -> tuple[Practice, State | None]:
        """Returns what to dream about, and the part of `state` that is not the stream's."""
        self._first, self._held = _parts(self._settings, episode, self._context.seed)
        self._dreamed: list[Example] = []
        asked = episode.reward_queries or self._held
        practice = practice_on(self._first, asked, self._context.model.chat)
        if not state:
            return practice, None
        saved = state.rank_state["stream"]
        memory = {k: v for k, v in state.weights.items() if k.startswith(_MEMORY)}
        self.sleep.begin(Episode(learn=self._first), State(memory, saved["sleep"]))
        self.key, self._dreamed = saved["key"], [self._row(*texts) for texts in saved["dreamed"]]
        others = {k: v for k, v in state.weights.items() if k not in memory}
        return practice, replace(state, weights=others)

    def read_first(self) -> Advance:
        return self._read(self._first)

    def keep(self, dreams: Sequence[Dream]) -> None:
        rows = (row for dream in dreams if dream.edit for row in dream.edit.rows)
        self._dreamed += [self._row(row.question, row.answer) for row in rows]

    def read_second(self) -> Advance:
        rows = (*self._held, *dict.fromkeys(self._dreamed))
        advance = self._read(rows) if rows else Advance()
        return replace(advance, logged=advance.logged | {"dreamed_rows": len(set(self._dreamed))})

    def added_to(self, state: State) -> State:
        sleep = self.sleep.state()
        dreamed = [[row.question, row.answer] for row in self._dreamed]
        saved = {"sleep": sleep.rank_state, "key": self.key, "dreamed": dreamed}
        return State({**state.weights, **sleep.weights}, state.rank_state | {"stream": saved})

    def _row(self, question: str, answer: str) -> Example:
        """A dreamed row: a line of text, or a question like the first that has this answer."""
        if not question:
            return Continuation("", answer)
        rows = (row for row in self._first if not isinstance(row, Continuation))
        return replace(next(row for row in rows if row.answer == answer), question=question)

    def _read(self, rows: tuple[Example, ...]) -> Advance:
        self.key = digest(self.key, rows)
        advance = read(self.sleep, rows, self._settings.wake.epochs)
        # A round logs a `reward` of its own.
        logged = {"imitation_reward" if k == "reward" else k: v for k, v in advance.logged.items()}
        return replace(advance, logged=logged)


def check_stream(settings: FullSleepSettings, episodes: Iterable[Episode]) -> None:
    if settings.shuffle_tasks:
        raise BadInput("method.shuffle_tasks needs a benchmark of tasks to adapt to; remove it")
    for number, episode in enumerate(episodes, 1):
        first, held = _parts(settings, episode, 0)
        for rows in filter(None, (first, held)):
            check_batches(settings, f"a part of episode {number}", len(rows), level=0)
        has_text = any(isinstance(row, Continuation) for row in first)
        if settings.dreaming and not (held or episode.reward_queries or has_text):
            raise BadInput(
                f"episode {number} has {len(first)} rows, too few to hold some out as the reward "
                "of dreams; give it four or more"
            )


def _parts(
    settings: FullSleepSettings, episode: Episode, seed: int
) -> tuple[tuple[Example, ...], tuple[Example, ...]]:
    return hold_out(episode, seed) if settings.dreaming else (episode.learn, ())
