#!/usr/bin/env python
"""Score a checkpoint on the test split. Takes the flags of MMSegmentation's test.py, and --data."""

import argparse
import os
from pathlib import Path

from mmengine.config import DictAction

from mmseg_crops.console import log, show_notices
from mmseg_crops.deploy.components import import_components
from mmseg_crops.errors import exit_on_mistake
from mmseg_crops.imaging.files import write_json
from mmseg_crops.scoring.confusion import as_text


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="a config file, or a name such as kale/upernet_swin_cam_arm")
    parser.add_argument("checkpoint")
    parser.add_argument("--data", help="a data set made by `mmseg-crops prepare` or `fetch`")
    parser.add_argument(
        "--work-dir", help="where the log and test_metrics.json go (default: work_dirs/CONFIG)"
    )
    parser.add_argument("--out", help="a folder for the predicted masks")
    parser.add_argument("--show", action="store_true", help="show truth and prediction side by side")
    parser.add_argument("--show-dir", help="save those pictures in this folder")
    parser.add_argument("--wait-time", type=float, default=2, help="seconds that --show waits")
    parser.add_argument("--tta", action="store_true", help="average over mirror images")
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: CUDA if it works)")
    parser.add_argument("--import", dest="imports", action="append", default=[], metavar="MODULE")
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, default={}, help="overrides: key=value"
    )
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0)
    for budget in ("--minutes", "--iters"):
        parser.add_argument(budget, type=float, help="no effect: a job script can pass train.py's flags on")
    return parser.parse_args()


def test(args: argparse.Namespace) -> None:
    import_components(args.imports)
    from mmengine.dist import is_main_process

    from mmseg_crops.engine import CropRunner, CropTestLoop
    from mmseg_crops.engine.run_config import RunOptions, run_config

    shared = {name: getattr(args, name) for name in ("data", "work_dir", "device", "launcher", "cfg_options")}
    cfg = run_config(args.config, RunOptions(init=args.checkpoint, **shared))
    cfg.resume = False
    if args.show or args.show_dir:
        cfg.default_hooks.visualization.update(
            draw=True, interval=1, show=args.show, wait_time=args.wait_time
        )
        cfg.visualizer.update({"save_dir": args.show_dir} if args.show_dir else {})
    if args.out:
        cfg.test_evaluator.update(output_dir=args.out)
    if args.tta and cfg.test_cfg.get("type") == "CropTestLoop":
        cfg.test_cfg.tta = True
    elif args.tta:
        cfg.test_dataloader.dataset.pipeline = cfg.tta_pipeline
        cfg.model = dict(cfg.tta_model, module=cfg.model)

    runner = CropRunner.from_cfg(cfg, training=False)
    runner.test()
    if isinstance(runner.test_loop, CropTestLoop) and is_main_process():
        write_json(Path(runner.work_dir, "test_metrics.json"), runner.test_loop.scores.summary)
        log.info("%s", as_text(runner.test_loop.scores.summary))


if __name__ == "__main__":
    arguments = parse_args()
    os.environ.setdefault("LOCAL_RANK", str(arguments.local_rank))
    show_notices()
    with exit_on_mistake():
        test(arguments)
