"""``train --teacher``: distillation, with a larger model's masks as further training labels.

The teacher runs once, before training, so a step costs no more than without it. A labelled photo is then
drawn as often with the teacher's mask as with its own, which in expectation is distillation on hard labels.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmseg_crops.core.console import listing, log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.files import write_json
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.data.splitting.held_out import showing_held_out_scenes
from mmseg_crops.datasets.labelled_photos import LabelledPhotos
from mmseg_crops.pipelines.inputs import find_inputs
from mmseg_crops.pipelines.model_loading import Model, Runtime
from mmseg_crops.pipelines.predict_run import predict_inputs
from mmseg_crops.trials.options import MeasureOptions


def add_teachers_masks(
    teacher: str | Path, unlabelled: Sequence[Path], imports: Sequence[str], cfg: Any, training: Any
) -> None:
    """Segment the training photos and ``unlabelled``, and add the masks to the config's training data."""
    if not getattr(training, "is_prepared", False):
        raise UsageError(f"{cfg.filename}: --teacher needs a prepared data set. Add --data DATA.")
    if cfg.train_dataloader.dataset.get("with_plants"):
        raise UsageError(
            "--teacher gives no plants to count. Leave it out, or add --cfg-options centre_head=None."
        )
    if cfg.launcher != "none":
        raise UsageError(
            "--teacher labels in one process. Run it with --iters 1 and no launcher, then launch the config "
            "that it leaves in the work folder, with another --work-dir."
        )
    dataset, out = training.source, Path(cfg.work_dir, "teacher")
    model = Model(teacher, Runtime(device=cfg.device), imports)
    if (classes := model.card.classes) != dataset.classes:
        raise DataError(
            f"{teacher}: knows the classes {classes}, but {dataset.root} has {dataset.classes}. Train the "
            "teacher on this data set first."
        )
    photos = list(dict.fromkeys(sample.photo for sample in LabelledPhotos.of(training).samples))
    photos += _usable(unlabelled, dataset, out)
    log.info("The teacher labels %d photos.", len(photos))
    scale = MeasureOptions(mm_per_px=dataset.mm_per_px)
    masks = predict_inputs(model, photos, out, scale, only="masks", overwrite=cfg.overwrite).masks
    pairs = [[str(source.path), str(masks[source.name].resolve())] for source in find_inputs(photos, out)]
    with OutputFolder(out) as folder, folder.writing(out / "model_labelled.json", back_up=True) as draft:
        write_json(draft, {"pairs": pairs})
    cfg.train_dataloader.dataset.model_labelled = str((out / "model_labelled.json").resolve())


def _usable(unlabelled: Sequence[Path], dataset: DataSet, out: Path) -> list[Path]:
    sources = find_inputs(unlabelled, out) if unlabelled else []
    if others := {source.path for source in sources if source.is_video or source.is_mosaic}:
        log.warning(
            listing("Only photos are learnt from; `mmseg-crops tiles` cuts up a GeoTIFF", sorted(others))
        )
    photos = [source.path for source in sources if source.path not in others]
    if leaking := showing_held_out_scenes(photos, dataset):
        log.info(listing("Left out, since they show a scene of val or test", sorted(map(str, leaking))))
    return [photo for photo in photos if photo not in leaking]
