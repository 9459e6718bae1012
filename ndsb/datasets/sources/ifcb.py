"""Imaging FlowCytobot bins: a `.hdr`, a `.adc` that lists the images, and a `.roi` of their pixels."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ndsb.datasets.files.locations import File, read_span, read_text, size_of
from ndsb.datasets.files.trees import Tree
from ndsb.datasets.images.decoding import MAX_PIXELS, TOO_MANY_PIXELS, Picture, UnreadableImage
from ndsb.datasets.records import BinFacts, Block, Reading, Record, failed_record
from ndsb.datasets.samples import Place, Sample
from ndsb.datasets.sources.ifcb_volumes import volume_of
from ndsb.datasets.sources.source import Contents, Named, Source

BIN_SUFFIXES = (".adc", ".hdr", ".roi")
_BIN = r"IFCB\d+_\d{4}_\d{3}_\d{6}|D\d{8}T\d{6}_IFCB\d+"
_BIN_FILE = re.compile(rf"((?:.*/)?(?:{_BIN}))(?i:\.adc|\.hdr|\.roi)", re.ASCII)
_IMAGE = re.compile(rf"(?:.*/)?({_BIN})_(\d{{1,9}})(?:\.\w+)?", re.ASCII)

# In a `.adc`: the trigger, then the fields of a Box.
OLD_COLUMNS, NEW_COLUMNS = (0, 9, 10, 11, 12, 13), (0, 13, 14, 15, 16, 17)
LEAST_OVERLAP = 3
MAX_IMAGES = 1_000_000
OLDEST_FIX = 3600  # seconds
SET_ASIDE = {"beads", "skip"}  # the folders of calibration runs and rejected bins


class Box(NamedTuple):
    x: int
    y: int
    width: int
    height: int
    start: int  # in the `.roi`


class Ifcb(Source):
    def recognise(self, contents: Contents) -> list[str]:
        files = {name: stem for name in contents.others if (stem := bin_stem(name))}
        contents.take(files)
        # Any one of a bin's files stands for it.
        bins = list({stem: name for name, stem in reversed(files.items())}.values())[::-1]
        if contents.reading.labelled or contents.alone:
            return bins
        wrapper = "" if contents.route else contents.wrapper(contents.tree.names)

        def is_set_aside(name: str) -> bool:
            return not SET_ASIDE.isdisjoint((contents.route + name.removeprefix(wrapper)).lower().split("/")[:-1])

        exported = [name for name in contents.images if "IFCB" in name and is_set_aside(name) and bin_and_number(name)]
        contents.leave_out(exported, "for lying in a folder `beads` or `skip`", "Bins' images")
        aside = set(filter(is_set_aside, bins))
        contents.note("Bins in {} left out for lying in a folder `beads` or `skip`", [files[n] for n in sorted(aside)])
        return [name for name in bins if name not in aside]

    def records(self, contents: Contents, index: str) -> Iterator[Record | Block]:
        stem = index.rpartition(".")[0]
        if contents.wants(stem.rpartition("/")[2]):
            yield from _list_bin(contents.tree, stem, contents.reading)

    def read_name(self, name: str) -> Named | None:
        return Named(_start(found[0]), found[0], image_id(*found)) if (found := bin_and_number(name)) else None


def bin_stem(name: str) -> str | None:
    """A bin file's name without its suffix."""
    return found[1] if "IFCB" in name and (found := _BIN_FILE.fullmatch(name)) else None


def is_bin_name(name: str) -> bool:
    return bool(re.fullmatch(_BIN, name, re.ASCII))


def bin_and_number(name: str) -> tuple[str, int] | None:
    """For an id `<bin>_<number>`, or a file of that name."""
    return (found[1], int(found[2])) if "IFCB" in name and (found := _IMAGE.fullmatch(name)) else None


def image_id(bin_name: str, number: int) -> str:
    return f"{bin_name}_{number:05}"


def _list_bin(tree: Tree, stem: str, reading: Reading) -> Iterator[Record | Block]:
    name = stem.rpartition("/")[2]
    adc, header, roi = (tree.find(stem + suffix) or tree.find(stem + suffix.upper()) for suffix in BIN_SUFFIXES)
    if not adc or not roi:
        yield failed_record(reading.prefix + stem, f"the bin has no {'.roi' if adc else '.adc'} file")
        return
    stamp = repr([adc, header, roi])
    if not (facts := reading.bins.get(stamp)):
        try:
            facts, is_whole = _bin_facts(name, adc, header, roi)
        except UnreadableImage as error:
            yield failed_record(reading.prefix + stem, str(error))
            return
        if not is_whole:
            yield failed_record(reading.prefix + stem, facts.sample.reason)
        elif facts.sample.millilitres:  # Otherwise the header may only have been out of reach.
            reading.bins[stamp] = facts
    reading.samples[name] = facts.sample
    if len(facts.numbers):
        reading.raw_samples.add(name)
        yield Block(name, facts.numbers, stamp, partial(_bin_records, name, adc, header, roi, facts.numbers))


