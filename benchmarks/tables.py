"""A paper's tables on public data, and how far a second seed moves some of their scores.

python benchmarks/tables.py wucai --data CWF788 --iters 400 --size 320 240 --crop 128 --again unet_mbc_ema

It calls `table` with `--also fast`, and for kale with `--optimisers`. The same call continues after a stop.
"""

import argparse
import csv
import json
import shutil
from pathlib import Path

import numpy as np
from recording import record
from trained import score

import mmseg_crops
from mmseg_crops.api.load import Model
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.scoring.confusion import summarise
from mmseg_crops.tables.papers import OPTIMISERS, PAPERS

DOCS = Path(__file__).parents[1] / "docs"


def rows(path):
    def value(cell):
        try:
            return round(float(cell), 6)
        except ValueError:
            return cell

    with path.open(encoding="utf-8-sig", newline="") as file:
        return {
            row.pop("config"): {key: value(cell) for key, cell in row.items() if cell and "paper" not in key}
            for row in csv.DictReader(file)
        }


def run_record(out, name):
    return json.loads((out / "runs" / name / "seed0" / "record.json").read_text(encoding="utf-8"))


def figures_of(out, dataset):
    figures = rows(out / "complexity.csv")
    for table in ("ablation", "comparison"):
        for name, row in rows(out / f"{table}.csv").items():
            keys = ("against", "difference", "paired interval, low", "paired interval, high", "verdict")
            paired = {key: row.pop(key) for key in keys if key in row}
            figures[name] |= row | ({table: paired} if paired else {})
    for name, row in figures.items():
        classes = summarise(np.sum(run_record(out, name)["matrices"], 0), dataset.classes)["classes"]
        row["IoU"] = {key: round(scores["IoU"], 4) for key, scores in classes.items()}
        row["window"] = Model(out / "runs" / name / "seed0").card.window
    return figures


def last_losses(out, proposed):
    """Return each optimiser's mean loss over the last tenth of its steps."""
    runs = {"warmup_adam": proposed} | {label: f"{proposed}_{label}" for label in OPTIMISERS}
    losses = {
        label: [p["loss"] for p in run_record(out, run)["curve"] if "loss" in p]
        for label, run in runs.items()
    }
    return {label: round(float(np.mean(each[-len(each) // 10 :])), 4) for label, each in losses.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("paper", choices=PAPERS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--iters", type=int, required=True)
    parser.add_argument("--size", type=int, nargs=2, required=True)
    parser.add_argument("--crop", type=int, required=True)
    parser.add_argument("--again", nargs="*", default=[], metavar="CONFIG", help="also train with seed 1")
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()

    out, dataset, kale = args.work / args.paper, DataSet.open(args.data), args.paper == "kale"
    terms = dict(iters=args.iters, size=args.size, crop=args.crop)
    mmseg_crops.table(args.paper, args.data, out, also=["fast"], optimisers=kale, device="cpu", **terms)
    figures = figures_of(out, dataset)

    from mmseg_crops.engine.table_runs import TableRuns

    chosen = dict(working_size=tuple(args.size), crop=args.crop)
    runs = TableRuns(out / "runs", dataset, args.iters, "cpu", False, False, chosen)
    for name in args.again:
        figures[name]["with seed 1"] = score(runs.run(name, f"{args.paper}/{name}", 1)["matrices"], dataset)
    if kale:
        figures["last losses"] = last_losses(out, PAPERS["kale"].comparison[-1])
        shutil.copyfile(out / "optimisers.png", DOCS / "optimisers.png")
    record(f"table_{args.paper}", figures)
