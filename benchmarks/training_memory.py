"""Peak memory and pace of training on many large photos, with nothing resized beforehand. For Linux.

    python benchmarks/training_memory.py CONFIG --data DATA --iters N|--minutes N [--photos N] [--size WxH]

The photos are 4 of the data set's, enlarged and linked under many names; each name is decoded and cached by
itself. With `--minutes`, a second run draws one crop from each decoded photo, for comparison.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from recording import record

from mmseg_crops.core.files import digest
from mmseg_crops.data.dataset import DataSet, PhotoRecord, pixel_counts
from mmseg_crops.engine.work_folder import last_checkpoint
from mmseg_crops.imaging.masks import read_mask


def enlarged(source, root, size, counts):
    records = {}
    for split, count in counts.items():
        photos, masks = root / "img_dir" / split, root / "ann_dir" / split
        photos.mkdir(parents=True)
        masks.mkdir(parents=True)
        for first, original in enumerate(source.samples(split)[: min(4, count)]):
            photo, mask = root / f"{split}{first}.jpg", root / f"{split}{first}.png"
            Image.open(original.photo).resize(size, Image.Resampling.BICUBIC).save(photo, quality=92)
            Image.open(original.mask).resize(size, Image.Resampling.NEAREST).save(mask)
            known = dict(mask_digest=digest(mask.read_bytes()), pixels=pixel_counts(read_mask(mask)))
            for stem in (f"{split}{index}" for index in range(first, count, 4)):
                (photos / f"{stem}.jpg").hardlink_to(photo)
                (masks / f"{stem}.png").hardlink_to(mask)
                records[stem] = PhotoRecord(stem, split, stem, **known)
    DataSet(root, source.classes, source.palette).save(root, records)
    return root


def trained(config, data, folder, *flags):
    began, script = time.perf_counter(), Path(__file__).parents[1] / "tools/train.py"
    subprocess.run([sys.executable, script, config, "--data", data, "--work-dir", folder, *flags], check=True)
    run = last_checkpoint(folder)["training"]
    return {
        "peak_gb": round(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9, 2),
        "seconds": round(time.perf_counter() - began),
        "steps": run["loop"]["clock"]["step"],
        "settings": run["fitted"],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("config")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--iters")
    parser.add_argument("--minutes")
    parser.add_argument("--photos", type=int, default=436)
    parser.add_argument("--size", type=lambda text: tuple(map(int, text.split("x"))), default=(3648, 2736))
    args = parser.parse_args()
    budget = ["--iters", args.iters] if args.iters else ["--minutes", args.minutes]
    with tempfile.TemporaryDirectory() as name:
        folder, counts = Path(name), {"train": args.photos, "val": 2}
        data = enlarged(DataSet.open(args.data), folder / "data", args.size, counts)
        figures = trained(args.config, data, folder / "run", *budget)
        if args.minutes:
            once = ["--cfg-options", "train_dataloader.dataset.repeats=1"]
            figures["steps_without_repeats"] = trained(args.config, data, folder / "once", *budget, *once)[
                "steps"
            ]
    record(f"training_memory_{Path(args.config).stem}", figures)
