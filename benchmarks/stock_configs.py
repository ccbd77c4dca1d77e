"""Upstream's own scripts against ours: the same losses and scores, and the time of a training step.

    python benchmarks/stock_configs.py same CWF788
    python benchmarks/stock_configs.py speed CWF788

`same` trains with tools/train.py, trains the config that it dumps with upstream's train.py, and scores the
first model with both test.py. That config names our runner, so upstream's configs also run without it.
They get crops of 256, so that 40 steps teach them both classes in little time.

`speed` gives upstream's train.py one of its configs with its own runner and data set class, and ours the
same file, without and with --amp. All three take batches of two, in their own processes, a step each in turn.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from recording import hardware, record
from steps import Steps
from turns import WITH_HOOK, step_times

from mmseg_crops.engine.config.reading import read_config
from mmseg_crops.upstream.scripts import TOOLS

OURS = Path(__file__).parents[1] / "tools"
SEGFORMER = "mmseg::segformer/segformer_mit-b0_8xb2-160k_ade20k-512x512"
PIDNET = "mmseg::pidnet/pidnet-s_2xb6-120k_1024x1024-cityscapes"
FPN = "mmseg::sem_fpn/fpn_r50_4xb4-160k_ade20k-512x512"
DEEPLAB = "mmseg::deeplabv3plus/deeplabv3plus_r18-d8_4xb4-80k_loveda-512x512"
SEGNEXT = "mmseg::segnext/segnext_mscan-t_1xb16-adamw-160k_ade20k-512x512"
FAST_SCNN = "mmseg::fastscnn/fast_scnn_8xb4-160k_cityscapes-512x1024"
EACH_STEP = [
    "default_hooks.logger.interval=1",
    "log_processor.window_size=1",
    "val_dataloader.dataset.indices=2",
]


def run(script, *words):
    command = [sys.executable, script, *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-2000:])
    return done.stdout


def logged(folder, key):
    lines = next(folder.glob("*/vis_data/scalars.json")).read_text(encoding="utf-8").splitlines()
    return [entry[key] for entry in map(json.loads, lines) if "loss" in entry]


def dump(config, data, folder, steps, changes=()):
    """Train with tools/train.py, and return the config that it leaves."""
    flags = ["--data", data, "--iters", steps, "--batch", 2, "--seed", 0, "--pretrained", "none"]
    run(OURS / "train.py", config, *flags, "--work-dir", folder, "--cfg-options", *EACH_STEP, *changes)
    return next(folder.glob("*.py"))


def without_the_plugin(dumped, data, path):
    """Write the config with upstream's own runner and data set class, and no hook of ours."""
    cfg = read_config(dumped)
    classes = json.loads((data / "dataset.json").read_text(encoding="utf-8"))["classes"]
    for split in ("train", "val", "test"):
        old = cfg[f"{split}_dataloader"].dataset
        cfg[f"{split}_dataloader"].dataset = dict(
            type="BaseSegDataset",
            data_root=str(data),
            data_prefix=dict(img_path=f"img_dir/{split}", seg_map_path=f"ann_dir/{split}"),
            img_suffix=min((data / "img_dir" / split).iterdir()).suffix,
            metainfo=dict(classes=classes),
            indices=old.get("indices"),
            pipeline=old.pipeline,
        )
    for holder, key in ((cfg, "runner_type"), (cfg, "custom_imports"), (cfg.default_hooks, "model_file")):
        holder.pop(key)
    cfg.dump(path)
    return path


def same(config, data, folder):
    steps = 120 if config.startswith("wucai") else 40  # it takes longer to find its first plant
    small = [
        "train_dataloader.dataset.pipeline.3.crop_size=(256,256)",
        "model.data_preprocessor.size=(256,256)",
    ]
    dumped = dump(config, data, folder / "ours", steps, small if config.startswith("mmseg::") else ())
    losses, others = logged(folder / "ours", "loss"), {"dumped": dumped}
    if config.startswith("mmseg::"):
        others["without the plugin"] = without_the_plugin(dumped, data, folder / "plain.py")
    figures = {"steps": steps, "relative difference in loss": {}, "mIoU": {}}
    model, some = folder / "ours" / "model.pth", ["--cfg-options", "test_dataloader.dataset.indices=8"]
    run(OURS / "test.py", dumped, model, "--work-dir", folder / "scored", *some)
    scores = json.loads((folder / "scored/test_metrics.json").read_text(encoding="utf-8"))
    # If a class is never predicted, equal scores show little.
    figures["IoU"] = {name: round(of_class["IoU"], 4) for name, of_class in scores["classes"].items()}
    figures["mIoU"]["ours"] = round(scores["mIoU"], 4)
    for name, file in others.items():
        run(TOOLS / "train.py", file, "--work-dir", folder / name)
        pairs = zip(losses, logged(folder / name, "loss"), strict=True)
        gaps = [abs(theirs / ours - 1) for ours, theirs in pairs]
        figures["relative difference in loss"][name] = {
            "first step": round(gaps[0], 6),
            "largest": round(max(gaps), 6),
        }
        printed = run(TOOLS / "test.py", file, model, "--work-dir", folder / "scored", *some)
        score = float(re.findall(r"mIoU: ([\d.]+)", printed)[-1])
        figures["mIoU"][name] = round(
            score / 100 if config.startswith("mmseg::") else score, 4
        )  # IoUMetric gives percent
    return figures


def speed(config, data, folder, steps=8):
    file = without_the_plugin(dump(config, data, folder / "first", 1), data, folder / "plain.py")
    cfg = read_config(file)
    cfg.merge_from_dict(WITH_HOOK | {"train_cfg.max_iters": 100, "train_cfg.val_interval": 100})
    cfg.dump(file)
    sides = {
        "upstream": [TOOLS / "train.py", file],
        "ours": [OURS / "train.py", file],
        "ours --amp": [OURS / "train.py", file, "--amp"],
    }
    times = step_times({side: [*words, "--work-dir", folder / side] for side, words in sides.items()}, steps)
    seconds = {side: round(statistics.median(own[2:]), 3) for side, own in times.items()}
    ratios = {f"ratio {side}": round(seconds["upstream"] / seconds[side], 2) for side in list(sides)[1:]}
    return {"seconds_a_step": seconds} | ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["same", "speed"])
    parser.add_argument("data", type=Path, help="a prepared data set whose photos share one suffix")
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()
    measure, configs = {
        "same": (same, ["wucai/unet_mbc_ema", "kale/upernet_swin_cam_arm", SEGFORMER, PIDNET]),
        "speed": (speed, [SEGFORMER, PIDNET, FPN, DEEPLAB, SEGNEXT, FAST_SCNN]),
    }[args.what]
    steps = Steps(args.work / f"stock_configs_{args.what}.json", [args.data.name])
    for config in configs:
        with tempfile.TemporaryDirectory() as folder:
            steps.once(config, partial(measure, config, args.data.resolve(), Path(folder)))
    precision = "bf16" if "avx512_bf16" in hardware()["features"] else "f32"
    record("stock_configs_same" if measure is same else f"stock_configs_speed_{precision}", steps.done)
