"""Whatever lies together, every image is counted once or named."""

import shutil
import zipfile
from collections import Counter
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from instrument_files import flat, write_bin, write_ecotaxa, write_flowcam_run, write_image

from ndsb.datasets import UnreadableImage, list_images
from ndsb.errors import UserError
from ndsb.support import wording


class Lab:
    """Each organism is a flat picture of a level of its own."""

    def __init__(self, root, rng):
        self.root, self.rng, self.levels = root, rng, count(1)
        self.counted = {}  # each level's sample
        self.missing = Counter()  # in each sample
        self.left_out, self.rows = [], []

    def organisms(self, sample):
        levels = [next(self.levels) for _ in range(self.rng.integers(2, 5))]
        self.counted.update(dict.fromkeys(levels, sample))
        return list(map(flat, levels))

    def maybe(self):
        return self.rng.random() < 0.5

    def extra(self, name, picture):
        self.left_out.append(write_image(self.root / name, picture).name)

    def plain(self, n):
        for number, picture in enumerate(self.organisms(f"day{n}")):
            write_image(self.root / f"day{n}/{number}.png", picture)
            self.rows += [f"day{n}/{number}.png,a"] * self.rng.integers(3)
        if self.maybe():
            self.rows.append(f"day{n}/gone.png,a")
            self.missing[f"day{n}"] += 1

    def bin(self, n):
        name = f"D2020010{n}T000000_IFCB001"
        pictures, has_raw = self.organisms(name), self.maybe()
        if has_raw:
            write_bin(self.root / "raw", name, [(trigger, 0, 0, picture) for trigger, picture in enumerate(pictures)])
            self.rows.append(f"{name}_1,a")
        for number, picture in enumerate(pictures, 1):
            if not has_raw:
                write_image(self.root / f"all/{name}_{number:05}.png", picture)
            if self.maybe():
                self.extra(file := f"sorted/a/{name}_{number:05}.png", picture)
                self.rows += [f"{file},a"] * self.maybe()

    def beads(self, n):
        name = f"D2021010{n}T000000_IFCB001"
        write_bin(self.root / self.rng.choice(["beads", "2021/Skip"]), name, [(1, 0, 0, flat(255))])
        self.left_out.append(name)

    def export(self, n):
        folder, sample = self.root / f"export{n}", f"net{n}"
        pictures = self.organisms(sample)
        rows = [[f"o{number}", f"{number}.png", sample] for number in range(len(pictures))]
        for row, picture in zip(rows, pictures, strict=True):
            write_image(folder / row[1], picture)
        if self.maybe():
            rows.append(["gone", "gone.png", sample])
            self.missing[sample] += 1
        if self.maybe():
            self.extra(f"export{n}/stray{n}.png", flat(255))
        if self.maybe():
            self.extra(f"export{n}/second{n}.png", flat(255))
            rows.append(["o0", f"second{n}.png", sample])
        for suffix in [".tsv", ".txt"][self.rng.integers(2) :]:
            write_ecotaxa(folder / f"ecotaxa_{sample}{suffix}", rows)

    def run(self, n):
        write_flowcam_run(self.root / f"run{n}", f"run{n}", self.organisms(f"run{n}"))
        self.left_out += [f"run{n}_000001_bin.tif", f"run{n}/cal_image_000001.tif"]
        self.rows.append(f"run{n}_00001,a")

    def scripps(self, n):
        for number, picture in enumerate(self.organisms(f"{n}_static_html")):
            stem = f"SPC2-150000000{n}-{number:04}-002-100-200-6-4"
            folder = f"{n}_static_html/images/{number // 2 * 2000:05}"
            write_image(self.root / f"{folder}/{stem}.png", picture)
            for name in [f"{folder}/{stem}_binary.png", f"{folder}/{stem}_rawcolor.png", f"{n}/{stem}.tif"]:
                self.extra(name, picture)


@pytest.mark.parametrize("seed", range(40))
def test_each_image_of_a_random_mixture_is_counted_once_or_named(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(wording, "NAMES_SHOWN", 1000)
    lab = Lab(root := tmp_path / "lab", rng := np.random.default_rng(seed))
    lab.plain(1)
    for n in range(2, rng.integers(3, 10)):
        rng.choice([lab.plain, lab.bin, lab.bin, lab.beads, lab.export, lab.export, lab.run, lab.scripps])(n)
    if seed % 3:
        (root / "labels.csv").write_text("\n".join(["image,label", "day1/0.png,a", *lab.rows]))
    else:
        lab.missing = Counter({sample: 1 for sample in lab.missing if sample.startswith("net")})
    if lab.maybe():
        (root / "ours.csv").write_text("image,sample,label,probability\nday1/0.png,elsewhere,a,0.9")
    path = Path(shutil.make_archive(root, "zip", root)) if seed % 2 else root

    notes, counted, missing = [], [], Counter()
    for record in list_images([path], False, notes.append):
        try:
            counted.append((record.read()[0, 0], record.sample))
        except UnreadableImage:
            missing[record.sample] += 1
    assert (sorted(counted), missing) == (sorted(lab.counted.items()), lab.missing)
    assert [name for name in lab.left_out if name not in " ".join(notes)] == []


@pytest.mark.parametrize("order", [1, -1])
def test_a_bin_and_its_pngs_count_once_as_two_inputs(tmp_path, order):
    name = "D20200101T000000_IFCB001"
    write_bin(tmp_path / "raw", name, [(1, 0, 0, flat(1)), (2, 0, 0, flat(2))])
    write_image(tmp_path / f"png/{name}_00002.png", flat(2))
    listing = list_images([tmp_path / "raw", tmp_path / "png"][::order], False, lambda _: None)
    assert [record.id for record in listing] == [f"{name}_00001", f"{name}_00002"]


def test_zips_named_as_splits_choose_the_split(tmp_path):
    write_image(tmp_path / "classes/a/1.png", flat(1))
    for name in "Train", "test_set":
        shutil.make_archive(tmp_path / "zips" / name, "zip", tmp_path / "classes")
    assert [(r.label, r.split) for r in list_images([tmp_path / "zips"], True)] == [("a", "train"), ("a", "test")]


@pytest.fixture(scope="module")
def cases(real_data, tmp_path_factory):
    with zipfile.ZipFile(real_data / "cases.zip") as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("cases"))
    return folder


@pytest.mark.parametrize(
    ("case", "sizes"),
    [
        ("beads_beside", [40]),
        ("bin_and_its_pngs", [40]),
        ("same_ids", [5, 5]),
        ("masks_beside_images", [6]),
        ("table_named_txt", [3]),
    ],
)
def test_the_reported_cases_have_the_right_samples(cases, case, sizes):
    assert list(list_images([cases / case], False, lambda _: None).sizes.values()) == sizes


@pytest.mark.parametrize("inner", ["2020/may", "2020/may/1.png"])
def test_an_input_inside_another_is_not_counted_twice(tmp_path, inner):
    write_image(tmp_path / "2020/may/1.png", flat(1))
    with pytest.raises(UserError, match="same id"):
        list_images([tmp_path, tmp_path / inner], False)
