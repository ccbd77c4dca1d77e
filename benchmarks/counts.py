"""A trained model's counts on `test`, with intervals over scenes, and what its training took.

python benchmarks/counts.py WORK_DIR --data DATA --match-px PX --name NAME
"""

import argparse
import json
from pathlib import Path

from recording import record

import mmseg_crops
from mmseg_crops.engine.work_folder import last_checkpoint
from mmseg_crops.pipelines.model_loading import Model

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work_dir", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--match-px", type=float, required=True)
    parser.add_argument("--name", required=True, help="results go to results/counts_NAME.json")
    args = parser.parse_args()

    run = last_checkpoint(args.work_dir)["training"]
    scores = mmseg_crops.evaluate(args.work_dir, args.data, match_px=args.match_px)
    ((_, counts),) = scores["counts"].items()
    figures = {
        "minutes": run["loop"]["clock"]["seconds"] / 60,
        "steps": run["loop"]["clock"]["step"],
        "best_step": run["best"]["step"],
        "settings": run["fitted"],
        "head": vars(Model(args.work_dir).card.counting),
        "mIoU": scores["mIoU"],
    }
    figures |= {name: value for name, value in counts.items() if name not in ("true", "counted")}
    record(
        f"counts_{args.name}", json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 4))
    )
