"""The time of `predict seedling` on 1,000 photos and on a mosaic, over that of another version.

    python benchmarks/predict_against.py CWF788 PYTHON [--pairs 5]

PYTHON is that of an environment with the other version. Both run in turns, after one warm-up that fills their
caches. Each figure is the median of the pairs' ratios. Run nothing beside it.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from predict_mosaic import make_raster
from recording import record
from sweep import SMALL, run, write_inputs

from mmseg_crops.data.dataset import DataSet
from mmseg_crops.imaging.photos import read_photo

MOSAIC_SIDE = 8000


def seconds(python, work, *words):
    shutil.rmtree(work / "out", ignore_errors=True)
    return run(python, work, "-P", "-m", "mmseg_crops", "predict", "seedling", *words, "--out", work / "out")[
        1
    ]


def compared(other, work, words, pairs):
    sides = {"ours": sys.executable, "other": other}
    times = {side: [] for side in sides}
    for turn in range(pairs + 1):
        for side in list(sides)[:: -1 if turn % 2 else 1]:
            times[side] += [seconds(sides[side], work / side, *words)]
    ratios = [round(ours / theirs, 3) for ours, theirs in zip(*times.values(), strict=True)][1:]
    medians = {side: round(statistics.median(own[1:]), 2) for side, own in times.items()}
    return {"seconds": medians, "pairs": ratios, "ratio": statistics.median(ratios)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("python")
    parser.add_argument("--pairs", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work, dataset = Path(name), DataSet.open(args.data)
        write_inputs(dataset, work, 1000, SMALL, 2)
        make_raster(work / "field.tif", [read_photo(s.photo) for s in dataset.samples("val")], MOSAIC_SIDE)
        cases = {
            "1,000 photos": [work / "photos"],
            "1,000 photos, --only masks": [work / "photos", "--only", "masks"],
            "mosaic of 64 MP": [work / "field.tif", "--scale", "1"],
        }
        figures = {case: compared(args.python, work, words, args.pairs) for case, words in cases.items()}
    record("predict_against", figures)
