"""A paper's tables on public data.

python benchmarks/tables.py wucai --data CWF788 --iters 2000 --size 512 384 --crop 256 --seeds 3 --jobs 8

It calls `table` with `--also fast`, and for kale with `--optimisers`. One small run cannot fill a large GPU,
so `--jobs` of them train at once. The same call continues after a stop.
"""

import argparse
import csv
import json
import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
from recording import record

import mmseg_crops
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.deploy.device import choose_device
from mmseg_crops.experiments.papers import OPTIMISERS, PAPERS, figure
from mmseg_crops.experiments.runs import TableRuns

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


def run_record(out, name, seed=0):
    return json.loads((out / "runs" / name / f"seed{seed}" / "record.json").read_text(encoding="utf-8"))


def train_one(args, name, seed=0, optimiser=None):
    """Make one of the runs that `table` will find done."""
    folder, chosen = args.work / args.paper / "runs", dict(working_size=tuple(args.size), crop=args.crop)
    runs = TableRuns(folder, DataSet.open(args.data), args.iters, args.device, False, False, chosen)
    if name == "fast":  # it takes the batch of the paper's models
        first = next(iter(PAPERS[args.paper].printed))
        runs.run(first, f"{args.paper}/{first}", 0)
        runs.run(name, name, seed)
    elif optimiser:
        runs.curve(f"{name}_{optimiser}", f"{args.paper}/{name}", OPTIMISERS[optimiser])
    else:
        runs.run(name, f"{args.paper}/{name}", seed)


def train_side_by_side(args):
    paper, seeds = PAPERS[args.paper], range(args.seeds)
    first, *others = [(name, seed) for seed in seeds for name in paper.printed]
    others += [(paper.comparison[-1], 0, label) for label in OPTIMISERS if args.paper == "kale"]
    with ProcessPoolExecutor(args.jobs, get_context("spawn")) as pool:
        started = [pool.submit(train_one, args, *job) for job in (first, *others)]
        started[0].result()
        for run in started + [pool.submit(train_one, args, "fast", seed) for seed in seeds]:
            run.result()


def figures_of(out, paper, seeds):
    figures = rows(out / "complexity.csv")
    for table in ("ablation", "comparison"):
        for name, row in rows(out / f"{table}.csv").items():
            keys = ("against", "difference", "paired interval, low", "paired interval, high", "verdict")
            paired = {key: row.pop(key) for key in keys if key in row}
            figures[name] |= row | ({table: paired} if paired else {})
    for name, row in figures.items():
        matrices = np.sum([run_record(out, name, seed)["matrices"] for seed in range(seeds)], 1)
        row["by seed"] = figure(paper.headline, matrices).round(4).tolist()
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
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--device")
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()

    out, kale = args.work / args.paper, args.paper == "kale"
    train_side_by_side(args)
    terms = dict(iters=args.iters, size=args.size, crop=args.crop, seeds=args.seeds, device=args.device)
    mmseg_crops.table(args.paper, args.data, out, also=["fast"], optimisers=kale, **terms)
    figures = figures_of(out, PAPERS[args.paper], args.seeds)
    if choose_device(args.device).startswith("cuda"):
        figures["gpu"] = torch.cuda.get_device_name()
    if kale:
        figures["last losses"] = last_losses(out, PAPERS["kale"].comparison[-1])
        shutil.copyfile(out / "optimisers.png", DOCS / "optimisers.png")
    record(f"table_{args.paper}", figures)
