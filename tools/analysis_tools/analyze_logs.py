#!/usr/bin/env python
"""Plot curves from WORK_DIR/*/vis_data/scalars.json. This is MMSegmentation's own script."""

import sys

from mmseg_crops.core.errors import exit_on_mistake
from mmseg_crops.upstream import scripts

if __name__ == "__main__":
    with exit_on_mistake():
        scripts.run("analysis_tools/analyze_logs.py", sys.argv[1:])
