"""Small IFCB bins, FlowCam runs and EcoTaxa tables, made up for the tests."""

import csv

import numpy as np
from PIL import Image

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


def write_image(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(picture).save(path, "TIFF" if path.suffix == ".tif" else "PNG")
    return path


def write_flowcam_run(folder, name, pictures, millilitres="0.25", per_collage=2):
    """Returns the path of the `.lst`."""
    fields = ["id", "image_x", "image_y", "image_w", "image_h", "cal_const", "timestamp", "collage_file"]
    lines = ["017", f"num-fields|{len(fields)}", *(f"{field}|string" for field in fields)]
    for start in range(0, len(pictures), per_collage):
        collage, file, x = flat(0, 20, 40), f"{name}_{start // per_collage + 1:06}.tif", 0
        for number, picture in enumerate(pictures[start : start + per_collage], start + 1):
            height, width = picture.shape
            collage[3 : 3 + height, x : x + width] = picture
            lines.append(f"{number}|{x}|3|{width}|{height}|0.5544|2020-01-01T00:00:{number:02}.500|{file}")
            x += width + 2
        write_image(folder / file, collage)
        write_image(folder / file.replace(".tif", "_bin.tif"), flat(255))
    write_image(folder / "cal_image_000001.tif", flat(180))
    summary = f"\tSample Volume Processed: 9 ml\r\n\tFluid Volume Imaged: {millilitres} ml\r\n"
    (folder / f"{name}_run_summary.txt").write_text(f"{summary}\tParticle Count: {len(pictures)}\r\n")
    (folder / f"{name}.lst").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder / f"{name}.lst"
