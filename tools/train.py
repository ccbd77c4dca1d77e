#!/usr/bin/env python
"""Train a segmentor. Takes the flags of MMSegmentation's train.py, and those of `mmseg-crops train`."""

import argparse
import os

from mmengine.config import DictAction

from mmseg_crops.api.train import train
from mmseg_crops.core.console import show_notices
from mmseg_crops.core.errors import exit_on_mistake


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", help="a config file, or a name such as kale/upernet_swin_cam_arm")
    parser.add_argument("--data", help="a data set made by `mmseg-crops prepare` or `fetch`")
    parser.add_argument("--work-dir", help="where results go (default: work_dirs/CONFIG)")
    parser.add_argument("--minutes", type=float, help="the budget in minutes, validation included")
    parser.add_argument("--iters", type=int, help="the budget in steps")
    parser.add_argument("--epochs", type=float, help="the budget in passes over the training photos")
    parser.add_argument("--batch", type=int, help="photos a step, in each process")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--device", help="cpu, cuda, cuda:N or mps (default: CUDA if it works)")
    parser.add_argument("--resume", action="store_true", help="continue the run in the work folder")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in the work folder")
    parser.add_argument("--init", help="a trained model to start from")
    parser.add_argument("--pretrained", help="a file of backbone weights in place of the download, or `none`")
    parser.add_argument("--teacher", help="a larger model, whose masks are learnt from too")
    parser.add_argument(
        "--unlabelled", action="append", default=[], help="more photos, for the teacher to label"
    )
    parser.add_argument("--import", dest="imports", action="append", default=[], metavar="MODULE")
    parser.add_argument("--amp", action="store_true", help="mixed precision; our configs have it already")
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, default={}, help="overrides: key=value"
    )
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local_rank", "--local-rank", type=int, default=0)
    return parser.parse_args()


def main() -> None:
    options = vars(parse_args())
    os.environ.setdefault("LOCAL_RANK", str(options.pop("local_rank")))
    show_notices()
    with exit_on_mistake():
        train(**options, quiet=False)


if __name__ == "__main__":
    main()
