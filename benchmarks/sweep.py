"""Every command on few and many photos, small and large, of 2 and 12 classes, against the bare work in it.

    python benchmarks/sweep.py CWF788 [--only CASE,CASE] [--against PYTHON] [--rounds 3]

The inputs are the data set's photos, mirrored to make more and enlarged. For 12 classes, each plant is cut
into 11 rings. Commands are timed whole, start-up included. Run nothing beside it. With `--against`,
each command runs in turns here and in another environment, such as one with the last release. A shared
machine's speed drifts, so a command that seems over 10% slower here is timed again in nine pairs.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from recording import record
from steps import Steps

import mmseg_crops
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.deploy.complexity import median_seconds
from mmseg_crops.imaging.masks import default_palette, read_mask, write_mask
from mmseg_crops.imaging.photos import read_photo

SMALL, LARGE = (512, 384), (5184, 3888)
#: Photos, their size, and classes.
CASES = {
    "1_small_2": (1, SMALL, 2),
    "1000_small_2": (1000, SMALL, 2),
    "1000_small_12": (1000, SMALL, 12),
    "1_large_2": (1, LARGE, 2),
    "30_large_2": (30, LARGE, 2),
    "30_large_12": (30, LARGE, 12),
}
NEEDED_LATER = ("prepare", "train, 60 steps", "export")
SLOWER, PAIRS = 1.1, 9


def write_inputs(dataset, folder, count, size, classes):
    samples, names = dataset.samples("train"), ["background", *(f"part{n}" for n in range(1, classes))]
    (folder / "photos").mkdir(parents=True)
    for index in range(count):
        turn, sample = index // len(samples), samples[index % len(samples)]
        rgb, plant = (
            pixels[:: -1 if turn & 1 else 1, :: -1 if turn & 2 else 1]
            for pixels in (read_photo(sample.photo), read_mask(sample.mask))
        )
        rings = 1 + cv2.distanceTransform(plant.copy(), cv2.DIST_L2, 3).astype(int) // 3 % (classes - 1)
        mask = cv2.resize((plant * rings).astype(np.uint8), size, interpolation=cv2.INTER_NEAREST)
        Image.fromarray(cv2.resize(rgb, size)).save(folder / f"photos/{index}.jpg", quality=92)
        write_mask(folder / f"masks/{index}.png", mask, names, default_palette(classes))


def commands(inputs, out, count):
    """Return each command's words, by its name. Later ones use what earlier ones wrote in `out`."""
    photos, masks, data, run = inputs / "photos", inputs / "masks", out / "data", out / "run"
    model, words = "seedling", {}
    if count > 1:
        model = out / "model.onnx"
        training = ["--data", data, "--work-dir", run, "--init", "seedling", "--iters", "60"]
        words = {
            "prepare": ["prepare", photos, data, "--masks", masks],
            "check": ["check", data],
            "train, 60 steps": ["train", "fast", *training],
            "export": ["export", run, model],
            "eval, of a tenth": ["eval", model, "--data", data],
        }
    for number, flags in enumerate((["--only", "masks"], [], ["--labelme"])):
        words[" ".join(["predict", *flags])] = ["predict", model, photos, "--out", out / str(number), *flags]
    return words | {"measure": ["measure", masks, "--out", out / "measured"]}


def run(python, out, *words):
    """Return what a process printed, and its seconds."""
    began, env = time.perf_counter(), os.environ | {"MMSEG_CROPS_CACHE": str(out / "cache")}
    done = subprocess.run([python, *words], capture_output=True, text=True, env=env)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout, round(time.perf_counter() - began, 2)


def run_command(python, inputs, out, count, name):
    """Return a command's seconds. -P keeps the current folder, perhaps a checkout, off the module path."""
    return run(python, out, "-P", "-m", "mmseg_crops", *commands(inputs, out, count)[name])[1]


