#!/usr/bin/env python
"""Time a checkpoint in PyTorch on a test split of any size, from decoded photo to mask."""

import argparse
import statistics
from pathlib import Path

from mmseg_crops.core.errors import exit_on_mistake
from mmseg_crops.core.files import write_json
from mmseg_crops.core.output_folder import output_file
from mmseg_crops.datasets.labelled_photos import samples_in
from mmseg_crops.deploy.checkpoint.model_file import card_in
from mmseg_crops.deploy.checkpoint.pipeline import card_for, pipeline_of
from mmseg_crops.deploy.complexity import median_seconds
from mmseg_crops.deploy.torch_backend import TorchBackend
from mmseg_crops.engine import CropRunner
from mmseg_crops.engine.checkpoint_loading import read_checkpoint
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.resolve import resolve
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.inference.predictor import Predictor


def benchmark(args: argparse.Namespace) -> None:
    options = RunOptions(data=args.data, work_dir=args.work_dir, init=args.checkpoint, device=args.device)
    cfg = resolve(args.config, options, training=False)
    runner = CropRunner.from_resolved(cfg, quiet=True)
    dataset, model = runner.test_dataloader.dataset, runner.model.eval()
    classes, palette = (dataset.metainfo[key] for key in ("classes", "palette"))
    runner.call_hook("before_run")  # loads the checkpoint
    card = card_in(read_checkpoint(cfg.load_from), Path(cfg.load_from))
    predictor = Predictor(
        TorchBackend(model), card or card_for(cfg.model, pipeline_of(cfg), classes, palette, model)
    )
    photos = [read_photo(sample.photo) for sample in samples_in(dataset)[: args.photos]]
    rates = [1 / median_seconds(predictor.predict_at, photos) for _ in range(args.repeat_times)]
    figures = {
        "config": args.config,
        "unit": "img / s",
        "photos": len(photos),
        "backend": predictor.backend.name,
    }
    figures |= {"average_fps": statistics.mean(rates), "fps_variance": statistics.pvariance(rates)}
    with output_file(Path(runner.work_dir, f"fps_{runner.timestamp}.json"), "speed") as draft:
        write_json(draft, figures)
    print(
        f"Average fps: {figures['average_fps']:.2f} img / s over {len(photos)} photos ({figures['backend']})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("checkpoint")
    parser.add_argument("--data", help="a prepared data set")
    parser.add_argument("--work-dir", help="where the figures go (default: work_dirs/CONFIG)")
    parser.add_argument("--device")
    parser.add_argument("--photos", type=int, default=20, choices=range(1, 201), metavar="1..200")
    parser.add_argument("--repeat-times", type=int, default=1, choices=range(1, 101), metavar="1..100")
    with exit_on_mistake():
        benchmark(parser.parse_args())
