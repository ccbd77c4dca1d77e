"""Time and peak memory of `predict` on a 20,000×20,000 GeoTIFF, and on a tenth of its area.

    python benchmarks/predict_mosaic.py MODEL --data DATA --name NAME [--scale X] [--side 20000]

The rasters are tiled from the data set's photos, and have a no-data corner. Cost: 440 MP times the square
of the scale through the network, which suits `green` or a `fast` model, and 1.3 GB in `--work`. For Linux
and macOS.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.windows import Window
from recording import record
from steps import Steps

from mmseg_crops.core.files import whole_file
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.pipelines.model_loading import Model


def make_raster(path, photos, side):
    profile = dict(
        crs="EPSG:32614", transform=from_origin(5e5, 4e6, 0.002, 0.002), dtype="uint8", nodata=0, tiled=True
    )
    height, width, _ = photos[0].shape
    with whole_file(path) as draft, rasterio.open(draft, "w", "GTiff", side, side, 3, **profile) as file:
        for row, top in enumerate(range(0, side, height)):
            count = -(-side // width)
            band = np.hstack([photos[(7 * row + i) % len(photos)] for i in range(count)])[: side - top, :side]
            band[:, : max(0, side // 4 - top)] = 0
            file.write(band.transpose(2, 0, 1), window=Window(0, top, side, len(band)))


def run(command):
    start = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    assert status == 0
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    seconds = {"seconds": time.perf_counter() - start, "cpu_seconds": usage.ru_utime + usage.ru_stime}
    return {name: round(value, 1) for name, value in seconds.items()} | {"peak_GB": round(peak / 1e9, 2)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--name", required=True, help="results go to results/predict_mosaic_NAME.json")
    parser.add_argument("--side", type=int, default=20_000)
    parser.add_argument("--scale")
    parser.add_argument("--measure", action="store_true", help="tables and report too")
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()

    flags = [
        "--overwrite",
        *["--only", "masks"] * (not args.measure),
        *["--scale", args.scale] * bool(args.scale),
    ]
    steps = Steps(
        args.work / f"predict_mosaic_{args.name}.json", [Model(args.model).digest, args.side, *flags]
    )
    for name, side in (("tenth", round(args.side / 10**0.5)), ("whole", args.side)):
        raster = args.work / f"{args.data.name}-{side}.tif"
        if not raster.exists():
            photos = [read_photo(sample.photo) for sample in DataSet.open(args.data).samples("test")[:20]]
            make_raster(raster, photos, side)
            # A child's peak memory starts from its parent's, so begin again without the photos.
            os.execv(sys.executable, [sys.executable, *sys.argv])
        command = [
            sys.executable,
            "-m",
            "mmseg_crops",
            "predict",
            args.model,
            raster,
            "--out",
            args.work / "mosaic",
        ]
        steps.once(name, lambda command=command, side=side: run([*command, *flags]) | {"side": side})
    share = steps.done["tenth"]["seconds"] / steps.done["whole"]["seconds"]
    record(f"predict_mosaic_{args.name}", steps.done | {"a_tenths_share_of_the_time": round(share, 3)})


if __name__ == "__main__":
    main()
