"""How near are the counts to the truth on other days and samples, and is another instrument noticed?

    python benchmarks/counts.py SETS WORK

SETS holds zoolake, northsea, vliz, whoi, protists and ndsb, each as a folder of classes. Of ndsb, take the winners'
validation images. Of vliz, take every third class in sorted order, from the first, and of those the images whose UUID
begins with 0 or 1. WORK keeps the runs and their answers, so only the first call takes long.
docs/reference/counts.md explains the tables.
"""

import argparse
import dataclasses
import re
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ndsb import train
from ndsb.datasets import load_dataset, matches
from ndsb.inference.abundance import NOT_GIVEN, SampleImages, estimate_counts
from ndsb.inference.ensemble import load_ensemble
from ndsb.inference.suitability import suits_model
from ndsb.support.tables import writing_table


def weak(epochs):
    return ["--recipe=fast", f"--epochs={epochs}", "--set", "batch_size=64", "views=2"]


class Case(NamedTuple):
    set: str
    learnt: str  # the samples whose names match
    most: int  # images to train, calibrate and validate on
    by_sample: bool  # whether training is told the samples
    options: list[str]
    views: int | None = None


CASES = {
    "zoolake-2018-good": Case("zoolake", "^2018", 10_000, True, ["--recipe=resnet18", "--epochs=9"], views=1),
    "zoolake-2018-weak": Case("zoolake", "^2018", 3000, True, weak(2)),
    "zoolake-2019-weak": Case("zoolake", "^2019", 3000, False, weak(2)),
    "northsea-2017": Case("northsea", "2017", 3000, True, weak(6)),
    "northsea-2018-weak": Case("northsea", "2018", 3000, False, weak(2)),
    "vliz-bright": Case("vliz", "^(18[5-9]|19|2)", 3000, True, weak(8)),
    "vliz-dark-weak": Case("vliz", "^(0|1[0-5]|16[0-4])", 3000, False, weak(3)),
}
MERGES = {
    "rotifers": "asplanchna brachionus conochilus kellicottia keratella_cochlearis keratella_quadrata polyarthra "
    "synchaeta trichocerca",
    "cladocerans": "bosmina daphnia diaphanosoma leptodora",
    "copepods": "cyclops eudiaptomus nauplius copepod copepod_egg_clump Copepoda_adult Crustacea Zooplankton",
    "diatoms": "asterionella fragilaria diatom_chain Guinardia_flaccida Eucampia Stephanopyxis "
    "Lithodesmium_undulatum Bellerochea_horologicalis Brockmanniella_brockmannii Pennate_Diatom_colony "
    "Bacillariophyceae_type1_colony Plagiogrammopsis+Bellerochea_malleus",
    "single diatoms": "Actinoptychus Aulacodiscus_argus Cerataulus_granulata Diploneis Hobaniella_longicruris "
    "Odontella_rhombus_f._trigona Thalassiosira+Porosira Triceratium_favus",
    "chaetoceros": "Chaetoceros_affinis Chaetoceros_socialis",
    "cyanobacteria": "aphanizomenon maybe_cyano filament",
    "dinoflagellates": "ceratium dinoflagellate dinophysis protoperidinium Protoperidinium Tripos "
    "Noctiluca_scintillans",
    "molluscs": "bivalve gastropoda",
    "debris": "dirt copepod_skins daphnia_skins clumps detritus Detritus Remnant",
}
GROUP_OF = {name: group for group, names in MERGES.items() for name in names.split()}
SAMPLES_OF_SIZE = {30: 200, 300: 100, 3_000: 40, 30_000: 10}
# Each class's share is multiplied by a log-normal factor of this spread.
SHIFTS = {"none": 0.0, "moderate": 1.0, "strong": 2.5}
CHECKS, DRAWS = (100, 200, 400), 5
INSTRUMENTS, MOST_OF_AN_INSTRUMENT = ("zoolake", "northsea", "whoi", "protists", "ndsb"), 500
FIGURES = ["summed", "likeliest", "corrected", "cover", "width"]


