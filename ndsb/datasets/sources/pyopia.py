"""PyOPIA's export: an EcoTaxa table of bare file names, beside a folder for each class."""

import posixpath
import re

from ndsb.datasets.records import Annotation
from ndsb.datasets.sources.ecotaxa import EcoTaxa
from ndsb.datasets.sources.source import Contents, Named
from ndsb.support.dates import from_iso

TABLE, STATISTICS = "ecotaxa_particle_statistics.tsv", "particle_statistics.csv"
_NAME = re.compile(r"(?:.*/)?D(\d{8}T\d{6}\.\d+)-PN\d+\.\w+", re.ASCII)


class PyOpia(EcoTaxa):
    goes_first = True

    def recognise(self, contents: Contents) -> list[str]:
        statistics = [name for name in contents.others if posixpath.basename(name) == STATISTICS]
        contents.take(statistics)
        if contents.reading.labelled:
            contents.note(
                "PyOPIA fills its class folders with its own guesses, so check those in {} beside", statistics
            )
        return super().recognise(contents)

    def is_table(self, contents: Contents, name: str) -> bool:
        return posixpath.basename(name) == TABLE

    def label(self, annotation: Annotation, folder: str) -> str | None:
        return super().label(annotation, folder) or folder.partition("/")[0] or None

    def read_name(self, name: str) -> Named | None:
        found = "-PN" in name and _NAME.fullmatch(name)
        return Named(time) if found and (time := from_iso(found[1])) else None


SOURCE = PyOpia()
