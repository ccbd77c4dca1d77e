"""Are plants counted right, with one set of defaults?

    python benchmarks/plant_counts.py CWF788/test/masks [SEEDS]

SEEDS is a folder of LabelMe files with one polygon a seed. Their author's masks lie in SEEDS-expected.
"""

import json
import sys
from pathlib import Path

import cv2
import numpy as np
from fields import field, real_plants
from recording import record

from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.detection import find_plants
from mmseg_crops.plants.windowed_mask import WindowedMask

FIELDS, PLANTS = 20, 60


def counts(mask):
    """Return our count, which is 0 where there is none, and that of plain connected components."""
    plants = find_plants(WindowedMask.of(mask), PlantClasses.choose(["background", "plant"]))
    return plants.count or 0, cv2.connectedComponents(mask)[0] - 1


def main():
    folder = Path(sys.argv[1])
    masks = [
        (cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) > 0).view(np.uint8)
        for path in sorted(folder.glob("*.png"))
    ]
    figures = {"masks": len(masks), "one_plant": sum(counts(mask)[0] == 1 for mask in masks)}
    real, rng = real_plants(folder), np.random.default_rng(0)
    fields = [field(real, rng, PLANTS) for _ in range(FIELDS)]
    for name, zoom in (("fields", 1), ("fields_at_a_third", 1 / 3)):
        resized = (
            cv2.resize(mask * 255, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA) > 127
            for mask in fields
        )
        ours, plain = np.transpose([counts(mask.view(np.uint8)) for mask in resized])
        figures[name] = {
            "true": FIELDS * PLANTS,
            "counted": int(ours.sum()),
            "mean_error": round(np.abs(ours / PLANTS - 1).mean(), 4),
            "worst_error": round(np.abs(ours / PLANTS - 1).max(), 4),
            "components_mean_error": round(np.abs(plain / PLANTS - 1).mean(), 4),
        }
    for path in sorted(Path(sys.argv[2]).glob("*.json")) if len(sys.argv) > 2 else ():
        polygons = sum(shape["label"] == "seed" for shape in json.loads(path.read_bytes())["shapes"])
        ours, plain = counts(
            (read_mask(Path(f"{path.parent}-expected", f"{path.stem}.png")) == 1).view(np.uint8)
        )
        figures[f"seeds_{path.stem}"] = {"polygons": polygons, "counted": ours, "components": plain}
    record("plant_counts", figures)


if __name__ == "__main__":
    main()