class Answers(NamedTuple):
    probabilities: np.ndarray
    novelty: np.ndarray
    labels: np.ndarray  # names at first; later, positions among the classes, with unknown classes after them
    ids: np.ndarray

    def at(self, rows):
        return Answers(*(part[rows] for part in self))


@cache
def sample_of(image):
    """zoolake's day, or northsea's station. vliz's names say nothing, but the lamp's brightness differs by run."""
    name = Path(image).name.replace(" ", "_")
    if name.startswith("ecotaxa_"):
        return f"{np.median(np.asarray(Image.open(image).convert('L'))[[0, -1]]) // 5 * 5:03.0f}"
    if name.startswith("SPC"):
        return time.strftime("%Y-%m-%d", time.gmtime(int(name.split("-")[3]) / 1e6))
    return (re.search(r"(IHLS|BUC).*(?=_\d+)", name) or [name])[0]


def trained(name, case, sets, work):
    if not (work / name / "metrics.json").exists():
        images = [path for path in sorted(sets.glob(f"{case.set}/*/*")) if re.search(case.learnt, sample_of(path))]
        table, width = work / f"{name}.csv", 2 + case.by_sample
        with writing_table(table, ["image", "label", "sample"][:width]) as write_row:
            for index in sorted(np.random.default_rng(0).permutation(len(images))[: case.most]):
                write_row([images[index], images[index].parent.name, sample_of(images[index])][:width])
        if train.main([str(table), f"--out={work / name}", *case.options]):
            raise SystemExit(1)
    return load_ensemble([work / name], views=case.views)


def answers_of(ensemble, data, saved, most=None):
    """For the images that the model neither learnt from nor was calibrated on."""
    if not saved.exists():
        datasets = ensemble.load(lambda way: load_dataset([data], way))
        dataset = datasets[ensemble.preprocessings[0]]
        fresh = ~ensemble.has_learnt(dataset.fingerprints)
        fresh &= ~matches(dataset.fingerprints, ensemble.calibration.fingerprints)
        rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(fresh))[:most])
        parts = [(answers.probabilities, answers.novelty) for _, answers in ensemble.batches(datasets, rows)]
        labels, ids = np.array(dataset.classes)[dataset.labels[rows]], np.array(dataset.ids)[rows]
        ids = np.array([str(data / image) for image in ids])
        np.savez(saved, *map(np.concatenate, zip(*parts, strict=True)), labels, ids)
    return Answers(*np.load(saved).values())


def numbered(ensemble, answers, merged=False):
    """The calibration and answers, with labels as numbers. Merging sums the probabilities."""
    group_of = GROUP_OF if merged else {}
    groups, places = np.unique([group_of.get(name, name) for name in ensemble.classes], return_inverse=True)
    merge, own = np.eye(len(groups), dtype=np.float32)[places], ensemble.calibration
    calibration = dataclasses.replace(
        own, labels=places[own.labels], probabilities=own.probabilities @ merge, priors=own.priors @ merge
    )
    number = dict(zip(ensemble.classes, places, strict=True))
    labels = np.array([number.get(name, len(groups)) for name in answers.labels])
    return calibration, answers._replace(probabilities=answers.probabilities @ merge, labels=labels)


def figures(calibration, samples, checks=0, seed=0):
    """FIGURES, of all the samples together."""
    width, ends = len(calibration.priors) + 1, np.cumsum([len(sample.labels) for sample in samples])
    checked = np.split(np.random.default_rng(seed).permutation(ends[-1]) < checks, ends[:-1])
    images = [
        SampleImages(sample.probabilities, sample.novelty, np.where(drawn, sample.labels, NOT_GIVEN), drawn)
        for sample, drawn in zip(samples, checked, strict=True)
    ]
    corrected, low, high = np.array(list(estimate_counts(images, calibration))).swapaxes(0, 1)
    truth = np.array([np.bincount(sample.labels, minlength=width) for sample in samples])
    summed = [np.append(sample.probabilities.sum(axis=0), 0) for sample in samples]
    likeliest = [np.bincount(sample.probabilities.argmax(axis=1), minlength=width) for sample in samples]
    errors = [np.abs(estimate - truth).sum() / truth.sum() for estimate in (summed, likeliest, corrected)]
    if not (large := truth >= 10).any():
        return [*errors, np.nan, np.nan]
    return [*errors, ((low <= truth) & (truth <= high))[large].mean(), (high - low)[large].sum() / truth[large].sum()]


