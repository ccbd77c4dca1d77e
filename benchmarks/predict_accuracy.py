"""What precision and tiling cost in accuracy, with trained weights.

    python benchmarks/predict_accuracy.py MODEL.pth --data DATA --name NAME [--checks precision,tiling]

Cost, in runs of the network on one photo, for each photo: precision 1 in PyTorch and 1 in OpenVINO, tiling
about 3, and `--config` 1 and 1. Finished checks are kept in `--work`, so a stopped run goes
on.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from recording import record
from steps import Steps

from mmseg_crops.api.eval import evaluate
from mmseg_crops.api.load import load
from mmseg_crops.core.parallel import parallel_map
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.imaging.masks import IGNORE, read_mask
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.inference.tiler import round_up, spans, tile_shape
from mmseg_crops.pipelines.model_loading import Model, Runtime
from mmseg_crops.scoring.confusion import count_confusion, summarise


def each(predictor, job, items):
    return list(parallel_map(job, items, predictor.backend.lanes))


def miou(predictor, truths, masks):
    matrix = sum(count_confusion(*pair, len(predictor.classes)) for pair in zip(truths, masks, strict=True))
    return round(100 * summarise(matrix, predictor.classes)["mIoU"], 2)


def precision(args, predictor, photos, truths):
    exact = load(args.model, backend="torch", precision="f32")
    same = [(predictor.predict(rgb) == exact.predict(rgb)).mean() for rgb in photos]
    return {"run_by": predictor.backend.name, "agreement": np.mean(same), "worst_photo": min(same)}


def tiling(args, predictor, photos, truths):
    """Whole photos against tiles, and the errors on the tiles' borders against the same pixels untiled."""
    card = predictor.card
    working = card.scale.working_shape
    window = tuple(round_up(round(0.6 * side), card.stride) for side in working)
    if card.window and all(a < b for a, b in zip(card.window, working, strict=True)):
        window = card.window
    whole, tiled = (Predictor(predictor.backend, replace(card, window=w)) for w in (None, window))
    masks = {"whole": each(whole, whole.predict_at, photos), "tiled": each(tiled, tiled.predict_at, photos)}
    tiles = [spans(*pair, card.stride) for pair in zip(working, tile_shape(tiled.card, working), strict=True)]
    lines = [np.zeros(side, bool) for side in working]
    for line, axis in zip(lines, tiles, strict=True):
        for edge in {edge for span in axis for edge in (span.pixels.start, span.pixels.stop)} - {
            0,
            len(line),
        }:
            line[max(0, edge - 4) : edge + 4] = True
    borders = (lines[0][:, None] | lines[1]).view(np.uint8)
    figures = {"window": window, "tiles": [len(axis) for axis in tiles]}
    for name, found in masks.items():
        errors = np.zeros(2)
        for truth, mask in zip(truths, found, strict=True):
            near = cv2.resize(borders, truth.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > 0
            wrong = (truth != mask) & (truth != IGNORE)
            errors += wrong[near].sum(), wrong.sum()
        figures[name] = {
            "mIoU": miou(predictor, truths, found),
            "share_of_errors_on_borders": errors[0] / errors[1],
        }
    return figures


def against_tools(args):
    """`eval` and `tools/test.py` on the whole test split."""
    work = args.work / f"{args.name}-test"
    tool = Path(__file__).parents[1] / "tools/test.py"
    subprocess.run(
        [sys.executable, tool, args.config, args.model, "--data", args.data, "--work-dir", work], check=True
    )
    theirs = json.loads((work / "test_metrics.json").read_text(encoding="utf-8"))["mIoU"]
    return {"eval": 100 * evaluate(args.model, args.data)["mIoU"], "tools/test.py": 100 * theirs}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--name", required=True, help="results go to results/predict_accuracy_NAME.json")
    parser.add_argument("--checks", default="precision,tiling")
    parser.add_argument("--split", default="test")
    parser.add_argument("--photos", type=int, help="spread over the split")
    parser.add_argument("--config", type=Path, help="also compare `eval` with tools/test.py on this config")
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()

    samples = DataSet.open(args.data).samples(args.split)
    count = min(args.photos or len(samples), len(samples))
    samples = [samples[index * len(samples) // count] for index in range(count)]
    photos, truths = [read_photo(s.photo) for s in samples], [read_mask(s.mask) for s in samples]
    model = Model(args.model, Runtime("openvino"))
    predictor = model.predictor(len(photos))
    steps = Steps(args.work / f"predict_accuracy_{args.name}.json", [model.digest, args.split])
    for name in filter(None, args.checks.split(",")):
        check = {"precision": precision, "tiling": tiling}[name]
        steps.once(name, lambda check=check: check(args, predictor, photos, truths) | {"photos": count})
    if args.config:
        steps.once("mIoU", lambda: against_tools(args))
    record(f"predict_accuracy_{args.name}", {"split": args.split} | steps.done)


if __name__ == "__main__":
    main()
