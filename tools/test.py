#!/usr/bin/env python
"""Score a checkpoint on the test split. Takes the flags of MMSegmentation's test.py, and --data."""

import argparse
import os
from pathlib import Path

from mmengine.config import DictAction

from mmseg_crops.core.console import log, show_notices
from mmseg_crops.core.errors import exit_on_mistake
from mmseg_crops.core.files import write_json
from mmseg_crops.core.output_folder import OutputFolder, file_part
from mmseg_crops.deploy.components import import_components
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
    parser.add_argument("--tta", action="store_true", help="run the config's tta_pipeline")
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
    from mmseg_crops.engine import CropRunner
    from mmseg_crops.engine.config.options import RunOptions
    from mmseg_crops.engine.config.resolve import resolve

    changes = dict(args.cfg_options)
    if args.show or args.show_dir:
        drawing = dict(
            type="SegVisualizationHook", draw=True, interval=1, show=args.show, wait_time=args.wait_time
        )
        changes |= {f"default_hooks.visualization.{key}": value for key, value in drawing.items()}
        changes |= {"visualizer.save_dir": args.show_dir} if args.show_dir else {}
    shared = {name: getattr(args, name) for name in ("data", "work_dir", "device", "launcher", "tta", "out")}
    cfg = resolve(
        args.config, RunOptions(init=args.checkpoint, cfg_options=changes, **shared), training=False
    )

    runner = CropRunner.from_resolved(cfg)
    runner.test()
    for scores in (hook.tested for hook in runner.hooks if getattr(hook, "tested", None)):
        log.info("%s", as_text(scores))
        path = Path(runner.work_dir, "test_metrics.json")
        with OutputFolder(path.parent, file_part(path, "scores")) as folder:
            folder.adopt([path] if folder.is_new else [])
            folder.write(path, write_json, scores)


if __name__ == "__main__":
    arguments = parse_args()
    os.environ.setdefault("LOCAL_RANK", str(arguments.local_rank))
    show_notices()
    with exit_on_mistake():
        test(arguments)
