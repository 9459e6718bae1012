"""Filling in a page's template."""

from pathlib import Path, PureWindowsPath
from typing import Any

import jinja2


def write_page(path: Path, template: str, package: str = __package__, **values: Any) -> None:
    """The templates of `package` may use the frame and the charts that are here."""
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name, ".") for name in (package, __package__)]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(commas="{:,.0f}".format, percent=_percent)
    path.write_bytes(environment.get_template(template).render(values).encode(errors="replace"))


def without_place(name: str) -> str:
    """Only the end of a whole path, since a page is passed on to others."""
    path = PureWindowsPath(name)  # It reads both kinds of slash.
    return "/".join(path.parts[1:][-2:]) if path.root else name


def _percent(share: float, decimals: int = 0) -> str:
    """Rounding never turns a small chance into none, or a large one into certainty."""
    least = 0.01 / 10**decimals
    if 0 < share < least:
        return f"<{least:.{decimals}%}"
    return f">{1 - least:.{decimals}%}" if 1 - least < share < 1 else f"{share:.{decimals}%}"
