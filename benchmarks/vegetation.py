"""The scores in the model card of `vegetation`, beside three colour rules.

    python benchmarks/vegetation.py SETS [--model MODEL] [--only SET ...] [--split val] [--name NAME]
    python benchmarks/vegetation.py SETS --speed

SETS holds the prepared sets wheat, soy, bean, phone and broccoli. Every class but the first counts as plant.
Nothing is trained on phone, so all of its photos are scored. With --name, the figures are recorded.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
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


def speed(sets):
    """Time `predict --only masks` in turns with `seedling`: on folders, and on a photo from the shell."""

    def folder(model, photos, out):
        return mmseg_crops.predict(model, photos, out, only="masks").segmented

    def first_mask(model, photos, out):
        command = [
            sys.executable,
            "-m",
            "mmseg_crops",
            "predict",
            model,
            photos[0],
            "--only",
            "masks",
            "--out",
            out,
        ]
        subprocess.run(command, check=True, capture_output=True)
        return 1

    figures = {}
    for job, name in ((folder, "cwf788"), (folder, "peanut"), (folder, "phone"), (first_mask, "cwf788")):
        photos, times = [s.photo for s in samples_of(DataSet.open(sets / name), "test")], {}
        for model in ("vegetation", "seedling") * 3:
            with tempfile.TemporaryDirectory() as out:
                began = time.perf_counter()
                count = job(model, photos, out)
                times[model] = min(
                    times.get(model, np.inf), round(1000 * (time.perf_counter() - began) / count, 1)
                )
        figures[f"{job.__name__}, {name}"] = times | {
            "ratio": round(times["vegetation"] / times["seedling"], 2)
        }
    return {"ms_a_photo": figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", type=Path)
    parser.add_argument("--model", default="vegetation")
    parser.add_argument("--only", nargs="+", default=[*MASKED, "broccoli"])
    parser.add_argument("--split", default="test", choices=SPLITS)
    parser.add_argument("--name")
    parser.add_argument("--speed", action="store_true")
    args = parser.parse_args()
    if args.speed:
        record("vegetation_speed", speed(args.sets))
        sys.exit()
    methods = {"vegetation": mmseg_crops.load(args.model).predict, "green": mmseg_crops.load("green").predict}
    methods |= {"canopeo": canopeo, "otsu": otsu}
    found = {
        name: (scores_on if name in MASKED else heads_in_canopy)(
            DataSet.open(args.sets / name), args.split, methods
        )
        for name in args.only
    }
    record(args.name, found) if args.name else print(json.dumps(found, indent=2))
