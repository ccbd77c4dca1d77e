"""The trials on `val` behind the configs' settings: short runs that each change one thing.

    python benchmarks/choices.py GROUP --data DATA --iters N [--crop PIXELS] [--photos N] [--only NAME,NAME]

Every run has the same steps, crop and seed. Finished ones are kept in `--work`, so a stopped call goes on.
"""

import argparse
import json
from pathlib import Path

from recording import record
from steps import Steps
from subsets import with_fewer

import mmseg_crops
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.engine.config.reading import read_config

LOSS = "model.decode_head.loss_decode"
ENCODER_RATE = "optim_wrapper.paramwise_cfg.custom_keys.backbone.lr_mult"
PASTE = dict(type="RandomPaste", zoom=(0.7, 1.4))


def encoder(weights, widths):
    """Return the overrides that give `fast` five levels of another timm encoder, and a wider decoder."""
    return {
        "model.init_cfg.name": f"timm/{weights}",
        "model.backbone.model_name": weights.split(".")[0],
        "model.backbone.feature_cfg.out_indices": (0, 1, 2, 3, 4),
        "model.decode_head.in_channels": widths,
        "model.decode_head.widths": (24, 40, 64, 96, 128),
    }


#: Each trial's config, its overrides, and any steps that follow the crop.
TRIALS = {
    "wucai": {
        "iou_and_cross_entropy": ("unet_mbc_ema", {f"{LOSS}.dice_weight": 0, f"{LOSS}.ce_weight": 1}),
        "iou_and_dice": ("unet_mbc_ema", {f"{LOSS}.dice_weight": 1, f"{LOSS}.ce_weight": 0}),
        "no_gradient_through_em": ("unet_mbc_ema", {"model.decode_head.pass_gradient": False}),
    },
    "fast": {
        "plain": ("fast", {f"{LOSS}.class_weight": None}),
        "class_weights": ("fast", {f"{LOSS}.class_weight": "auto"}),
        "pasting": ("fast", {}, PASTE),
        "one_rate": ("fast", {ENCODER_RATE: 1}),
    },
    "edges": {
        "plain": ("fast", {}),
        "full_resolution": (
            "fast",
            {
                "model.backbone.type": "TIMMWithPhoto",
                "model.decode_head.in_channels": (3, 32, 32, 64, 96),
                "model.decode_head.widths": (8, 16, 24, 48, 64),
                "model.decode_head.stride": 1,
            },
        ),
        "boundary_loss": ("fast", {f"{LOSS}.type": "OutlineWeightedLoss"}),
        "frozen_norms": ("fast", {"model.backbone.type": "FrozenNorms"}),
    },
    "weeds": {
        "plain": ("fast", {}),
        "another_seed": ("fast", {"randomness.seed": 1}),
        "frozen_norms": ("fast", {"model.backbone.type": "FrozenNorms"}),
        "averaging": ("fast", {"custom_hooks": [dict(type="EMAHook", momentum=0.01, update_buffers=True)]}),
        "arm": ("fast", {"model.neck": dict(type="ARMNeck", in_channels=(32, 32, 64, 96))}),
    },
    "encoders": {
        "mobilenetv2": ("fast", encoder("mobilenetv2_100.ra_in1k", (16, 24, 32, 96, 320))),
        "mobilenetv3": ("fast", encoder("mobilenetv3_large_100.ra_in1k", (16, 24, 40, 112, 960))),
        "mobilenetv4": (
            "fast",
            encoder("mobilenetv4_conv_small.e2400_r224_in1k", (32, 32, 64, 96, 960)),
        ),
    },
    # With few photos, a short run sees each as often as a long run does with many.
    "overfitting": {
        "plain": ("fast", {}),
        "pasting": ("fast", {}, PASTE),
        "colours": ("fast", {}, dict(type="RandomGain", brightness=0.1, colour=0.1, saturation=0.4)),
    },
}


def trial(args, folder, config, changes, *more_steps):
    pipeline = read_config(config).to_dict()["train_dataloader"]["dataset"]["pipeline"]
    pipeline[2:3] = [pipeline[2] | {"size": args.crop}, *more_steps]
    options = changes | {"train_dataloader.dataset.pipeline": pipeline}
    mmseg_crops.train(
        config,
        args.data,
        folder,
        iters=args.iters,
        overwrite=True,
        cfg_options=options,
        imports=["trial_parts"],
    )
    scores = json.loads((folder / "metrics.json").read_text(encoding="utf-8"))
    by_class = {name: round(figures["IoU"], 4) for name, figures in scores["classes"].items()}
    return {"mIoU": round(scores["mIoU"], 4), "IoU": by_class}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("group", choices=TRIALS)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--iters", type=int, required=True)
    parser.add_argument("--crop", type=int, default=192)
    parser.add_argument("--photos", type=int, help="train on this many only")
    parser.add_argument("--only", type=lambda text: text.split(","))
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()
    name = f"choices_{args.group}"
    steps = Steps(args.work / f"{name}.json", [args.data.name, args.iters, args.crop, args.photos])
    if args.photos:
        args.data = with_fewer(
            DataSet.open(args.data), args.work / name / "data", {"train": args.photos}
        ).root
    for key in args.only or TRIALS[args.group]:
        steps.once(key, lambda key=key: trial(args, args.work / name / key, *TRIALS[args.group][key]))
    record(name, steps.done)
