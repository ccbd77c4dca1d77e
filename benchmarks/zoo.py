"""One config of each of MMSegmentation's families: two training steps, `predict` and `export`.

    python benchmarks/zoo.py WHEAT [--only segformer pidnet] [--jobs 2]

Each keeps its own optimiser, schedule, pipelines and `test_cfg`. It starts from random weights, trains on
batches of two and validates one photo. The exported file is compared with PyTorch on a test photo, both in
f32. So little training shows that the path works, and nothing about accuracy. A stopped run goes on.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from recording import record
from steps import Steps

import mmseg_crops
from mmseg_crops.core.errors import CropsError
from mmseg_crops.core.parallel import usable_cores

#: The lightest config of a family is found by these words in its name, the earlier counting most.
LIGHT = (
    "r18",
    "hr18s",
    "mit-b0",
    "tiny",
    "-t_",
    "s12",
    "-s_",
    "-s-",
    "slim",
    "deit-s",
    "r50",
    "ade20k",
    "512x512",
)
NAMED = {
    "hrnet": "fcn_hr18s_4xb4-80k_ade20k-512x512",
    "knet": "knet-s3_r50-d8_upernet_8xb2-adamw-80k_ade20k-512x512",
    "mae": "mae-base_upernet_8xb2-amp-160k_ade20k-512x512",
    "setr": "setr_vit-l_naive_8xb2-160k_ade20k-512x512",
    "upernet": "upernet_r50_4xb4-80k_ade20k-512x512",  # those for r18 on ADE20K lack a padding size
    "unet": "unet-s5-d16_fcn_4xb4-40k_drive-64x64",
}


def configs():
    from mmseg_crops.engine.config.reading import UPSTREAM_CONFIGS

    def weight(path):
        return [
            path.stem != NAMED.get(path.parent.name),
            *(word not in path.name for word in LIGHT),
            path.name,
        ]

    # `dsdl` is a format of data sets, and no model.
    families = sorted(path for path in UPSTREAM_CONFIGS.glob("[!_]*/") if path.name != "dsdl")
    return {folder.name: min(folder.glob("*.py"), key=weight).stem for folder in families}


def stages(config, data, folder):
    """Yield each stage's name and what it showed."""
    import numpy as np

    from mmseg_crops.engine.config.reading import read_config
    from mmseg_crops.imaging.masks import read_mask
    from mmseg_crops.imaging.photos import read_photo

    options = dict(
        iters=2, batch=2, seed=0, pretrained="none", cfg_options={"val_dataloader.dataset.indices": 1}
    )
    model = mmseg_crops.train(config, data, folder / "run", **options)
    given, ran = read_config(config), read_config(next(model.parent.glob("*.py")))
    (optimiser, steps), own = recipe(ran), recipe(given)
    if (optimiser, steps) != own:
        raise RuntimeError(f"it trained with {optimiser} and {steps}, not with its own {own}")
    gc.collect()  # the runner, with its optimiser and its workers
    yield "train", optimiser["type"]

    photo = min((data / "img_dir" / "test").iterdir())
    results = mmseg_crops.predict(model, photo, folder / "results", backend="torch", precision="f32")
    mask = read_mask(*results.masks.values())
    yield "predict", f"{np.mean(mask > 0):.0%} plant"

    file = mmseg_crops.export(model, folder / "model.onnx")
    exported = mmseg_crops.load(file.path, precision="f32").predict(read_photo(photo))
    agreement = min(file.agreement, float(np.mean(exported == mask)))
    yield "export", {"agreement": round(agreement, 5), "sizes": file.fixed_shape or "any"}


def recipe(cfg):
    from mmseg_crops.deploy.checkpoint.description import describe
    from mmseg_crops.deploy.checkpoint.pipeline import pipeline_of

    steps = [step["type"] for split in ("train", "test") for step in pipeline_of(cfg, [split])]
    return describe(cfg.optim_wrapper.optimizer), steps


def run_here(config, data):
    shown = {}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MMSEG_CROPS_CACHE"] = folder
        try:
            for stage, result in stages(config, data, Path(folder)):
                shown[stage] = result
        except CropsError as error:
            from mmseg_crops.engine.config.reading import UPSTREAM_CONFIGS

            shown["refused"] = str(error).replace(f"{folder}/", "").replace(f"{UPSTREAM_CONFIGS}/", "")
    print(f"\n{json.dumps(shown)}")


def run_apart(family, name, data, threads):
    """A process of its own gives the memory back, and survives a crash."""
    command = [sys.executable, __file__, data, "--config", f"mmseg::{family}/{name}"]
    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"OMP_NUM_THREADS": str(threads)}
    )
    if done.returncode:
        return {"config": name, "crashed": f"exit code {done.returncode}: {done.stderr[-1500:]}"}
    return {"config": name} | json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="a prepared data set")
    parser.add_argument("--only", nargs="+", default=[], help="run these families again")
    parser.add_argument("--jobs", type=int, default=1, help="families at a time; one may take 10 GB")
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    parser.add_argument("--config", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.config:
        return run_here(args.config, args.data)

    names, steps = configs(), Steps(args.work / "zoo.json", [args.data.name])
    wanted = args.only or [family for family in names if family not in steps.done]
    threads = max(1, usable_cores() // args.jobs)
    with ThreadPoolExecutor(args.jobs) as pool:
        results = pool.map(lambda family: run_apart(family, names[family], args.data, threads), wanted)
        for family, result in zip(wanted, results, strict=True):
            steps.done.pop(family, None)
            steps.once(family, lambda result=result: result)
    done = dict(sorted(steps.done.items()))
    totals = {
        "families": len(names),
        "predict": sum("predict" in result for result in done.values()),
        "export": sum(result.get("export", {}).get("agreement", 0) >= 0.999 for result in done.values()),
        "not_run": [family for family in names if family not in done],
    }
    record("zoo", totals | {"results": done})


if __name__ == "__main__":
    main()