def _bin_facts(name: str, adc: File, header: File | None, roi: File) -> tuple[BinFacts, bool]:
    """And whether the `.roi` holds all the images."""
    rows, size, is_old = _rows(adc), size_of(roi.location), name.startswith("IFCB")
    if not rows and size > 2:
        raise UnreadableImage("the .adc file is empty, though the .roi file is not")
    images = _images(rows, is_old)
    whole = [n for n, boxes in images.items() if all(b.start + b.width * b.height <= size for b in boxes)]
    if lacking := len(images) - len(whole):
        sample = Sample(reason=f"the .roi file is short: it lacks {lacking:,} of the bin's {len(images):,} images")
    else:
        sample = volume_of(header, rows, is_old, name)
    sample = sample._replace(time=_start(name), place=_place(header, _start(name)))
    return BinFacts(sample, np.array(whole, np.int32)), not lacking


def _bin_records(name: str, adc: File, header: File | None, roi: File, numbers: np.ndarray) -> list[Record]:
    images, trouble = {}, "the .adc file has changed since it was listed"
    try:
        images = _images(_rows(adc), is_old=name.startswith("IFCB"))
    except UnreadableImage as error:
        trouble = str(error)
    stamp, time = f"{adc.stamp} {roi.stamp}", _start(name)
    place = _place(header, time)
    return [
        Record(image_id(name, n), None, name, partial(_read_image, roi, images[n]), stamp, time=time, place=place)
        if n in images
        else failed_record(image_id(name, n), trouble, sample=name)
        for n in numbers.tolist()
    ]


def _rows(adc: File) -> list[str]:
    return [row for row in read_text(adc).splitlines() if row.strip()]


@lru_cache(maxsize=1024)
def _start(name: str) -> float | None:
    written, form = (name[-15:], "%Y_%j_%H%M%S") if name.startswith("IFCB") else (name[1:16], "%Y%m%dT%H%M%S")
    with suppress(ValueError):
        return datetime.strptime(written, form).replace(tzinfo=UTC).timestamp()
    return None


def _place(header: File | None, start: float | None) -> Place | None:
    """The header keeps the last fix of a GPS for as long as no other comes, which may be years."""
    with suppress(UnreadableImage, ValueError, KeyError):
        if header and start:
            stated = dict(re.findall(r"(?m)^gps(\w+): *(.*?)\s*$", read_text(header)))
            fix = datetime.strptime(stated["TimeFromFix"].partition(".")[0], "%b/%d/%Y %H:%M:%S").replace(tzinfo=UTC)
            latitude, longitude = float(stated["Latitude"]), float(stated["Longitude"])
            if abs(fix.timestamp() - start) <= OLDEST_FIX and abs(latitude) <= 90 and abs(longitude) <= 180:
                return Place(latitude, longitude) if latitude or longitude else None
    return None


def _images(rows: list[str], is_old: bool) -> dict[int, list[Box]]:
    """Each image's number, and its box or the two that are to be stitched."""
    images: dict[int, list[Box]] = {}
    last_trigger, last_boxes = None, []
    for number, (trigger, *fields) in enumerate(_numbers(rows, OLD_COLUMNS if is_old else NEW_COLUMNS), 1):
        box = Box(*fields)
        if not box.width or not box.height:
            continue
        if min(box.width, box.height, box.start) < 0:
            raise UnreadableImage(f"row {number} of the .adc file has a negative size or start")
        if is_old and trigger == last_trigger and len(last_boxes) == 1 and _overlap(last_boxes[0], box):
            last_boxes.append(box)
        else:
            images[number] = last_boxes = [box]
        last_trigger = trigger
    return images


def _numbers(rows: list[str], columns: tuple[int, ...]) -> list[list[int]]:
    if len(rows) > MAX_IMAGES:
        raise UnreadableImage(f"the .adc file has more than the limit of {MAX_IMAGES:,} rows")
    try:
        values = np.loadtxt(rows, delimiter=",", usecols=columns, ndmin=2, comments=None) if rows else np.zeros(0)
    except ValueError as error:
        raise UnreadableImage(f"the .adc file is damaged ({error})") from error
    if not (abs(values) < 2**53).all() or (values % 1).any():
        raise UnreadableImage("the .adc file is damaged (a position or size is not a whole number)")
    return values.astype(np.int64).tolist()


def _overlap(a: Box, b: Box) -> bool:
    across = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    down = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    return min(across, down) >= LEAST_OVERLAP


def _read_image(roi: File, boxes: list[Box], colour: bool = True) -> Picture:
    left, top = min(box.x for box in boxes), min(box.y for box in boxes)
    height, width = max(box.y + box.height for box in boxes) - top, max(box.x + box.width for box in boxes) - left
    if height * width > MAX_PIXELS:
        raise UnreadableImage(TOO_MANY_PIXELS)
    if len(boxes) == 1:
        return _read_box(roi, boxes[0])
    picture, is_gap = np.zeros((height, width), np.uint8), np.ones((height, width), bool)
    for box in boxes:
        place = np.s_[box.y - top : box.y - top + box.height, box.x - left : box.x - left + box.width]
        picture[place], is_gap[place] = _read_box(roi, box), False
    if is_gap.any():
        gap = np.pad(is_gap, 1)
        is_shore = (gap[:-2, 1:-1] | gap[2:, 1:-1] | gap[1:-1, :-2] | gap[1:-1, 2:]) & ~is_gap
        picture[is_gap] = round(picture[is_shore].mean())
    return picture


def _read_box(roi: File, box: Box) -> Picture:
    content = read_span(roi, box.start, box.width * box.height)
    if len(content) < box.width * box.height:
        raise UnreadableImage("the .roi file is short")
    return np.frombuffer(content, np.uint8).reshape(box.height, box.width)


SOURCE = Ifcb()
