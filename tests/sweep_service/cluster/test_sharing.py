"""Sweeps that keep their workers, on a simulated cluster with a simulated clock."""

import random
from dataclasses import dataclass, field
from itertools import pairwise

import pytest

from sweep_service.cluster.sharing import ClusterShare


class Board(dict):
    read, write = dict.copy, dict.__setitem__

    def remove(self, name):
        self.pop(name, None)


@dataclass
class Driver:
    """It always has a trial of `gpus` to run, and passes a trial's GPUs on to the next."""

    share: ClusterShare
    gpus: int
    arrives: int
    ends: list = field(default_factory=list)
    is_waiting: bool = False
    starts: list = field(default_factory=list)


def simulate(total, *sweeps, seconds=3000, trial=40, lost=0):
    """`sweeps` are (GPUs of a trial, second of arrival). `lost` GPUs go to another program."""
    board, now, chance = Board(), 0, random.Random(0)
    drivers = [
        Driver(ClusterShare(board, str(n), 120, lambda: now), *sweep)
        for n, sweep in enumerate(sweeps)
    ]
    free = total - lost
    for now in range(seconds):
        for driver in chance.sample(drivers, len(drivers)):  # Ray keeps no order either.
            if now < driver.arrives:
                continue
            size = driver.gpus / total
            free += driver.gpus * driver.ends.count(now)
            driver.ends = [end for end in driver.ends if end > now]
            driver.share.update(len(driver.ends) * size, size * driver.is_waiting)
            driver.is_waiting |= not driver.share.must_give_way(size)
            if driver.is_waiting and free >= driver.gpus:
                free, driver.is_waiting = free - driver.gpus, False
                driver.ends.append(now + trial + chance.randrange(trial))
                driver.starts.append(now)
    return drivers


def longest_gap(driver, seconds=3000):
    times = [driver.arrives, *driver.starts, seconds]
    return max(later - earlier for earlier, later in pairwise(times))


@pytest.mark.parametrize(("total", "expected"), [(8, [4, 4]), (2, [1, 1]), (3, [1, 2])])
def test_a_late_sweep_gets_half_of_a_full_cluster(total, expected):
    drivers = simulate(total, (1, 0), (1, 100), seconds=600)
    assert sorted(len(driver.ends) for driver in drivers) == expected


@pytest.mark.parametrize(
    ("total", "sizes"), [(1, [1, 1]), (4, [1, 4]), (4, [4, 1]), (4, [3, 2]), (1, [1, 1, 1])]
)
def test_sweeps_that_do_not_fit_side_by_side_take_turns(total, sizes):
    drivers = simulate(total, *((size, 50 * n) for n, size in enumerate(sizes)), seconds=1500)
    # For each sweep: its wait, and the longest trial.
    assert max(longest_gap(driver, 1500) for driver in drivers) <= len(sizes) * (120 + 80)


def test_a_sweep_that_can_never_be_placed_does_not_hold_up_the_other():
    small, wide = simulate(4, (1, 0), (4, 0), lost=1)
    assert wide.starts == []
    # Alone, it would start a trial on each of 3 GPUs every 60 seconds.
    assert len(small.starts) > 0.75 * 3 * 3000 / 60


def test_the_claim_of_a_dead_driver_lapses_and_one_of_another_release_is_passed_over():
    board, now = Board(), 0
    dying, living = (ClusterShare(board, name, 1, lambda: now) for name in "ab")
    gives_way = []
    for now in (5, 6, 60, 70):
        if now < 60:
            board["odd"] = f"[{now}]"
            dying.update(held=0, wanted=1)
        living.update(held=1, wanted=0)
        gives_way.append(living.must_give_way(1))
    # At first sight, the claim could be that of a driver which died long ago.
    assert gives_way == [False, True, True, False]
    living.leave()
    assert board == {}
