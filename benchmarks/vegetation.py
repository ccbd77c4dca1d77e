"""The scores in the model card of `vegetation`, beside three colour rules.

    python benchmarks/vegetation.py SETS [--model MODEL] [--only SET ...] [--split val] [--name NAME]

SETS holds the prepared sets wheat, soy, bean, phone and broccoli. Every class but the first counts as plant.
Nothing is trained on phone, so all of its photos are scored. With --name, the figures are recorded.
"""

import argparse
import json
from pathlib import Path

import cv2
import numpy as np
from recording import record

import mmseg_crops
from mmseg_crops.data.dataset import SPLITS, DataSet
from mmseg_crops.imaging.centres import pixels_under
from mmseg_crops.imaging.masks import IGNORE, read_mask
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.scoring.confusion import class_scores, count_confusion

MASKED = ("wheat", "soy", "bean", "phone")


def canopeo(rgb):
    """Patrignani and Ochsner, Agronomy Journal 107 (2015)."""
    red, green, blue = cv2.split(rgb.astype(np.float32))
    return ((red < 0.95 * green) & (blue < 0.95 * green) & (2 * green - red - blue > 20)).view(np.uint8)


def otsu(rgb):
    redness = cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB)[..., 1]
    return cv2.threshold(redness, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)[1]


def samples_of(dataset, split):
    return [
        s for part in (SPLITS if dataset.root.name == "phone" else [split]) for s in dataset.samples(part)
    ]


def plants_in(ids):
    return np.where(ids == IGNORE, ids, ids > 0)


def scores_on(dataset, split, methods):
    pairs = [(read_photo(s.photo), plants_in(read_mask(s.mask))) for s in samples_of(dataset, split)]
    figures = {"photos": len(pairs)}
    for name, predict in methods.items():
        matrix = sum(count_confusion(truth, predict(rgb), 2) for rgb, truth in pairs)
        figures[name] = round(float(class_scores(matrix)["IoU"][1]), 4)
    return figures


def heads_in_canopy(dataset, split, methods):
    photos = [(read_photo(s.photo), dataset.centres(s).plants) for s in dataset.samples(split)]
    figures = {"heads": sum(len(heads) for _, heads in photos)}
    for name, predict in methods.items():
        inside = sum(int(predict(rgb)[pixels_under(heads, rgb.shape[:2])].sum()) for rgb, heads in photos)
        figures[name] = round(inside / figures["heads"], 4)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--model", default="vegetation")
    parser.add_argument("--only", nargs="+", default=[*MASKED, "broccoli"])
    parser.add_argument("--split", default="test", choices=SPLITS)
    parser.add_argument("--name")
    args = parser.parse_args()
    methods = {"vegetation": mmseg_crops.load(args.model).predict, "green": mmseg_crops.load("green").predict}
    methods |= {"canopeo": canopeo, "otsu": otsu}
    found = {
        name: (scores_on if name in MASKED else heads_in_canopy)(
            DataSet.open(args.sets / name), args.split, methods
        )
        for name in args.only
    }
    record(args.name, found) if args.name else print(json.dumps(found, indent=2))
