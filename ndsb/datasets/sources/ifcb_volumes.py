"""The volume of water in which an Imaging FlowCytobot looked for a bin's images."""

import math
import re

from ndsb.datasets.files.locations import File, read_bytes
from ndsb.datasets.images.decoding import UnreadableImage
from ndsb.datasets.samples import Sample

MILLILITRES_A_SECOND = 0.25 / 60
LONGEST_RUN = 2 * 3600  # seconds; a syringe lasts 20 minutes
TIME_COLUMNS = slice(22, 24)
TOLERANCE = 0.02
# A run goes on after its last trigger, but hardly for more than this many mean waits.
LONGEST_WAIT = 10


def volume_of(header: File | None, adc_rows: list[str], is_old: bool) -> Sample:
    """From the header's run and inhibit times, unless those of the last trigger contradict them."""
    if is_old:
        return Sample(reason="an old-schema bin does not state its run time; give the volume with --samples")
    try:
        text = read_bytes(header.location).decode("latin-1") if header else ""
    except UnreadableImage as error:
        return Sample(reason=f"no run time from the .hdr file: {error}")
    found = [re.search(rf"(?im)^{key}:[ \t]*(\S+)", text) for key in ("runTime", "inhibitTime")]
    if not all(found):
        return Sample(reason="no .hdr file states the run and inhibit times")
    run, inhibit = _times([match[1] for match in found if match])
    if not _are_possible(run, inhibit):
        return Sample(reason=f"impossible times in the .hdr file: run {run:g} s and inhibit {inhibit:g} s")
    seconds = run - inhibit
    last_run, last_inhibit = _times(adc_rows[-1].split(",")[TIME_COLUMNS] if adc_rows else [])
    if _are_possible(last_run, last_inhibit):
        until_last = last_run - last_inhibit
        if not 1 - TOLERANCE <= seconds / until_last <= 1 + TOLERANCE + LONGEST_WAIT / len(adc_rows):
            seconds = until_last
    return Sample(MILLILITRES_A_SECOND * seconds, reason="")


def _times(cells: list[str]) -> tuple[float, float]:
    try:
        run, inhibit = map(float, cells)
    except ValueError:
        return math.nan, math.nan
    return run, inhibit


def _are_possible(run: float, inhibit: float) -> bool:
    return 0 <= inhibit < run <= LONGEST_RUN
