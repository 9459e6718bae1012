"""The volume of water in which an Imaging FlowCytobot looked for a bin's images.

The syringe runs steadily, and the camera is blind ("inhibited") for a moment after each trigger.
"""

import math
import re
from contextlib import suppress

import numpy as np

from ndsb.datasets.files.locations import File, read_text
from ndsb.datasets.images.decoding import UnreadableImage
from ndsb.datasets.samples import Sample

MILLILITRES_A_SECOND = 0.25 / 60
TOLERANCE = 0.02
# A run goes on after its last trigger, but hardly for more than this many mean waits.
LONGEST_WAIT = 10

# In seconds.
LONGEST_RUN = 2 * 3600  # A syringe lasts 20 minutes,
LONGEST_FAST_RUN = 11 * 60  # or 10 at twice the speed.
LONGEST_LAG = 10  # between two clocks that time one trigger
LONGEST_INHIBIT = 5  # after an ordinary trigger
LEAST_INHIBIT, LEAST_INHIBIT_OF_REFITTED = 0.073, 0.05  # in the old schema

# Bins' names sort by time. These are IFCB5's from 1 June 2015 on.
REFITTED = ("IFCB5_2015_152", "IFCB5_9")
NEW_TIMES = (1, 22, 23)  # the `.adc`'s own clock, the run time, the inhibit time
OLD_TIMES = (0, 1, 7, 8)  # the trigger; when its processing ended, the wait for it began, and its frame was grabbed


def volume_of(header: File | None, adc_rows: list[str], is_old: bool, name: str) -> Sample:
    """`name` is the bin's."""
    if is_old:
        return _sample(_old_look_time(adc_rows, name), "the .adc file holds no usable times")
    try:
        text = read_text(header)
    except UnreadableImage as error:
        return Sample(reason=f"no run time from the .hdr file: {error}")
    stated = _number(text, r"run ?time"), _number(text, r"inhibit ?time")
    run, inhibit = _new_times(adc_rows, *stated)
    if not text.strip() and not run > LONGEST_FAST_RUN:
        return Sample(reason="no .hdr file says how long and how fast the sample ran")
    if not (speed := _speed(text)) > 0:
        return Sample(reason="the sample ran fast, and the .hdr file has no usable RunFastFactor")
    reason = "missing or impossible times in the .hdr file (run {:g} s, inhibit {:g} s), and none usable in the .adc"
    return _sample(run - inhibit, reason.format(*stated), speed)


def _sample(seconds: float, reason: str, speed: float = 1) -> Sample:
    if 0 < seconds <= LONGEST_RUN:
        return Sample(MILLILITRES_A_SECOND * speed * float(seconds), reason="")
    return Sample(reason=reason)


def _number(header: str, key: str) -> float:
    with suppress(ValueError):
        if (found := re.search(rf"(?i)\b{key} ?[:=][ \t]*(\S+)", header)) and math.isfinite(value := float(found[1])):
            return value
    return math.nan


def _speed(header: str) -> float:
    is_fast = re.search(r"(?im)^runSampleFast:[ \t]*(?:true|1)\b", header)
    return (_number(header, "RunFastFactor") or 1) if is_fast else 1


def _new_times(rows: list[str], stated_run: float, stated_inhibit: float) -> tuple[float, float]:
    """The header's run and inhibit times, each unless the triggers contradict it. NaN where neither knows."""
    if not 0 <= stated_inhibit < stated_run <= LONGEST_RUN:
        stated_run = stated_inhibit = math.nan
    clock, run_times, inhibit_times = _times(rows, NEW_TIMES)
    if len(clock) < 2:
        return stated_run, stated_inhibit
    # An instrument may leave either column at zero.
    clock, run_times = clock if clock.any() else run_times, run_times if run_times.any() else clock
    lag = np.sort((run_times - clock)[:50])[min(len(clock), 50) // 2]
    is_carried_over = abs(lag) > LONGEST_LAG  # from the bin before, so perhaps in the header too
    run = _last_time(clock, abs(run_times - clock - lag) <= LONGEST_LAG) + (0 if is_carried_over else lag)
    if not 0 < run <= LONGEST_RUN:
        return stated_run, stated_inhibit
    inhibit = _inhibit_time(clock, inhibit_times) if inhibit_times.any() else stated_inhibit
    wait = 0 if is_carried_over else LONGEST_WAIT / len(clock)
    if not 1 - TOLERANCE <= stated_run / run <= 1 + TOLERANCE + wait:
        return run, inhibit
    return stated_run, inhibit if abs(stated_inhibit - inhibit) > TOLERANCE * (run - inhibit) else stated_inhibit


def _last_time(clock: np.ndarray, is_confirmed: np.ndarray) -> float:
    """The last that the other clock confirms, or a later one that follows from it by ordinary waits."""
    if not len(confirmed := np.flatnonzero(is_confirmed & (clock > 0) & (clock <= LONGEST_RUN))):
        return math.nan
    last = confirmed[-1]
    waits = np.diff(clock[last:])
    is_ordinary = (waits >= 0) & (waits <= LONGEST_LAG + LONGEST_WAIT * clock[last] / (last + 1))
    return clock[last + np.cumprod(is_ordinary).sum()]


def _inhibit_time(clock: np.ndarray, totals: np.ndarray) -> float:
    """Adds up the steps of the running total, with a usual one in place of each that is damaged."""
    steps, waits = np.diff(totals, prepend=0), np.diff(clock, prepend=0)
    usual = np.median(steps[steps > 0]) if (steps > 0).sum() > 2 else 0
    is_sound = (steps > -0.1) & (steps < max(LONGEST_INHIBIT, 3 * usual))
    # A long pause is real if there was time for it, and the total goes on from there.
    between_sound = np.append(is_sound[1:], False) & np.append(True, is_sound[:-1])
    is_sound |= between_sound & (steps > 0) & (steps <= waits)
    is_lost = (totals <= 0) & (np.maximum.accumulate(totals) > 0)
    is_sound &= ~is_lost & ~np.append(False, is_lost[:-1])
    return np.where(is_sound, steps, usual * (waits != 0)).sum()


def _old_look_time(rows: list[str], name: str) -> float:
    triggers, *times = _times(rows, OLD_TIMES)
    firsts = np.sort(np.unique(triggers, return_index=True)[1])
    ended, opened, grabbed = (np.where(time < 0, time + 24 * 3600, time)[firsts] for time in times)  # past midnight
    is_sound = (abs(ended - grabbed) <= LONGEST_LAG) & (opened <= grabbed + LONGEST_LAG)
    if 2 * is_sound.sum() > len(is_sound):
        opened, grabbed = opened[is_sound], grabbed[is_sound]
    if not len(grabbed):
        return math.nan
    least = LEAST_INHIBIT_OF_REFITTED if REFITTED[0] <= name < REFITTED[1] else LEAST_INHIBIT
    return grabbed[-1] - np.maximum(opened[1:] - grabbed[:-1], least).sum() - least


def _times(rows: list[str], columns: tuple[int, ...]) -> np.ndarray:
    """These columns, without the rows that are cut short or garbled in them."""
    if not rows:
        return np.zeros((len(columns), 0))
    try:
        values = np.loadtxt(rows, delimiter=",", usecols=columns, ndmin=2, comments=None)
    except ValueError:
        values = np.full((len(rows), len(columns)), np.nan)
        for number, row in enumerate(rows):
            with suppress(ValueError, IndexError):
                cells = row.split(",")
                values[number] = [float(cells[column]) for column in columns]
    return values[(abs(values) < 2**53).all(axis=1)].T
