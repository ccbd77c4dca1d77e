"""What `fast` reaches on the whole of `test` from 10, 25 and 100 labelled photos.

    python benchmarks/few_photos.py --data DATA --iters N [--init seedling] [--teacher fast-large]

A fifth of the labelled photos validate. `--init` repeats each run from that model. `--teacher` trains that
config on the 25 photos, and has it label the rest of `train` for one more run of `fast`.
"""

import argparse
from functools import partial
from pathlib import Path

from recording import record
from steps import Steps
from subsets import with_fewer
from trained import confusions, headline, score, score_interval

import mmseg_crops
from mmseg_crops.data.dataset import DataSet

COUNTS, TAUGHT = (10, 25, 100), 25


def runs_with(count, args, dataset, work):
    """Return each run's matrices."""
    few = with_fewer(dataset, work / f"data{count}", {"train": count - count // 5, "val": count // 5})
    ways = {"plain": {}} | ({"init": dict(init=args.init)} if args.init else {})
    if args.teacher and count == TAUGHT:
        labelled = {sample.photo.name for sample in few.samples("train")}
        rest = [sample.photo for sample in dataset.samples("train") if sample.photo.name not in labelled]
        ways["teacher"] = dict(config=args.teacher)
        ways["taught"] = dict(teacher=work / f"teacher{count}", unlabelled=rest)

    def run(way, config="fast", **options):
        folder = work / f"{way}{count}"
        mmseg_crops.train(config, few.root, folder, iters=args.iters, overwrite=True, **options)
        return confusions(folder, dataset)

    steps = Steps(work / f"{count}.json", [args.iters, args.init, args.teacher])
    return {way: steps.once(way, partial(run, way, **options)) for way, options in ways.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--iters", type=int, required=True)
    parser.add_argument("--init")
    parser.add_argument("--teacher")
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()
    dataset, title, figures = DataSet.open(args.data), f"few_photos_{args.data.name}", {}
    for count in COUNTS:
        runs = runs_with(count, args, dataset, args.work / title)
        figures[count] = {
            way: {headline(dataset): score(matrices, dataset)}
            | (
                {}
                if way == "plain"
                else {"over_plain": score_interval(matrices, dataset, over=runs["plain"])}
            )
            for way, matrices in runs.items()
        }
    record(title, figures)
