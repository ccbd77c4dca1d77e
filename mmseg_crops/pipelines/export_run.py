"""One call of ``export``: convert, check against PyTorch, and for INT8 score the loss on ``val``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.output_folder import output_file
from mmseg_crops.data.dataset import DataSet, Sample
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.backends.onnx_file import OnnxFile
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.count_scores import score_counts
from mmseg_crops.inference.evaluation import Scorer, match_classes, samples_of
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.inference.views import PhotoView
from mmseg_crops.pipelines.model_loading import Model
from mmseg_crops.scoring.confusion import class_scores

if TYPE_CHECKING:
    from mmseg_crops.deploy.export.conversion import Graph


_PHOTOS_COMPARED = 4


@dataclass(frozen=True)
class Export:
    """A file that passed its checks."""

    path: Path
    #: The only height and width that it takes; None if it takes any.
    fixed_shape: Shape | None
    #: The share of pixels on which its mask in ONNX Runtime is PyTorch's.
    agreement: float
    #: For INT8: the IoU points that each class loses on ``val``.
    loss: dict[str, float] | None = None
    #: For INT8 and a model that counts: by which share each class's count on ``val`` moves.
    count_change: dict[str, float] | None = None


def export_model(
    opened: Model, out: Path, dataset: DataSet | None, int8: bool, max_loss: float, calibration_photos: int
) -> Export:
    """Do the work of :func:`mmseg_crops.export`."""
    val = samples_of(dataset, "val") if dataset else []
    train = samples_of(dataset, "train") if dataset and int8 else []
    network, card = opened.network
    table = match_classes(dataset, card.classes) if dataset and int8 else None
    if dataset and int8 and card.counting and not dataset.counted:
        raise DataError(
            f"{dataset.root}: has no plants to check INT8's counts on. Give the model's own data set."
        )
    from mmseg_crops.deploy.export import conversion

    loss = change = None
    try:
        with output_file(out, "model") as draft:
            graph = conversion.convert(network, card)
            graph.save(draft)
            shape = graph.fixed_shape or card.scale.working_shape
            photos = _photos(val, card, graph.fixed_shape) or list(conversion.probe_photos(1, shape))
            agreement = conversion.check_in_onnx_runtime(draft, network, card, photos[:1] if int8 else photos)
            conversion.check_in_openvino(OnnxFile.read(draft), network, len(val) if int8 else 1)
            if dataset and table is not None:
                before, counts = _scores(draft, dataset, table, val)
                _quantised(graph, train, calibration_photos).save(draft, int8=True)
                after, new_counts = _scores(draft, dataset, table, val)
                points = 100 * np.nan_to_num(before - after)
                loss = dict(zip(card.classes, points.round(3).tolist(), strict=True))
                agreement = conversion.mask_agreement(draft, network, card, photos)
                if card.has_masks:
                    _check_int8(loss, agreement, max_loss)
                change = _count_change(counts, new_counts, max_loss) if card.counting else None
    except conversion.ConversionError as error:
        raise DataError(
            f"{opened.path}: {error}, so {out} was not written. The model still runs in PyTorch."
        ) from error
    sizes = "any size" if graph.fixed_shape is None else f"{shape[1]}×{shape[0]}"
    log.info(
        "Wrote %s (%.1f MB), for photos of %s. It agrees with PyTorch on %.3f%% of the pixels.",
        out, out.stat().st_size / 1e6, sizes, 100 * agreement,
    )  # fmt: skip
    return Export(out, graph.fixed_shape, agreement, loss, change)


def _photos(samples: Sequence[Sample], card: ModelCard, fixed_shape: Shape | None) -> list[np.ndarray]:
    """Return a few photos, spread over ``samples``, at the size that a user of the file would give it."""
    photos = []
    for sample in samples[:: max(1, len(samples) // _PHOTOS_COMPARED)][:_PHOTOS_COMPARED]:
        view = PhotoView(sample.photo)
        shape = fixed_shape or card.scale.working_shape_of(view.shape)
        photos.append(view.read(range(shape[0]), range(shape[1]), shape)[0])
    return photos


def _quantised(graph: Graph, train: Sequence[Sample], count: int) -> Graph:
    from mmseg_crops.deploy.export.int8 import calibration_tiles, quantise

    tiles = calibration_tiles(graph, train, count)
    log.info("Calibrating INT8 on %d train photos.", len(tiles))
    return quantise(graph, tiles)


def _scores(
    path: Path, dataset: DataSet, table: np.ndarray, samples: Sequence[Sample]
) -> tuple[np.ndarray, dict[str, int]]:
    """Return each class's IoU, and the number of plants in each class that the model counts."""
    from mmseg_crops.inference.backends.openvino_backend import OpenVinoBackend

    file = OnnxFile.read(path)
    predictor = Predictor(OpenVinoBackend(file, None if file.int8 else "f32", len(samples)), file.card)
    matrices, photos = Scorer(predictor, dataset, table).run(samples)
    counts = score_counts(file.card, photos) if file.card.counting else {}
    return class_scores(matrices.sum(0))["IoU"], {
        name: sum(entry["counted"]) for name, entry in counts.items()
    }


def _count_change(before: dict[str, int], after: dict[str, int], max_loss: float) -> dict[str, float]:
    """A count may move by twice ``max_loss`` in percent, or by one plant."""
    change = {name: (after[name] - count) / max(count, 1) for name, count in before.items()}
    for name, share in change.items():
        log.info("Plants of %s on val: %d, and %d in INT8.", name, before[name], after[name])
        if abs(share) > max_loss / 50 and abs(after[name] - before[name]) > 1:
            raise DataError(
                f"INT8 moves the count of '{name}' on val by {share:+.1%} (allowed: {max_loss / 50:.1%}), so "
                f"nothing was written. Export without --int8, or accept it with --max-loss "
                f"{math.ceil(500 * abs(share)) / 10}."
            )
    return change


def _check_int8(loss: dict[str, float], agreement: float, max_loss: float) -> None:
    log.info(
        "IoU points lost on val: %s.", ", ".join(f"{name} {points:.2f}" for name, points in loss.items())
    )
    worst = max(loss, key=loss.__getitem__)
    # 99% by default. Whoever accepts a larger loss accepts the differing pixels that come with it.
    needed = max(loss[worst], 50 * (1 - agreement) if agreement < 0.99 else 0)
    if needed > max_loss:
        raise DataError(
            f"INT8 costs '{worst}' {loss[worst]:.2f} IoU points on val (allowed: {max_loss}) and agrees "
            f"with PyTorch on {agreement:.1%} of the pixels, so nothing was written. Export without --int8, "
            f"or accept the loss with --max-loss {math.ceil(10 * needed) / 10}."
        )
