"""What the head costs `predict` in time and mask IoU, and how far INT8 and tiles move its counts.

    python benchmarks/centre_head.py WORK_DIR --data DATA [--without WORK_DIR] --name NAME

The first model counts. `--without` is the same config, trained for as many steps with `centre_head=None`.
Both predict all photos of DATA from `model.onnx`, in turns. Run nothing beside it.
"""

import argparse
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from recording import record

import mmseg_crops
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.inference.views import PhotoView
from mmseg_crops.scoring.counts import match

PAIRS, TILE = 5, 384


def seconds(model, photos, out, only):
    began = time.perf_counter()
    mmseg_crops.predict(model, photos, out, only=only, overwrite=True)
    return time.perf_counter() - began


def totals(model, data):
    counts = mmseg_crops.evaluate(model, data)["counts"]
    return {name: sum(entry["counted"]) for name, entry in counts.items()}


def in_tiles(model, data):
    """Count the test photos whole and in small tiles, and pair the plants within two pixels."""
    whole = mmseg_crops.load(model)
    tiled, sums = Predictor(whole.backend, replace(whole.card, window=(TILE, TILE))), np.zeros(3, int)
    for sample in DataSet.open(data).samples("test"):
        view = PhotoView(sample.photo)
        found = [predictor.segment(view).centres.plants for predictor in (whole, tiled)]
        sums += [*map(len, found), len(match(*found, 2)[0])]
    return dict(zip(("whole", "tiles", "paired"), sums.tolist(), strict=True))


def compare(counting, plain, data, work):
    figures = {}
    for name, only in (("masks_only", "masks"), ("with_tables", None)):
        pairs = [
            [
                seconds(model, data / "img_dir", work / f"{name}_{model.stem}", only)
                for model in (counting, plain)
            ]
            for _ in range(PAIRS + 1)
        ]
        figures[f"time_ratio_{name}"] = round(statistics.median(ours / other for ours, other in pairs[1:]), 3)
    for name, model in (("with", counting), ("without", plain)):
        figures[f"mIoU_{name}"] = round(mmseg_crops.evaluate(model, data)["mIoU"], 4)
    return figures


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--without", type=Path)
    parser.add_argument("--name", required=True, help="results go to results/centre_head_NAME.json")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        model = mmseg_crops.export(args.work_dir, work / "counting.onnx").path
        # With no limit, so that a miss is recorded too.
        int8 = mmseg_crops.export(
            args.work_dir, work / "int8.onnx", int8=True, data=args.data, max_loss=100
        ).path
        figures = {"plants_on_test": {"f32": totals(model, args.data), "int8": totals(int8, args.data)}}
        figures["tiles_on_test"] = in_tiles(model, args.data)
        if args.without:
            figures |= compare(
                model, mmseg_crops.export(args.without, work / "plain.onnx").path, args.data, work
            )
    record(f"centre_head_{args.name}", figures)
