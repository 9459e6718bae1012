"""A raw FlowCam run: a `.lst` that says where each particle lies in the run's collages, and a summary."""

import itertools
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, partial

from ndsb.datasets.files.locations import File, open_stream, read_picture, read_text
from ndsb.datasets.files.trees import Tree, beside, printable
from ndsb.datasets.images.decoding import Picture, UnreadableImage
from ndsb.datasets.records import Record, failed_record
from ndsb.datasets.samples import Sample
from ndsb.datasets.sources.source import Contents, Source
from ndsb.support.dates import from_iso
from ndsb.support.tables import LONGEST_LINE, decoded

BOX = ("image_x", "image_y", "image_w", "image_h")
SUMMARY, SETTINGS = "_run_summary.txt", ".ctx"
ENDINGS = (".lst", ".txt", ".edg", ".cla", ".csv", "_summary.csv", SUMMARY, SETTINGS)  # of a run's own files
BACKGROUND = "cal_image_000001.tif"
_COLLAGE = re.compile(r"(?!cal_image|rawfile).*\d{6}\.tiff?", re.IGNORECASE)
_NUMBER = r"(\d+(?:[.,]\d+)?)"


class FlowCam(Source):
    def recognise(self, contents: Contents) -> list[str]:
        tree, lists = contents.tree, dict[str, list[str]]()
        for name in contents.others:
            if name.lower().endswith(".lst") and _is_list(tree.file(name)):
                lists.setdefault(posixpath.dirname(name), []).append(name)
        runs = []
        for found in lists.values():
            # A list with no summary of its own is a selection that was saved from the run.
            runs += (whole := [name for name in found if tree.has(name[:-4] + SUMMARY)] or found)
            contents.leave_out(sorted({*found} - {*whole}), "for listing a part of a FlowCam run again")
        for name in contents.others:  # Without its list, a run is still no folder of organisms.
            is_of_a_run = name.endswith((SUMMARY, SETTINGS)) and tree.has(beside(name, BACKGROUND))
            if is_of_a_run and (folder := posixpath.dirname(name)) not in lists:
                lists[folder] = []
                runs.append(name)
        if runs:
            contents.take([run.rpartition(".")[0] + ending for run in runs for ending in ENDINGS])
            inside = [name for name in contents.images if posixpath.dirname(name) in lists]
            contents.take([name for name in inside if _COLLAGE.fullmatch(posixpath.basename(name))])
            contents.leave_out(contents.left(inside), "for being a FlowCam run's masks, backgrounds or copies")
        return runs

    def records(self, contents: Contents, index: str) -> Iterator[Record]:
        tree, reading, stem = contents.tree, contents.reading, index[:-4]
        if not index.lower().endswith(".lst"):
            run = contents.folder_sample(posixpath.dirname(index)) or posixpath.dirname(index)
            yield failed_record(run, "the FlowCam run has no .lst file that names its fields")
            return
        if not contents.wants(run := contents.short_name(index)):
            return
        sample, count = reading.prefix + run, 0
        reading.sample_folders.setdefault(sample, set()).add(tree.title)
        reading.tables.append(tree.file(index).location)
        collages: dict[str, File | None] = {}
        for count, row in enumerate(_rows(tree, index), 1):
            try:
                id_, box = f"{sample}_{int(row['id']):05}", tuple(int(row[key]) for key in BOX)
                collage = row["collage_file"]
            except (KeyError, ValueError):
                reason = "its row of the .lst file is damaged or lacks a field"
                yield failed_record(f"{sample}, particle {count}", reason, None, sample)
                continue
            if collage not in collages:
                collages[collage] = tree.find(beside(index, printable(collage).replace("\\", "/").rpartition("/")[2]))
            if file := collages[collage]:
                time = from_iso(row.get("timestamp", ""))  # The instrument's clock names no zone.
                size = _stated(f"^{_NUMBER}$", row.get("cal_const", "")) or None
                read = partial(_read_particle, file, box)
                yield Record(id_, None, sample, read, file.stamp, time=time, pixel_size=size)
            else:
                yield failed_record(id_, f"its collage {collage!r} is not there", None, sample)
        numbered, used = (f"{stem}_{number:06}.tif" for number in itertools.count(1)), {*collages.values()}
        unused = [name for name in itertools.takewhile(tree.has, numbered) if tree.file(name) not in used]
        contents.note("Collages in {} left out because their run's list has no particle in them", unused)
        summary, settings = (read_text(tree.find(stem + ending)) for ending in (SUMMARY, SETTINGS))
        reading.samples[sample] = _sample(summary, settings, count)


def _is_list(file: File) -> bool:
    with suppress(OSError), open_stream(file) as stream:
        return b"\nnum-fields|" in stream.read(64)
    return False


def _rows(tree: Tree, index: str) -> Iterator[dict[str, str]]:
    """A row with too few or too many cells is empty."""
    with decoded(open_stream(tree.file(index)), tree.title_of(index)) as text:
        lines = filter(None, (line.strip() for line in iter(partial(text.readline, LONGEST_LINE), "")))
        count = "".join(itertools.islice(lines, 1, 2)).partition("|")[2]
        fields = [line.partition("|")[0] for line in itertools.islice(lines, int(count) if count.isdecimal() else 0)]
        for cells in (line.split("|") for line in lines):
            yield dict(zip(fields, cells, strict=True)) if len(cells) == len(fields) else {}


def _stated(pattern: str, text: str) -> float | None:
    found = re.search(pattern, text, re.IGNORECASE | re.MULTILINE)
    return float(found[1].replace(",", ".")) if found else None


def _sample(summary: str, settings: str, count: int) -> Sample:
    if not (volume := _stated(rf"Fluid Volume Imaged:\s*{_NUMBER}\s*ml", summary)):
        return Sample(reason=f"no *{SUMMARY} states the Fluid Volume Imaged; give it with --samples")
    if (counted := _stated(r"Particle Count:\s*(\d+)\s*$", summary)) not in (None, count):
        return Sample(
            reason=f"the .lst file has {count:,} of the {counted:,.0f} particles counted in {volume:g} mL; "
            "if the others were deleted on purpose, give that volume with --samples"
        )
    dilution = _stated(rf"^SampleDilution={_NUMBER}", settings)
    if _stated(r"^UseDilutionCalculation=(\d)", settings) and dilution not in (None, 1):
        return Sample(
            reason=f"the run imaged {volume:g} mL at a dilution of {dilution:g}; "
            "give the volume of water that this stands for with --samples"
        )
    return Sample(volume, reason="")


@lru_cache(maxsize=4)
def _collage(file: File, colour: bool) -> Picture:
    return read_picture(file.location, colour)


def _read_particle(file: File, box: tuple[int, ...], colour: bool = True) -> Picture:
    collage, (x, y, width, height) = _collage(file, colour), box
    if min(x, y, width - 1, height - 1) < 0 or x + width > collage.shape[1] or y + height > collage.shape[0]:
        raise UnreadableImage("the .lst file puts it outside its collage")
    return collage[y : y + height, x : x + width].copy()


SOURCE = FlowCam()
