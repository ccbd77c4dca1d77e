"""Time, memory and report size of ``measure``, on fields composed of real plant masks.

python benchmarks/measure_speed.py photos|mosaic|report CWF788/val/masks
python benchmarks/measure_speed.py against CWF788/val/masks OTHER_PYTHON

The second times a mosaic of 100,000 plants beside another version, which OTHER_PYTHON has installed.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import rasterio
from fields import field, numbered_field, real_plants
from PIL import Image
from recording import record
from scipy.ndimage import center_of_mass

from mmseg_crops.api.measure import measure
from mmseg_crops.imaging.centres import Centres, centres_path, write_centres
from mmseg_crops.imaging.masks import default_palette, read_mask, write_mask
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.detection import find_plants
from mmseg_crops.plants.windowed_mask import WindowedMask

CLASSES = ("background", "plant")
# What scikit-image calls the traits of plants.csv.
PROPERTIES = ("centroid", "area", "bbox", "perimeter", "area_convex", "solidity", "feret_diameter_max")
CHILD = """
import json, resource, sys, time
from mmseg_crops import measure
start = time.perf_counter()
plants = measure(*sys.argv[1:]).plants
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
seconds = round(time.perf_counter() - start, 1)
print(json.dumps({"plants": plants, "seconds": seconds, "peak_MB": round(peak)}))
"""


def timed(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def resized(mask, size):
    return (cv2.resize(mask * 255, size, interpolation=cv2.INTER_AREA) > 127).view(np.uint8)


def photos(real, rng, folder):
    """10 MP masks: our whole command against reading the files, `label` and `regionprops`."""
    from skimage.measure import label, regionprops_table

    figures = {}
    for name, side in (("60_plants", 1), ("960_plants", 4)):
        for index in range(4):
            mask = np.tile(resized(field(real, rng), (3648 // side, 2736 // side)), (side, side))
            write_mask(folder / name / f"{index}.png", mask, CLASSES, default_palette(2))
        paths = sorted((folder / name).glob("*.png"))
        masks = [read_mask(path) for path in paths]
        jobs = {
            "scikit_image": lambda paths=paths: [
                regionprops_table(label(read_mask(path)), properties=PROPERTIES) for path in paths
            ],
            "measure": lambda paths=paths: measure(paths, folder / "out", overwrite=True),
            "find_plants_alone": lambda masks=masks: [
                find_plants(WindowedMask.of(mask), PlantClasses.choose(CLASSES)) for mask in masks
            ],
        }
        seconds = {key: min(timed(job) for _ in range(2)) / len(paths) for key, job in jobs.items()}
        figures[name] = {f"{key}_ms": round(1000 * value) for key, value in seconds.items()}
        figures[name]["speed_up"] = round(seconds["scikit_image"] / seconds["measure"], 1)
    return figures


def write_mosaic(path, real, rng, rows, columns):
    """Write a mask of 1 cm pixels and return its plants. They are about 35 pixels wide, and half touch."""
    fields = [numbered_field(real, rng, 50) for _ in range(8)]
    blocks = [resized((ids > 0).view(np.uint8), (512, 512)) for ids in fields]
    places = [
        np.array(center_of_mass(ids > 0, ids, range(1, 51)))[:, ::-1] * 512 / len(ids) for ids in fields
    ]
    grid, plants = rasterio.Affine(0.01, 0, 5e5, 0, -0.01, 44e5), []
    profile = dict(count=1, dtype="uint8", tiled=True, compress="deflate", zlevel=1, crs="EPSG:32614")
    with rasterio.open(path, "w", "GTiff", 512 * columns, 512 * rows, transform=grid, **profile) as file:
        for row in range(rows):
            chosen = rng.integers(8, size=columns)
            band = np.hstack([blocks[index] for index in chosen])
            file.write(band, 1, window=((512 * row, 512 * row + 512), (0, 512 * columns)))
            plants += [places[index] + (512 * at, 512 * row) for at, index in enumerate(chosen)]
        file.update_tags(**{"mmseg_crops.classes": json.dumps(CLASSES)})
    table = np.pad(np.concatenate(plants), ((0, 0), (1, 2)), constant_values=((0, 0), (1, np.nan)))
    return Centres(table, (1,), size=35)


def in_a_process(path, out, python=sys.executable):
    return json.loads(subprocess.check_output([python, "-c", CHILD, path, out], cwd=path.parent))


def mosaic(real, rng, folder):
    figures = {}
    for rows, columns in ((10, 20), (20, 25), (40, 50)):
        write_mosaic(path := folder / f"{rows}.tif", real, rng, rows, columns)
        size = {"megapixels": round(rows * columns * 0.512**2)}
        figures[50 * rows * columns] = size | in_a_process(path, folder / f"out{rows}")
    return figures


def against(real, rng, folder):
    centres = write_mosaic(path := folder / "field.tif", real, rng, 40, 50)
    figures = {"other": in_a_process(path, folder / "a", sys.argv[3])}
    figures["components"] = in_a_process(path, folder / "b")
    write_centres(centres_path(path), centres)
    figures["centres"] = in_a_process(path, folder / "c")
    return {
        name: own | {"ratio": round(own["seconds"] / figures["other"]["seconds"], 2)}
        for name, own in figures.items()
    }


def report(real, rng, folder):
    """5,000 photos. Those that the report shows are large and noisy, so that they compress badly."""
    (folder / "images").mkdir()
    shown = set(np.linspace(0, 4999, 18).astype(int).tolist())
    for index in range(5000):
        size = (1600, 1200) if index in shown else (96, 72)
        mask = resized(np.pad(real[index % len(real)], 40).astype(np.uint8), size)
        write_mask(
            folder / "masks" / f"plot{index // 50:02}_{index:04}.png", mask, CLASSES, default_palette(2)
        )
        noise = rng.integers(0, 256, (size[1] // 2, size[0] // 2, 3), np.uint8)
        Image.fromarray(cv2.resize(noise, size)).save(
            folder / "images" / f"plot{index // 50:02}_{index:04}.jpg"
        )
    findings = measure(folder, folder / "out", name_pattern=r"plot(?P<plot>\d+)")
    return {"photos": findings.images, "report_MB": round(findings.report.stat().st_size / 1e6, 1)}


if __name__ == "__main__":
    job = {"photos": photos, "mosaic": mosaic, "against": against, "report": report}[sys.argv[1]]
    with tempfile.TemporaryDirectory() as scratch:
        record(
            f"measure_{job.__name__}",
            job(real_plants(Path(sys.argv[2])), np.random.default_rng(0), Path(scratch)),
        )
