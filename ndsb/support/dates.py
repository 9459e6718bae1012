"""Dates as people write them, and as we do. Times are Unix seconds; one that names no zone is taken as UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

HOUR, DAY, WEEK = 3600, 86_400, 7 * 86_400
DAY_FIRST, MONTH_FIRST, CLEAR = "day first", "month first", "clear"
_CLOCK = re.compile(r"(?i)[ T,]+(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)? *([ap]m)? *(z|utc|gmt|[+-]\d\d(?::?\d\d)?)?$")
_FORMS = {
    CLEAR: ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
    DAY_FIRST: ("%d %m %Y",),
    MONTH_FIRST: ("%m %d %Y",),
}
_EPOCH = datetime.fromtimestamp(0, UTC)


def from_iso(text: str) -> float | None:
    with suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    return None


def readings(cell: str) -> dict[str, float]:
    """The time that `cell` means, for each order of day and month in which it makes sense."""
    if (time := from_iso(cell)) is not None:
        return {CLEAR: time}
    found, clock = {}, "00:00:00Z"
    if written := _CLOCK.search(cell):
        hour, minute, second, half, zone = (part or "" for part in written.groups())
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
        cell = cell[: written.start()]
        clock = f"{hours:02}:{minute}:{second or '00'}{zone if zone[1:2].isdigit() else 'Z'}"
    words = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3", " ".join(re.findall(r"\w+", cell)))
    for order, forms in _FORMS.items():
        for form in forms:
            with suppress(ValueError):
                day = datetime.strptime(words, form).date()
                found[order] = datetime.fromisoformat(f"{day}T{clock}").timestamp()
    return found


def moment(seconds: float) -> datetime:
    """Windows' own conversion fails before 1970."""
    return _EPOCH + timedelta(seconds=seconds // 1)


@lru_cache(maxsize=64)
def written(seconds: float | None) -> str:
    return "" if seconds is None else f"{moment(seconds):%Y-%m-%dT%H:%M:%SZ}"
