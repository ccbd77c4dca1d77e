"""What INT8 costs a trained model on `val`, and the size of its file.

python benchmarks/export_int8.py MODEL --data DATA --name NAME
"""

import argparse
import tempfile
from pathlib import Path

from recording import record

import mmseg_crops

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--name", required=True, help="results go to results/export_int8_NAME.json")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        file = mmseg_crops.export(
            args.model, Path(folder, "int8.onnx"), int8=True, data=args.data, calibration_photos=32
        )
        figures = {"MB": round(file.path.stat().st_size / 1e6, 1), "agreement": round(file.agreement, 5)}
    record(
        f"export_int8_{args.name}", figures | {"points_lost": {k: round(v, 3) for k, v in file.loss.items()}}
    )
