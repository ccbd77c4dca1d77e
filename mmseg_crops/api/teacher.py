"""``train --teacher``: a larger model's masks as further training labels.

The teacher runs once, before training, so a step costs no more than without it. A labelled photo is then
drawn as often with the teacher's mask as with its own, which in expectation is distillation on hard labels.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmseg_crops.api.load import Model, Runtime
from mmseg_crops.api.predict import predict
from mmseg_crops.console import log
from mmseg_crops.core.files import write_json
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.data.held_out import showing_held_out_scenes
from mmseg_crops.data.listing import listing
from mmseg_crops.datasets.labelled_photos import LabelledPhotos
from mmseg_crops.errors import DataError
from mmseg_crops.inference.sources import find_sources


def label_by_teacher(
    teacher: str | Path,
    training: Any,
    unlabelled: Sequence[str | Path],
    out: Path,
    *,
    device: str,
    imports: Sequence[str],
    overwrite: bool,
) -> Path:
    """Segment the training photos and ``unlabelled`` into ``out``. Return the list of photos and masks."""
    dataset: DataSet = training.source
    classes = Model(teacher, Runtime(device=device), imports).card.classes
    if classes != dataset.classes:
        raise DataError(
            f"{teacher}: knows the classes {classes}, but {dataset.root} has {dataset.classes}. Train the "
            "teacher on this data set first."
        )
    photos = list(dict.fromkeys(sample.photo for sample in LabelledPhotos.of(training).samples))
    photos += _usable(unlabelled, dataset, out)
    log.info("The teacher labels %d photos.", len(photos))
    options: dict[str, Any] = dict(device=device, imports=imports, mm_per_px=dataset.mm_per_px)
    masks = predict(teacher, photos, out, only="masks", overwrite=overwrite, **options).masks
    pairs = [[str(source.path), str(masks[source.name].resolve())] for source in find_sources(photos, out)]
    with OutputFolder(out) as folder, folder.writing(out / "model_labelled.json", back_up=True) as draft:
        write_json(draft, {"pairs": pairs})
    return out / "model_labelled.json"


def _usable(unlabelled: Sequence[str | Path], dataset: DataSet, out: Path) -> list[Path]:
    sources = find_sources([Path(path) for path in unlabelled], out) if unlabelled else []
    if others := {source.path for source in sources if source.is_video or source.is_mosaic}:
        log.warning(
            listing("Only photos are learnt from; `mmseg-crops tiles` cuts up a GeoTIFF", sorted(others))
        )
    photos = [source.path for source in sources if source.path not in others]
    if leaking := showing_held_out_scenes(photos, dataset):
        log.info(listing("Left out, since they show a scene of val or test", sorted(map(str, leaking))))
    return [photo for photo in photos if photo not in leaking]
