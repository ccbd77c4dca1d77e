#!/usr/bin/env python
"""Plot the confusion matrix of the masks that `tools/test.py --out` saved.

MMSegmentation's script pairs masks with photos by their order. This pairs them by name, and uses its plot.
"""

import argparse
from pathlib import Path

from mmseg_crops.core.errors import DataError, exit_on_mistake
from mmseg_crops.core.output_folder import OutputFolder, file_part
from mmseg_crops.datasets.labelled_photos import LabelledPhotos
from mmseg_crops.engine.config.data import build_dataset
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.resolve import resolve
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.scoring.confusion import count_confusion
from mmseg_crops.upstream import scripts


def plot(args: argparse.Namespace) -> None:
    dataset = build_dataset(resolve(args.config, RunOptions(data=args.data), training=False), "test")
    labelled = LabelledPhotos.of(dataset)
    matrix = 0
    for sample in labelled.samples:
        path = args.prediction_path / f"{sample.photo.stem}.png"
        try:
            truth, mask = labelled.ids[read_mask(sample.mask)], read_mask(path)
            if dataset.metainfo.get("reduce_zero_label"):  # its ids are saved one higher
                mask = labelled.ids[mask]
            matrix += count_confusion(truth, mask, len(labelled.classes))
        except ValueError as error:
            raise DataError(
                f"{path}: does not fit {sample.mask} ({error}). Run tools/test.py --out again."
            ) from error
    print(f"Rows are truth, columns are prediction: {', '.join(labelled.classes)}\n{matrix}")
    draw = scripts.names_in("analysis_tools/confusion_matrix.py")["plot_confusion_matrix"]
    picture = Path(args.save_dir, "confusion_matrix.png")
    with OutputFolder(picture.parent, file_part(picture, "plot")) as folder, folder.scratch() as scratch:
        draw(matrix, labelled.classes, scratch, args.show, args.title, args.color_theme)
        folder.move_in(scratch / picture.name, picture)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("prediction_path", type=Path, help="a folder of predicted masks")
    parser.add_argument("save_dir", help="where confusion_matrix.png goes")
    parser.add_argument("--data", help="a prepared data set")
    parser.add_argument("--show", action="store_true")
    parser.add_argument("--color-theme", default="winter")
    parser.add_argument("--title", default="Normalized Confusion Matrix")
    with exit_on_mistake():
        plot(parser.parse_args())
