"""Stores a benchmark's figures in ``results/``, beside its command and the hardware."""

import json
import os
import platform
import re
import sys
from importlib.metadata import distributions
from pathlib import Path

from mmseg_crops.core.files import write_json

RESULTS = Path(__file__).parent / "results"


def hardware() -> dict:
    """Describe the CPU, and the instruction sets that decide speed."""
    source = Path("/proc/cpuinfo")
    info = source.read_text() if source.exists() else ""
    name = re.search(r"model name\s*: (.*)", info)
    return {
        "cpu": name[1] if name else platform.processor(),
        "cores": os.cpu_count(),
        "features": sorted({"avx2", "avx512f", "avx512_bf16", "avx512_vnni", "avx_vnni"} & set(info.split())),
        "versions": {"python": platform.python_version()}
        | {found.name: found.version for name in ("torch", "openvino") for found in distributions(name=name)},
    }


def record(name: str, figures: dict) -> None:
    """Print ``figures`` and write them to ``results/<name>.json``."""
    # Only the last part of an absolute path is kept: the rest describes one machine.
    words = [Path(word).name if Path(word).is_absolute() else word for word in sys.argv[1:]]
    command = " ".join(["python", f"benchmarks/{Path(sys.argv[0]).name}", *words])
    write_json(RESULTS / f"{name}.json", {"command": command, "hardware": hardware(), "figures": figures})
    print(json.dumps(figures, indent=2))