def real_samples(case, ensemble, answers):
    """Each way of counting the samples that the model did not learn from."""
    names = np.array([sample_of(image) for image in answers.ids])
    later = np.array([not re.search(case.learnt, name) for name in names])
    known = later & np.isin(answers.labels, ensemble.classes)
    unit, units = ("months", names.astype("U7")) if case.set == "zoolake" else ("samples", names)
    ways = {unit: (known, units, False), f"{unit}, merged": (known, units, True)}
    if case.set == "zoolake":
        ways |= {"days": (known, names, False), "months, with unknown classes": (later, units, False)}
    for way, (counted, keys, merged) in ways.items():
        calibration, numbers = numbered(ensemble, answers, merged)
        yield way, calibration, [numbers.at(counted & (keys == key)) for key in np.unique(keys[counted])]


def mixtures(ensemble, answers):
    (calibration, answers), rng = numbered(ensemble, answers), np.random.default_rng(0)
    for size, repeats in SAMPLES_OF_SIZE.items():
        for shift, spread in SHIFTS.items():
            chances = rng.lognormal(0, spread, (repeats, len(calibration.priors)))[:, answers.labels]
            samples = [answers.at(rng.choice(len(row), size, p=row / row.sum())) for row in chances]
            yield [f"{size:,}", shift, *figures(calibration, samples)]


def suits(ensemble, answers):
    probabilities = answers.probabilities
    return suits_model(ensemble, probabilities.argmax(axis=1), probabilities.max(axis=1), answers.novelty)


def show(header, rows):
    print()
    for row in (header, ["---"] * len(header), *rows):
        cells = [cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.1%}" for cell in row]
        print("|", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path)
    parser.add_argument("work", type=Path)
    options = parser.parse_args()
    sets, work = options.sets.resolve(), options.work
    work.mkdir(parents=True, exist_ok=True)
    real, checked, noticed = [], [], []
    for name, case in [*CASES.items(), ("pretrained", None)]:
        ensemble = trained(name, case, sets, work) if case else load_ensemble([Path(name)])
        own_set, warned = case.set if case else "ndsb", []
        for instrument in sorted({*INSTRUMENTS, own_set}):
            most = None if instrument == own_set else MOST_OF_AN_INSTRUMENT
            answers = answers_of(ensemble, sets / instrument, work / f"{name}.{instrument}.npz", most)
            if instrument == own_set:
                own = answers
            else:
                warned.append(not suits(ensemble, answers))
        home = own.at([bool(re.search(case.learnt, sample_of(image))) for image in own.ids]) if case else own
        blooms = [home.at(home.labels == label) for label in ensemble.classes if np.sum(home.labels == label) >= 30]
        false_alarms = f"{sum(not suits(ensemble, bloom) for bloom in blooms)} of {len(blooms)}"
        noticed.append(
            [name, f"{sum(warned)} of {len(warned)}", "no" if suits(ensemble, home) else "yes", false_alarms]
        )
        for way, calibration, samples in real_samples(case, ensemble, own) if case else []:
            real.append([name, way, *figures(calibration, samples)])
            if way in ("months", "days", "samples"):
                draws = [[figures(calibration, samples, n, seed)[2:] for seed in range(DRAWS)] for n in CHECKS]
                cells = [", ".join(map("{:.0%}".format, row)) for row in np.mean(draws, axis=1)]
                checked.append([name, way, *cells])
    show(["model", "counted by", *FIGURES], real)
    show(["images", "shift", *FIGURES], mixtures(ensemble, own))
    show(["model", "counted by", *(f"{n} checks" for n in CHECKS)], checked)
    show(["model", "other instruments", "its own images", "a single class of its own"], noticed)


if __name__ == "__main__":
    main()
