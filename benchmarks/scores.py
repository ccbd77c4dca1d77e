"""A trained model's scores on `test`, with the interval over scenes, and what its training took.

python benchmarks/scores.py WORK_DIR --data DATA --name NAME
"""

import argparse
from pathlib import Path

import numpy as np
from recording import record
from trained import confusions, score, score_interval

from mmseg_crops.data.dataset import DataSet
from mmseg_crops.deploy.complexity import count_parameters
from mmseg_crops.engine.work_folder import last_checkpoint
from mmseg_crops.pipelines.model_loading import Model
from mmseg_crops.scoring.confusion import summarise

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--name", required=True, help="results go to results/scores_NAME.json")
    args = parser.parse_args()

    (network, card), dataset = Model(args.work_dir).network, DataSet.open(args.data)
    run, matrices = last_checkpoint(args.work_dir)["training"], confusions(args.work_dir, dataset)
    classes = summarise(np.sum(matrices, 0), dataset.classes)["classes"]
    figures = {
        "parameters": count_parameters(network),
        "steps": run["loop"]["clock"]["step"],
        "settings": run["fitted"],
        "window": card.window,
        "val_mIoU": round(run["best"]["mIoU"], 4),
        "IoU": {name: round(scores["IoU"], 4) for name, scores in classes.items()},
    }
    for name in ("mIoU", "mPA", "plant IoU"):
        figures[name] = score(matrices, dataset, name)
        figures[f"{name} interval"] = score_interval(matrices, dataset, name)
    record(f"scores_{args.name}", figures)
