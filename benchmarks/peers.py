"""`fast` and `fast-large` against smp's U-Net and LR-ASPP: the same data, minutes, recipe and runtime.

    pip install segmentation-models-pytorch
    python benchmarks/peers.py --data DATA --minutes 10 [--only fast,smp_unet,lraspp:5]

Each model is trained, for the minutes after its colon if it has one, scored on `test` and exported to INT8.
Then all are timed. Run nothing beside it. Finished models are kept in `--work`, so a stopped call goes on.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from recording import record
from steps import Steps
from trained import confusions, headline, score, score_interval

import mmseg_crops
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.deploy.complexity import count_multiply_adds, count_parameters, median_seconds
from mmseg_crops.engine.work_folder import last_checkpoint
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.pipelines.model_loading import Model

PEERS, IMPORTS = Path(__file__).parent / "peer_configs", ["peer_models"]
CONFIGS = {"fast": "fast", "fast-large": "fast-large"} | {path.stem: path for path in PEERS.glob("*.py")}
SHAPE = (384, 512)


def train(config, folder, dataset, minutes):
    mmseg_crops.train(config, dataset.root, folder, minutes=minutes, resume=True, imports=IMPORTS)
    (network, card), run = Model(folder, imports=IMPORTS).network, last_checkpoint(folder)["training"]
    options = dict(int8=True, data=dataset.root, max_loss=100, calibration_photos=16, overwrite=True)
    file = mmseg_crops.export(folder, folder / "int8.onnx", imports=IMPORTS, **options)
    return {
        "minutes": minutes,
        "steps": run["loop"]["clock"]["step"],
        "settings": run["fitted"],
        "window": card.window,
        "val_mIoU": round(run["best"]["mIoU"], 4),
        "parameters": count_parameters(network),
        "multiply_adds": count_multiply_adds(network, SHAPE),
        "int8_loss_on_val": max(file.loss.values()),
        "matrices": confusions(folder, dataset, IMPORTS),
    }


def int8_milliseconds(folders):
    """Time each network on one 512×384 tile, in turns, so that a slow moment hits them all."""
    backends = {model: mmseg_crops.load(folder / "int8.onnx").backend for model, folder in folders.items()}
    tiles = [np.zeros((1, *SHAPE, 3), np.uint8)] * 10
    turns = [[median_seconds(backend, tiles) for backend in backends.values()] for _ in range(5)]
    return dict(zip(backends, np.round(1000 * np.median(turns, 0), 1).tolist(), strict=True))


def milliseconds_a_photo(model, dataset):
    """Time one photo after another, decoded, on all cores, in the window that the model chose."""
    photos = [read_photo(sample.photo) for sample in dataset.samples("test")[:9]]
    return round(1000 * median_seconds(mmseg_crops.load(model, imports=IMPORTS).predict_at, photos), 1)


def compared(runs, folders, dataset):
    matrices, int8 = {model: run.pop("matrices") for model, run in runs.items()}, int8_milliseconds(folders)
    for model, run in runs.items():
        run[headline(dataset)] = score(matrices[model], dataset)
        run["interval"] = score_interval(matrices[model], dataset)
        if model != "smp_unet" and "smp_unet" in runs:
            run["over_smp_unet"] = score_interval(matrices[model], dataset, over=matrices["smp_unet"])
        run["int8_ms"] = int8[model]
        run["ms_a_photo"] = milliseconds_a_photo(folders[model], dataset)
    return runs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--minutes", type=float, required=True)
    parser.add_argument("--only", type=lambda text: text.split(","))
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()
    dataset, title = DataSet.open(args.data), f"peers_{args.data.name}"
    steps, runs, folders = Steps(args.work / f"{title}.json", [title]), {}, {}
    for entry in args.only or CONFIGS:
        model, _, own = entry.partition(":")
        minutes = float(own or args.minutes)
        folder = folders[model] = args.work / title / f"{model}_{minutes:g}"
        runs[model] = dict(steps.once(folder.name, partial(train, CONFIGS[model], folder, dataset, minutes)))
    record(title, compared(runs, folders, dataset))
