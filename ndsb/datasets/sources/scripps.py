"""Scripps Plankton Cameras, and what SPCConvert makes of their images."""

import re

from ndsb.datasets.sources.source import Contents, Named, Source

# The camera, the Unix time in seconds or microseconds, and then the frame and the place in it.
_NAME = re.compile(r"(SPC[\w-]*?|[A-Za-z]\w*)-(1\d{9})(\d{6})?((?:-\d+)+)[_.]", re.ASCII)
FEWEST_FIELDS = 5  # after the time, for a camera whose name does not tell
_TWIN = re.compile(r"(.*)_(binary|rawcolor)\.\w+")
# SPCConvert turns the folder X into X_static_html/images/00000, 02000 and so on. Those are pages, not samples.
_PAGE = re.compile(r"(.*?)(?:^|/)images/\d{5,}")
CONVERTED = "_static_html"


class Scripps(Source):
    def recognise(self, contents: Contents) -> list[str]:
        twins = [
            found for name in contents.images if ("_bin" in name or "_raw" in name) and (found := _TWIN.fullmatch(name))
        ]
        if not twins:
            return []
        stems = {name.rpartition(".")[0] for name in contents.images}
        # Some labs keep only the raw colours, which then are the image.
        extra = [twin[0] for twin in twins if twin[1] in stems or (twin[2] == "binary" and self.read_name(twin[0]))]
        contents.leave_out(extra, "for being SPCConvert's masks and second versions")
        converted = {_unconverted(twin[1]) for twin in twins if CONVERTED in twin[1]}
        originals = [n for n in contents.images if CONVERTED not in n and n.rpartition(".")[0] in converted]
        contents.leave_out(originals, "for being counted as SPCConvert has converted them")
        return []

    def read_name(self, name: str) -> Named | None:
        folder, _, file = name.rpartition("/")
        found = "-1" in file and _NAME.match(file)
        if not found or not (found[1].startswith("SPC") or found[4].count("-") >= FEWEST_FIELDS):
            return None
        page = _PAGE.fullmatch(folder)
        return Named(int(found[2]) + int(found[3] or 0) / 1e6, folder=page[1] if page else None)


def _unconverted(stem: str) -> str:
    return f"{stem.rpartition(CONVERTED)[0]}/{stem.rpartition('/')[2]}"


SOURCE = Scripps()
