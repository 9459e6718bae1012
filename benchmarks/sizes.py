"""Our sizes against drawn shapes, ifcb-features, FlowCam and EcoTaxa.

    python benchmarks/sizes.py DATA [--whoi WHOI.zip]

DATA is the folder that NDSB_TEST_DATA names. WHOI.zip holds the class folders of the WHOI-Plankton gallery.
If `ifcb_features` can be imported, it is timed too.
"""

import argparse
import csv
import io
import math
import time
import zipfile
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter

from ndsb.datasets.images.decoding import Picture, decode
from ndsb.prediction.measures import measure

Known = tuple[Picture, dict[str, float]]
SHADES = [(255, 60), (170, 70), (5, 180)]  # of the background and the shape


def drawn(kind: str, count: int = 100) -> Iterator[Known]:
    """20 to 80 pixels wide, at any angle, blurred by one pixel, and with noise."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[-170:170, -170:170]
    for number in range(count):
        radius, angle = rng.uniform(10, 40), rng.uniform(0, math.pi)
        half = radius * (1 if kind == "spheres" else rng.uniform(2, 3))
        along, across = y * math.cos(angle) + x * math.sin(angle), x * math.cos(angle) - y * math.sin(angle)
        if kind == "cylinders":
            inside, volume = (abs(along) < half) & (abs(across) < radius), 2 * math.pi * radius**2 * half
        elif kind == "half rings":
            inside, volume = (abs(np.hypot(y, x) - half) < radius) & (along > 0), math.pi**2 * radius**2 * half
        else:
            inside, volume = np.hypot(along / half, across / radius) < 1, 4 / 3 * math.pi * radius**2 * half
        background, shade = SHADES[number % len(SHADES)]
        picture = rng.normal(gaussian_filter(np.where(inside, float(shade), background), 1), 2)
        yield picture.round().clip(0, 255).astype(np.uint8), {"area": inside.sum(), "biovolume": volume}


def ifcb(data: Path, whoi: Path) -> Iterator[Known]:
    with zipfile.ZipFile(whoi) as archive, (data / "ifcb/sizes.csv").open() as table:
        for row in csv.DictReader(table):
            yield decode(archive.read(row.pop("image")), colour=False), {name: float(row[name]) for name in row}


def flowcam(data: Path) -> Iterator[Known]:
    with zipfile.ZipFile(data / "instruments/flowcam_run.zip") as archive:
        files = {Path(name).name: archive.read(name) for name in archive.namelist()}
    _, count, *lines = next(files[name] for name in files if name.endswith(".lst")).decode().splitlines()
    fields = int(count.split("|")[1])
    collages = {name: decode(files[name]) for name in files if name.endswith(".tif")}
    for row in csv.DictReader(lines[fields:], [line.split("|")[0] for line in lines[:fields]], delimiter="|"):
        x, y, width, height = (int(row[f"image_{name}"]) for name in "xywh")
        picture = collages[row["collage_file"]][y : y + height, x : x + width]
        yield picture, {"area": float(row["raw_filled_area"]), "major": float(row["raw_legendre_major"])}


def ecotaxa(folder: Path | zipfile.Path) -> Iterator[Known]:
    for entry in folder.iterdir():
        if entry.is_dir():
            yield from ecotaxa(entry)
        elif entry.name.endswith(".zip"):
            yield from ecotaxa(zipfile.Path(io.BytesIO(entry.read_bytes())))
        elif entry.name.endswith(".tsv"):
            _, *rows = csv.DictReader(entry.read_text("latin-1").splitlines(), delimiter="\t")
            for row in rows:
                sizes = {name: float(row[f"object_{name}"]) for name in ("area", "major", "minor")}
                yield decode((folder / row["img_file_name"]).read_bytes()), sizes


def compare(title: str, known: list[Known]) -> None:
    found = [measure(picture) for picture, _ in known]
    for name in known[0][1]:
        ratios = np.array([getattr(ours, name, 0) / sizes[name] for ours, (_, sizes) in zip(found, known, strict=True)])
        low, median, high = np.percentile(ratios, [10, 50, 90])
        close = np.mean((ratios > 1 / 1.3) & (ratios < 1.3))
        print(f"| {title} | {len(known):,} | {name} | {median:.2f} | {low:.2f} to {high:.2f} | {close:.0%} |")


def race(pictures: list[Picture]) -> None:
    """CPU time, taking turns image by image."""
    jobs = {"ours": measure}
    if find_spec("ifcb_features"):
        from ifcb_features import RoiFeatures

        jobs["ifcb-features"] = lambda picture: RoiFeatures(picture).summed_biovolume
    seconds = np.empty((len(pictures), len(jobs)))
    for row, picture in enumerate(pictures):
        for column, job in enumerate(jobs.values()):
            start = time.process_time()
            job(picture)
            seconds[row, column] = time.process_time() - start
    for name, times in zip(jobs, 1000 * seconds.T, strict=True):
        print(f"{name}: a mean of {times.mean():.2f} ms an image, and a median of {np.median(times):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--whoi", type=Path)
    options = parser.parse_args()
    print("| against | images | size | median ratio | middle 80% | within a factor of 1.3 |\n" + "|---" * 6 + "|")
    for kind in "spheres", "spheroids", "cylinders", "half rings":
        compare(f"drawn {kind}", list(drawn(kind)))
    particles = list(flowcam(options.data))
    compare("FlowCam", particles)
    compare("FlowCam, from 200 pixels", [particle for particle in particles if particle[1]["area"] >= 200])
    compare("EcoTaxa, ZooProcess", list(ecotaxa(options.data / "ecotaxa/export_with_images")))
    compare("EcoTaxa, UVP6", list(ecotaxa(zipfile.Path(options.data / "ecotaxa/UVP6_example.zip"))))
    if options.whoi:
        known = list(ifcb(options.data, options.whoi))
        compare("ifcb-features", known)
        race([picture for picture, _ in known])


if __name__ == "__main__":
    main()
