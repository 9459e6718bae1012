"""Finding the files that a table lists. Tables outlive the folders that they were made in."""

from collections.abc import Callable
from functools import cached_property, reduce
from itertools import islice

from ndsb.datasets.files.trees import beside
from ndsb.datasets.records import is_image
from ndsb.datasets.sources.source import Contents
from ndsb.errors import UserError
from ndsb.support.wording import name_some

ROWS_TRIED = 100


class Finder:
    """One way serves a whole table, so that a namesake never fills a gap."""

    def __init__(self, contents: Contents, table: str, paths: list[str], samples: list[str]) -> None:
        self._contents, self._tree, self._table, self._paths = contents, contents.tree, table, paths
        self._first = list(islice((row for row in zip(paths, samples, strict=True) if is_image(row[0])), ROWS_TRIED))
        self._dropped = 0  # leading folders, in the last path that was found without them

    def way(self) -> Callable[[str, str], str]:
        """From a row's path and sample to the name that its file has, or should have."""
        ways = self._as_written, self._without_leading_folders, self._further_down
        return next((way for way in ways if any(self._tree.has(way(*row)) for row in self._first)), self._as_written)

    def _as_written(self, path: str, sample: str) -> str:
        return beside(self._table, path)

    def _without_leading_folders(self, path: str, sample: str) -> str:
        parts = path.replace("\\", "/").split("/")
        names = [beside(self._table, "/".join(parts[start:])) for start in range(len(parts))]
        self._dropped = next((n for n in range(1, len(parts)) if self._tree.has(names[n])), self._dropped)
        return names[min(self._dropped, len(parts) - 1)]

    def _further_down(self, path: str, sample: str) -> str:
        """For bare file names, and for the ids that `predict` gave to the images of a folder beside the table."""
        if len(self._homes) == 1 and is_image(path):
            return self._homes[0] + beside("", path)
        names = self._names_ending.get(path := beside("", path), [beside(self._table, path)])
        if len(names) > 1 and len(names := self._names_ending.get(f"{sample}/{path}", names)) > 1:
            raise UserError(
                f"{path} in {self._tree.title_of(self._table)} could be any of {name_some(names)}. "
                "Write its folder too, or name the images' folder and give the table with --labels."
            )
        return names[0]

    @cached_property
    def _names_ending(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        lengths = {beside("", path).count("/") + more for path in self._paths for more in (1, 2)}
        for name in self._contents.images:
            parts = name.split("/")
            for length in (length for length in lengths if length <= len(parts)):
                names.setdefault("/".join(parts[-length:]), []).append(name)
        return names

    @cached_property
    def _homes(self) -> list[str]:
        """The folders that hold every path that is found anywhere."""
        paths = {beside("", path) for path in self._paths} & self._names_ending.keys()
        homes = ({name.removesuffix(path) for name in self._names_ending[path]} for path in paths)
        return sorted(reduce(set.intersection, homes, next(homes, set())))
