"""How far is a plant's area, measured on predicted masks, from the labelled one?

    mmseg-crops predict MODEL DATA/img_dir/test --out PREDICTED --only masks
    python benchmarks/plant_area.py PREDICTED/masks DATA/ann_dir/test

Each label holds one plant, as in CWF-788. It is compared with the measured plant nearest to its centre.
"""

import sys
from pathlib import Path

import numpy as np
from recording import record

from mmseg_crops.imaging.masks import mask_classes, read_mask
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.plants.detection import find_plants
from mmseg_crops.plants.windowed_mask import WindowedMask


def main():
    predicted, labelled = map(Path, sys.argv[1:])
    errors, counts = [], []
    for label in sorted(labelled.glob("*.png")):
        rows, columns = np.nonzero(PlantClasses.choose(mask_classes(label)).pixels(read_mask(label)))
        path = predicted / label.name
        plants = find_plants(WindowedMask.of(read_mask(path)), PlantClasses.choose(mask_classes(path)))
        apart = np.hypot(plants.table["x"] - columns.mean(), plants.table["y"] - rows.mean())
        area = plants.table["area_px"][apart.argmin()] if len(apart) else 0
        errors.append(area / len(rows) - 1)
        counts.append(plants.count)
    figures = {
        "photos": len(errors),
        "one_plant": counts.count(1),
        "median_bias": round(np.median(errors), 4),
    }
    for name, share in (("median_error", 0.5), ("error_at_90_percent", 0.9)):
        figures[name] = round(np.quantile(np.abs(errors), share), 4)
    record("plant_area", figures)


if __name__ == "__main__":
    main()
