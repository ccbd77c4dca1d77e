#!/usr/bin/env python
"""Show training samples as the network gets them. This is MMSegmentation's own script, plus --data."""

import argparse

from mmseg_crops.core.errors import exit_on_mistake
from mmseg_crops.upstream import scripts

if __name__ == "__main__":
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--data")
    own, rest = parser.parse_known_args()
    if own.data:
        if "--cfg-options" not in rest:
            rest.append("--cfg-options")
        rest.insert(rest.index("--cfg-options") + 1, f"train_dataloader.dataset.data_root={own.data}")
    with exit_on_mistake():
        scripts.run("analysis_tools/browse_dataset.py", rest)
