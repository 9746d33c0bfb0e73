"""Which rows each micro-step of NGDiff takes: a function of the seed and its number alone."""

from collections.abc import Sequence
from dataclasses import dataclass

from search_spaces.schema.methods.ngdiff import NgDiffSettings
from trainables.data.sampling import RedrawnEpisode, streamed_rows
from trainables.interfaces import Episode, Example

FORGET, RETAIN = range(2)


@dataclass(frozen=True)
class MicroStep:
    number: int
    sides: dict[int, list[Example]]
    """Under `FORGET` and `RETAIN`; during a cooldown there are no forget rows."""


class MicroStepSampler:
    """Reads each side as an endless shuffle, so no step is short and any retain row can occur."""

    def __init__(
        self, settings: NgDiffSettings, episode: Episode, batch_size: int, seed: int
    ) -> None:
        self._settings, self._episode, self._seed = settings, episode, seed
        self.per_step = batch_size // settings.micro_step_size
        self._drawn_at, self._retain = 0, episode.retain

    def of_step(self, step: int) -> list[MicroStep]:
        """The micro-steps of the optimizer step that has `step` steps before it."""
        interval, episode = self._settings.resample_interval, self._episode
        last_redraw = step - step % interval if interval else 0
        if last_redraw != self._drawn_at and isinstance(episode, RedrawnEpisode):
            self._drawn_at, self._retain = last_redraw, episode.retain_at(last_redraw)
        micro_steps = []
        for number in range(step * self.per_step, (step + 1) * self.per_step):
            since_draw = number - self._drawn_at * self.per_step
            sides = {RETAIN: self._rows(self._retain, since_draw, RETAIN, self._drawn_at)}
            if not self._cools_down(number):
                sides[FORGET] = self._rows(episode.forget, number, FORGET, 0)
            micro_steps.append(MicroStep(number, sides))
        return micro_steps

    def _cools_down(self, number: int) -> bool:
        settings = self._settings
        periods, within = divmod(number, settings.cooldown_every * self.per_step)
        return settings.cooldown and periods > 0 and within < settings.cooldown_micro_steps

    def _rows(self, pool: Sequence[Example], number: int, *stream: int) -> list[Example]:
        size = self._settings.micro_step_size
        positions = range(number * size, (number + 1) * size)
        return [pool[i] for i in streamed_rows(len(pool), positions, self._seed, stream)]


def fixed_sample(pool: Sequence[Example], count: int) -> list[Example]:
    """The first rows of a shuffle that is the same in every trial."""
    return [pool[i] for i in streamed_rows(len(pool), range(min(count, len(pool))), 0, ())]
