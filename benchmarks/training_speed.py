"""Training throughput and peak memory on the CPU: the tuned path against upstream's default settings.

    python benchmarks/training_speed.py CWF788 PEANUT

Both sides train the same network at batch 4 on 256² crops of the same photos, each in its own process.
Upstream's side has its own loop, optimiser wrapper, data set class and usual augmentation.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile

from recording import hardware, record

# And how many steps to time. The first few still wait for fresh memory.
MODELS = {"wucai/unet_mbc_ema": 7, "kale/upernet_swin_cam_arm": 7}
BATCH, CROP = 4, 256


def run_side(side, config, data):
    from step_time import seconds_a_step

    with tempfile.TemporaryDirectory() as folder:
        seconds = seconds_a_step(side, config, data, folder, batch=BATCH, crop=CROP, steps=MODELS[config])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(json.dumps({"seconds_a_step": round(seconds, 2), "peak_gb": round(peak, 2)}))
    sys.exit()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs=2, help="prepared data sets for the wucai and the kale model")
    parser.add_argument("--side", choices=["upstream", "ours"], help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        run_side(args.side, *args.data)
    figures = {}
    for config, data in zip(MODELS, args.data, strict=True):
        sides = figures[config] = {}
        for side in ("upstream", "ours"):
            printed = subprocess.check_output(
                [sys.executable, __file__, config, data, "--side", side], text=True
            )
            sides[side] = json.loads(printed.splitlines()[-1])
        sides["ratio"] = round(sides["upstream"]["seconds_a_step"] / sides["ours"]["seconds_a_step"], 2)
    record("training_speed_" + ("bf16" if "avx512_bf16" in hardware()["features"] else "f32"), figures)
