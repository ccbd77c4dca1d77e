"""Export every shipped config at full width, and compare the file in plain ONNX Runtime with PyTorch.

    python benchmarks/export_configs.py [--photo FILE] [--size 384x512] [--only wucai]

The weights are random, with batch norm fitted to the photo so that the mask has several classes; near ties
are then more common than with trained weights. Cost for each config: a trace, a compilation, and about 7
runs of the network at `--size`. Finished configs are kept in `--work`, so a stopped run goes on.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from recording import record
from steps import Steps

import mmseg_crops.plugin  # noqa: F401
from mmseg_crops.api.export import export
from mmseg_crops.data.synthetic import make_photo
from mmseg_crops.deploy.allocator import keep_freed_memory
from mmseg_crops.deploy.checkpoint.description import build_network, describe
from mmseg_crops.deploy.checkpoint.model_file import save_model_file
from mmseg_crops.deploy.export.conversion import mask_agreement
from mmseg_crops.deploy.network import pixel_logits
from mmseg_crops.engine.config.reading import read_config, shipped_configs
from mmseg_crops.imaging.masks import default_palette
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.inference.backends.green import excess_green
from mmseg_crops.inference.card import ModelCard, Scale
from mmseg_crops.inference.resample import resize_photo


def learn_green(model, crops):
    """With random weights, one tie in a pool changes SegNet's whole mask. A little training ends that."""
    truth = torch.from_numpy(np.stack([excess_green(crop) > 0 for crop in crops])).long()
    optimiser = torch.optim.Adam(model.parameters(), 1e-3)
    for _ in range(25):
        optimiser.zero_grad()
        logits = pixel_logits(model, torch.from_numpy(crops).permute(0, 3, 1, 2))
        torch.nn.functional.cross_entropy(logits, truth).backward()
        optimiser.step()


def check(name, rgb):
    torch.manual_seed(0)
    description = describe(read_config(name).model)
    model = build_network(description)
    crops = np.stack([rgb[:96, :128], rgb[-96:, -128:], rgb[:96, -128:], rgb[-96:, :128]])
    if "segnet" in name:
        learn_green(model, crops)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        pixel_logits(model, torch.from_numpy(crops).permute(0, 3, 1, 2))
    count, shape = model.decode_head.out_channels, rgb.shape[:2]
    card = ModelCard(tuple(map(str, range(count))), default_palette(count), Scale(shape, shape))
    with tempfile.TemporaryDirectory() as folder:
        save_model_file(Path(folder, "model.pth"), model.eval(), description, card)
        file = export(Path(folder, "model.pth"), Path(folder, "model.onnx"))
        agreement = mask_agreement(
            file.path, model, card, [rgb]
        )  # with upstream's own layers, without shortcuts
        return {
            "agreement": agreement,
            "sizes": file.fixed_shape or "any",
            "MB": round(file.path.stat().st_size / 1e6, 1),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--photo", type=Path, help="default: a generated one")
    parser.add_argument("--size", default="384x512", help="height x width")
    parser.add_argument("--only", default="", help="configs whose name holds this")
    parser.add_argument("--work", type=Path, default=Path("work_dirs/benchmarks"))
    args = parser.parse_args()

    keep_freed_memory()
    shape = tuple(map(int, args.size.split("x")))
    rgb = (
        resize_photo(read_photo(args.photo), shape)
        if args.photo
        else make_photo(shape, np.random.default_rng(0))[0]
    )
    steps = Steps(args.work / "export_configs.json", [args.size, str(args.photo)])
    for name in shipped_configs():
        if args.only in name:
            steps.once(name, lambda name=name: check(name, rgb))
    record(
        "export_configs",
        {"size": shape, "not_run": [n for n in shipped_configs() if n not in steps.done]} | steps.done,
    )


if __name__ == "__main__":
    main()
