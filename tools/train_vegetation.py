"""Train the built-in `vegetation` again.

    python tools/train_vegetation.py SETS WORK [--without SET] [--iters N]

SETS holds the prepared data sets that docs/vegetation.md lists, under those names. Their `train` and `val`
photos are joined in WORK/data, with every plant as one class. WORK/weights gets the two model files.
WORK/data/plant_colours.npy is the table of colours by which masks are checked.
"""

import argparse
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import mmseg_crops
from mmseg_crops.core.errors import exit_on_mistake
from mmseg_crops.core.files import write_json
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.data.dataset import MARK, DataSet, spread
from mmseg_crops.imaging.masks import IGNORE, read_mask, write_mask
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.inference.backends.green import CARD, excess_green
from mmseg_crops.inference.doubt.plant_colours import TABLE, count_colours
from mmseg_crops.inference.resample import resize_photo
from mmseg_crops.models.tensor_file import read_tensor_file, write_tensor_file

SHAPE = 480, 640
#: Its augmentation is wider than the limit of doubt assumes. With this factor, all `val` photos pass.
WIDER = 1.2
Labeller = Callable[[np.ndarray, np.ndarray], np.ndarray]


def as_labelled(rgb: np.ndarray, plants: np.ndarray) -> np.ndarray:
    """Take the set's own labels."""
    return plants


def without_missed_weeds(rgb: np.ndarray, plants: np.ndarray) -> np.ndarray:
    """Ignore green pixels that the set calls soil, unless they lie along a plant's outline."""
    apart = cv2.dilate(plants, np.ones((5, 5), np.uint8)) == 0
    return np.where(apart & (excess_green(rgb) > 0), np.uint8(IGNORE), plants)


def with_weeds(rgb: np.ndarray, plants: np.ndarray) -> np.ndarray:
    """Label the weeds, where only the crop is labelled: they are about as green as it, by Lab's a*."""
    redness = cv2.cvtColor(cv2.GaussianBlur(rgb, (3, 3), 0), cv2.COLOR_RGB2LAB)[..., 1].astype(np.float32)
    soil, crop = max(np.quantile(redness, 0.9), 124), np.median(redness[plants == 1])
    greenness = (soil - redness) / max(soil - crop, 12)
    return np.select([(plants == 1) | (greenness > 0.8), greenness < 0.4], [1, 0], IGNORE).astype(np.uint8)


def grey_canopy(rgb: np.ndarray, plants: np.ndarray) -> np.ndarray:
    """Label blue-grey leaves on red soil by colour, where there are no masks. Dark gaps stay unknown."""
    red, green, _ = cv2.split(cv2.GaussianBlur(rgb, (3, 3), 0).astype(np.float32))
    lead = (green - red) / (green + red + 20)
    return np.select([(lead > 0.02) & (green > 45), lead < -0.01], [1, 0], IGNORE).astype(np.uint8)


#: For each set: its labels, the most photos to take, and the pieces to cut each into, down and across.
SETS: dict[str, tuple[Labeller, int, tuple[int, int]]] = {
    "wheat": (as_labelled, 100, (1, 1)),
    "soy": (as_labelled, 70, (1, 1)),
    "bean": (as_labelled, 100, (1, 2)),
    "maize-tiles": (without_missed_weeds, 100, (1, 1)),
    "peanut": (without_missed_weeds, 70, (1, 1)),
    "cwf788": (with_weeds, 50, (1, 1)),
    "broccoli": (grey_canopy, 100, (1, 2)),
}


def pieces(dataset: DataSet, split: str) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield names, photos and masks of one split, all of the same area."""
    labeller, most, (rows, columns) = SETS[dataset.root.name]
    samples = dataset.samples(split)
    for sample in (samples[index] for index in spread(len(samples), most if split == "train" else 8)):
        rgb, ids = read_photo(sample.photo), read_mask(sample.mask)
        mask = labeller(rgb, np.where(ids == IGNORE, ids, ids > 0))
        height, width = mask.shape[0] // rows, mask.shape[1] // columns
        factor = (SHAPE[0] * SHAPE[1] / (height * width)) ** 0.5
        shape = round(height * factor), round(width * factor)
        for row, column in product(range(rows), range(columns)):
            part = np.s_[row * height : (row + 1) * height, column * width : (column + 1) * width]
            small = cv2.resize(mask[part], shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
            yield (
                f"{dataset.root.name}_{sample.photo.stem}_{row}{column}",
                resize_photo(rgb[part], shape),
                small,
            )


def join(sets: list[DataSet], out: OutputFolder) -> None:
    """Write the joined data set. It has no ``test``: the sets' own are the measure."""
    for dataset, split in product(sets, ("train", "val")):
        for name, rgb, mask in pieces(dataset, split):
            with out.writing(out.root / "img_dir" / split / f"{name}.jpg") as draft:
                Image.fromarray(rgb).save(draft, quality=97, subsampling=0)
            out.write(
                out.root / "ann_dir" / split / f"{name}.png", write_mask, mask, CARD.classes, CARD.palette
            )
    out.write(out.root / MARK, write_json, {"classes": CARD.classes, "palette": CARD.palette})


def finish(run: Path, data: Path, out: Path) -> None:
    """Write the two files that ship."""
    content = read_tensor_file(run / "model.pth")
    card = content["meta"]["card"]
    card["seen"]["limit"], card["scale"]["enlarge"] = round(WIDER * card["seen"]["limit"], 2), False
    with OutputFolder(out) as folder:
        folder.write(out / "vegetation.pth", write_tensor_file, content)
    mmseg_crops.export(out / "vegetation.pth", out / "vegetation.onnx", data=data, overwrite=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--without", nargs="+", choices=SETS, default=[], help="leave out, to test on it")
    parser.add_argument("--iters", type=int)
    args = parser.parse_args()
    data, run = args.work / "data", args.work / "run"
    with OutputFolder(data) as out:
        if not (data / MARK).exists():
            join([DataSet.open(args.sets / name) for name in SETS if name not in args.without], out)
        photos = ((read_photo(s.photo), read_mask(s.mask)) for s in DataSet.open(data).samples("train"))
        with out.writing(data / TABLE.name) as draft:
            np.save(draft, count_colours(photos))
    resume = (run / "last.pth").exists()
    mmseg_crops.train("fast/vegetation", data=data, work_dir=run, iters=args.iters, seed=0, resume=resume)
    finish(run, data, args.work / "weights")


if __name__ == "__main__":
    with exit_on_mistake():
        main()
