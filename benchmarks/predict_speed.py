"""Files in, masks out: `predict` against upstream's `inference_model` loop, with the same weights and size.

    python benchmarks/predict_speed.py MODEL.pth --data DATA --name NAME [--onnx F] [--int8 F] [--photos 100]

Each side runs in a process of its own and is timed after start-up and one warm-up call. Cost: `--photos`
runs of the network for each OpenVINO side (3, and 2 more with `--int8`), `--slow-photos` runs for each
PyTorch side (3), `--large-photos` runs at 10 MP, and 12 short processes. Finished sides are kept in
`--work`, so a stopped run goes on.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image
from recording import record
from steps import Steps

from mmseg_crops.core.parallel import parallel_map
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.inference.tiler import tile_shape, tiles_for
from mmseg_crops.pipelines.model_loading import Model, Runtime

BARE_SCRIPT = """import sys, numpy, openvino
model = openvino.Core().read_model(sys.argv[1])
model.reshape([1, int(sys.argv[2]), int(sys.argv[3]), 3])
compiled = openvino.Core().compile_model(model, "CPU")
compiled(numpy.zeros(compiled.input().shape, numpy.uint8))
"""


def upstream(model_path, photos, out, device="cpu"):
    """MMSegmentation as it comes: its own layers, pipeline and loop."""
    import torch
    from mmengine import Config
    from mmengine.registry import init_default_scope

    import mmseg_crops.plugin  # noqa: F401
    from mmseg_crops.deploy.checkpoint.description import build_network

    from mmseg.apis import inference_model  # isort: skip

    content, card = torch.load(model_path, weights_only=True), Model(model_path, Runtime("torch")).card
    init_default_scope("mmseg")
    model = build_network(content["meta"]["model"]).to(device).eval()
    model.load_state_dict(content["state_dict"])
    size = card.scale.working_shape if card.window else tile_shape(card, card.scale.working_shape)
    model.test_cfg = Config(dict(mode="whole"))
    if card.window:
        model.test_cfg = Config(
            dict(mode="slide", crop_size=card.window, stride=[3 * s // 4 for s in card.window])
        )
    steps = [
        dict(type="LoadImageFromFile"),
        dict(type="Resize", scale=size[::-1]),
        dict(type="PackSegInputs"),
    ]
    model.cfg = Config(dict(test_pipeline=steps))
    out.mkdir(parents=True)

    def run(paths):
        for path in paths:
            mask = inference_model(model, str(path)).pred_sem_seg.data[0].byte().cpu().numpy()
            Image.fromarray(mask).save(out / f"{path.stem}.png")

    run(photos[:1])
    return lambda: run(photos)


def pipeline(model_path, photos, out, backend="auto", only="masks", device="cpu"):
    """`predict` itself, handed a model that is loaded and compiled already."""
    from mmseg_crops.api.predict import predict

    model = Model(model_path, Runtime(backend, device))
    predictor = model.predictor(100)
    model.predictor = lambda *_: predictor
    mock.patch("mmseg_crops.api.predict.Model", return_value=model).start()
    # The small photos get upstream's input size, whatever they show. The large ones get no flag.
    trained, scale = model.card.scale, None
    if photos[0].parent.name == "small" and trained.photo_shape != (384, 512):
        scale = trained.working_shape[0] / 384
    predict(model_path, photos[: predictor.backend.lanes], out / "warm", only=only, scale=scale)
    return lambda: predict(model_path, photos, out / "timed", only=only, scale=scale)


def network(model_path, photos, out):
    """The network alone, on every core, with no file touched."""
    model = Model(model_path)
    backend, card = model.predictor(100).backend, model.card
    tile = np.zeros((1, *(backend.fixed_shape or tile_shape(card, card.scale.working_shape)), 3), np.uint8)

    def run(count):
        for _ in parallel_map(lambda _: backend(tile), range(count), backend.lanes + 1):
            pass

    run(backend.lanes)
    return lambda: run(len(photos) * tiles_for(card, card.scale.working_shape))


SIDES = {
    "upstream": upstream,
    "pytorch": lambda *args: pipeline(*args, backend="torch"),
    "predict": pipeline,
    "measured": lambda *args: pipeline(*args, only=None),
    "network": network,
}


def time_side(side, model_path, folder, count, out):
    shutil.rmtree(out, ignore_errors=True)
    run = SIDES[side](Path(model_path), sorted(Path(folder).iterdir())[: int(count)], Path(out))
    start = time.perf_counter()
    run()
    print(json.dumps(round(1000 * (time.perf_counter() - start) / int(count), 1)))


def first_mask(onnx, photo, out):
    """Seconds from starting a process to its end, for one photo. `cold` has nothing compiled in the cache."""
    card = Model(onnx).card
    bare = [sys.executable, "-c", BARE_SCRIPT, onnx, *map(str, tile_shape(card, card.scale.working_shape))]
    ours = [
        sys.executable,
        "-m",
        "mmseg_crops",
        "predict",
        onnx,
        photo,
        "--out",
        out / "first",
        "--overwrite",
    ]
    seconds = {"bare_script": [], "cold": [], "cached": [], "cached_with_report": []}
    with mock.patch.dict("os.environ", MMSEG_CROPS_CACHE=str(out / "cache")):
        for _ in range(3):
            shutil.rmtree(out, ignore_errors=True)
            for name, command in zip(seconds, [bare, *[[*ours, "--only", "masks"]] * 2, ours], strict=True):
                shutil.rmtree(out / "first", ignore_errors=True)
                start = time.perf_counter()
                subprocess.run(command, check=True, capture_output=True)
                seconds[name].append(time.perf_counter() - start)
    return {name: round(statistics.median(times), 2) for name, times in seconds.items()}


def resized_copies(samples, folder, size, count):
    folder.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        if not (path := folder / f"{index:03d}.jpg").exists():
            Image.open(samples[index % len(samples)].photo).convert("RGB").resize(size).save(path, quality=92)
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--name", required=True, help="results go to results/predict_speed_NAME.json")
    parser.add_argument("--onnx", type=Path, help="its export; made in --work if left out")
    parser.add_argument("--int8", type=Path, help="its INT8 export")
    parser.add_argument("--photos", type=int, default=100)
    parser.add_argument("--slow-photos", type=int, help="for the PyTorch sides; default: --photos")
    parser.add_argument("--large-photos", type=int, default=10)
    parser.add_argument("--skip", default="", help="names of figures to leave out")
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()

    digest, slow = Model(args.model).digest, args.slow_photos or args.photos
    work, samples = args.work / args.name, DataSet.open(args.data).samples("test")
    onnx = args.onnx or work / f"{digest[:12]}.onnx"
    if not onnx.exists():
        subprocess.run([sys.executable, "-m", "mmseg_crops", "export", args.model, onnx], check=True)
    small = resized_copies(samples, work / "small", (512, 384), max(args.photos, slow))
    large = resized_copies(samples, work / "large", (3648, 2736), args.large_photos)
    runs = {
        "upstream": ("upstream", args.model, small, slow),
        "predict": ("predict", onnx, small, args.photos),
        "network": ("network", onnx, small, args.photos),
        "pytorch_at_its_best": ("pytorch", args.model, small, slow),
        "predict_with_report": ("measured", onnx, small, args.photos),
        "predict_10mp": ("predict", onnx, large, args.large_photos),
        "upstream_10mp": ("upstream", args.model, large, min(slow, args.large_photos)),
    }
    if args.int8:
        runs |= {f"{side}_int8": (side, args.int8, small, args.photos) for side in ("predict", "network")}

    def in_a_process(*words):
        command = [sys.executable, __file__, "--side", *map(str, words), work / "out"]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        return {"ms_a_photo": json.loads(printed.splitlines()[-1]), "photos": words[-1]}

    steps, skipped = Steps(args.work / f"predict_speed_{args.name}.json", [digest]), args.skip.split(",")
    for name, words in runs.items():
        if name not in skipped:
            steps.once(name, lambda words=words: in_a_process(*words))
    if "first_mask" not in skipped:
        steps.once("first_mask", lambda: first_mask(onnx, small / "000.jpg", work / "single"))
    ms, card = {name: step.get("ms_a_photo") for name, step in steps.done.items()}, Model(onnx).card
    ratios = {
        f"{fast}_against_{other}": round(ms[other] / ms[fast], 2)
        for fast, other in [
            ("predict", "upstream"), ("predict_int8", "upstream"), ("pytorch_at_its_best", "upstream"),
            ("predict_10mp", "upstream_10mp"), ("predict", "network"), ("predict_int8", "network_int8"),
        ]
        if ms.get(fast) and ms.get(other)
    }  # fmt: skip
    sizes = {"working_shape": card.scale.working_shape, "window": card.window}
    record(f"predict_speed_{args.name}", sizes | steps.done | {"speed": ratios})


if __name__ == "__main__":
    time_side(*sys.argv[2:]) if sys.argv[1:2] == ["--side"] else main()
