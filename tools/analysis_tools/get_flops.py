#!/usr/bin/env python
"""Count a config's parameters and multiply-adds, as the network is written, without shortcuts."""

import argparse

from mmengine.config import DictAction

from mmseg_crops.core.errors import exit_on_mistake
from mmseg_crops.deploy.checkpoint.description import build_network, describe
from mmseg_crops.deploy.complexity import count_multiply_adds, count_parameters
from mmseg_crops.engine.config.reading import read_config

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--shape", type=int, nargs="+", default=[512], help="one side, or height and width")
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, default={}, help="overrides: key=value"
    )
    args = parser.parse_args()
    with exit_on_mistake():
        cfg = read_config(args.config)
        cfg.merge_from_dict(args.cfg_options)
        model = build_network(describe(cfg.model) | {"auxiliary_head": None})
        shape = (args.shape[0], args.shape[-1])
        print(f"Input shape: {shape}")
        print(f"Flops: {count_multiply_adds(model, shape) / 1e9:.3f}G (multiply-adds)")
        print(f"Params: {count_parameters(model):,}")
