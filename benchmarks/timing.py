"""Timing on a noisy machine: warm up, take turns, and use medians."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

Job = Callable[[], object]

ROUNDS, SECONDS_A_TURN = 5, 0.25
# Idle threads spin for a while, which would slow whoever is next.
PAUSE = 0.1
CLOCK = time.perf_counter


def turn(job: Job) -> float:
    """The median seconds of one call, over a short spell."""
    time.sleep(PAUSE)
    times: list[float] = []
    while sum(times) < SECONDS_A_TURN:
        start = CLOCK()
        job()
        times.append(CLOCK() - start)
    return statistics.median(times)


def alternate(jobs: dict[str, Job], rounds: int = ROUNDS) -> dict[str, float]:
    turns = [{name: turn(job) for name, job in jobs.items()} for _ in range(rounds)]
    return {name: statistics.median(times[name] for times in turns) for name in jobs}


def contenders(jobs: dict[str, Job]) -> dict[str, Job]:
    """Warm the jobs up, and drop those that a first trial shows to be far from the fastest."""
    for job in jobs.values():
        job()
    trial = {name: turn(job) for name, job in jobs.items()}
    return {name: job for name, job in jobs.items() if trial[name] < 1.25 * min(trial.values())}


class Row(NamedTuple):
    work: str
    ours: str
    peer: str
    ratio: float  # above 1 is in our favour
    target: float

    def __str__(self) -> str:
        verdict = "met" if self.ratio >= self.target else "**missed**"
        return f"| {self.work} | {self.ours} | {self.peer} | {self.ratio:.2f} | {self.target:.3g}, {verdict} |"