def in_python(model, inputs):
    """Return the milliseconds of the Python interface, and of the bare work in it."""
    some, predictor = sorted((inputs / "photos").iterdir())[:10], mmseg_crops.load(model)
    some = (some * 10)[:10]
    tile = np.zeros((1, *predictor.card.scale.working_shape, 3), np.uint8)
    each = {
        "load().predict": median_seconds(predictor.predict, [read_photo(path) for path in some]),
        "bare network": median_seconds(predictor.backend, [tile] * 10),
        "decoding a photo": median_seconds(lambda path: Image.open(path).load(), some),
        "decoding a mask": median_seconds(read_mask, [inputs / f"masks/{path.stem}.png" for path in some]),
    }
    return {key: round(1000 * value, 1) for key, value in each.items()}


def timed(dataset, work, name, pythons, rounds):
    count, size, classes = CASES[name]
    inputs, outs = work / name, {side: work / name / side for side in pythons}
    shutil.rmtree(inputs, ignore_errors=True)
    write_inputs(dataset, inputs, count, size, classes)
    times = {side: defaultdict(list) for side in pythons}
    for turn in range(rounds):
        for out in outs.values():
            shutil.rmtree(out, ignore_errors=True)
        for command in commands(inputs, inputs, count):
            for side in list(pythons)[:: -1 if turn % 2 else 1]:
                times[side][command].append(run_command(pythons[side], inputs, outs[side], count, command))
    figures = {}
    for side, out in outs.items():
        model = out / "model.onnx" if count > 1 else "seedling"
        printed, _ = run(pythons[side], out, __file__, "--in-python", model, inputs)
        seconds = {command: min(found) for command, found in times[side].items()}
        figures[side] = {"seconds": seconds, "ms_a_photo": json.loads(printed)}
    ours = figures.pop("ours")
    if other := figures.get("other"):
        ratios = {name: round(ours["seconds"][name] / theirs, 2) for name, theirs in other["seconds"].items()}
        ours |= {"other": other, "seconds_over_others": ratios}
    shutil.rmtree(inputs)
    return ours


def rechecked(dataset, work, name, pythons, slow, pairs):
    """Time the ``slow`` commands afresh, and return the median ratio of each over so many ``pairs``."""
    (count, size, classes), inputs, ratios = CASES[name], work / name, defaultdict(list)
    shutil.rmtree(inputs, ignore_errors=True)
    write_inputs(dataset, inputs, count, size, classes)
    for command in commands(inputs, inputs, count):
        for turn in range(pairs if command in slow else int(command in NEEDED_LATER)):
            seconds = {}
            for side in list(pythons)[:: -1 if turn % 2 else 1]:
                out = inputs / side
                before = set(out.glob("*"))
                seconds[side] = run_command(pythons[side], inputs, out, count, command)
                for made in set(out.glob("*")) - before if command in slow and turn + 1 < pairs else ():
                    shutil.rmtree(made) if made.is_dir() else made.unlink()
            ratios[command].append(round(seconds["ours"] / seconds["other"], 2))
    shutil.rmtree(inputs)
    return {name: {"median": statistics.median(ratios[name]), "pairs": ratios[name]} for name in slow}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", type=lambda text: text.split(","))
    parser.add_argument("--against", metavar="PYTHON", help="an environment's Python with another version")
    parser.add_argument("--rounds", type=int, default=1, help="the least time of so many counts")
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()
    pythons = {"ours": sys.executable} | ({"other": args.against} if args.against else {})
    steps = Steps(args.work / "sweep.json", [args.data.name, args.against, args.rounds])
    for case in args.only or CASES:
        terms = DataSet.open(args.data), args.work / "sweep", case, pythons
        ratios = steps.once(case, partial(timed, *terms, args.rounds)).get("seconds_over_others", {})
        if slow := [command for command, ratio in ratios.items() if ratio > SLOWER]:
            steps.once(f"{case}, timed again", partial(rechecked, *terms, slow, PAIRS))
    record("sweep", steps.done)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--in-python"]:
        print(json.dumps(in_python(sys.argv[2], Path(sys.argv[3]))))
    else:
        main()
