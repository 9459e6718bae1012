"""Small IFCB bins and EcoTaxa tables, made up for the tests."""

import csv

import numpy as np

NEW_BIN, OLD_BIN = "D20200101T000000_IFCB001", "IFCB1_2010_001_000000"
ECOTAXA_COLUMNS = [
    *("object_id", "img_file_name", "sample_id"),
    *("object_annotation_status", "object_annotation_category", "object_annotation_category_id"),
]


def flat(level, height=4, width=6):
    return np.full((height, width), level, np.uint8)


def write_bin(folder, name, images, times=(1200, 240), last_times=(0, 0)):
    """`images` holds (trigger, x, y, picture). Returns the path of the `.adc`."""
    folder.mkdir(parents=True, exist_ok=True)
    rows, pixels = [], b""
    for trigger, x, y, picture in images:
        box = [x, y, *picture.shape[::-1], len(pixels)]
        rows.append(
            [trigger, *[0] * 8, *box, 0] if name[0] == "I" else [trigger, *[0] * 12, *box, *[0] * 4, *last_times]
        )
        pixels += picture.tobytes()
    (folder / f"{name}.hdr").write_text("runTime: {}\t\r\ninhibitTime: {}\r\n".format(*times))
    (folder / f"{name}.roi").write_bytes(pixels)
    (folder / f"{name}.adc").write_text("".join(",".join(map(str, row)) + "\r\n" for row in rows))
    return folder / f"{name}.adc"


def write_ecotaxa(path, rows, more_columns=(), encoding="utf-8-sig", types=True):
    columns = [*ECOTAXA_COLUMNS, *more_columns]
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter="\t").writerows([columns, *[["[t]"] * len(columns)] * types, *rows])
    return path
