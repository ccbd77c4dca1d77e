"""``train``: a config and a data set to ``model.pth``."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mmseg_crops.core.console import log, show_notices
from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.folders import as_paths


def train(
    config: str | Path,
    data: str | Path | None = None,
    work_dir: str | Path | None = None,
    *,
    minutes: float | None = None,
    iters: int | None = None,
    epochs: float | None = None,
    batch: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    init: str | Path | None = None,
    pretrained: str | Path | None = None,
    teacher: str | Path | None = None,
    unlabelled: str | Path | Sequence[str | Path] = (),
    cfg_options: Mapping[str, Any] | None = None,
    imports: Sequence[str] = (),
    amp: bool = False,
    launcher: str = "none",
    quiet: bool = True,
) -> Path:
    """Train ``config`` (a file, or a name such as ``kale/upernet_swin_cam_arm``) and return its best model.

    Args:
        minutes, iters, epochs: The budget; at most one. The schedule stretches to it.
        init: A trained model to start from, perhaps of other classes.
        pretrained: A file of backbone weights in place of the download, or ``"none"``.
        teacher: A larger model of the same classes, whose masks are learnt from too.
        unlabelled: Photos, or folders of them, that only the teacher labels.
        cfg_options: Overrides, such as ``{"optim_wrapper.optimizer.lr": 3e-4}``.
        imports: Modules that register a user's own components.
        amp: Mixed precision for one of upstream's configs. Ours have it already.
        quiet: Show a progress bar in place of MMEngine's log, which is still written to its file.
    """
    if unlabelled and not teacher:
        raise UsageError("--unlabelled needs a model to label those photos. Add --teacher MODEL.")
    if not quiet and not log.handlers:
        show_notices()
    from mmseg_crops.deploy.components import import_components

    import_components(imports)
    from mmseg_crops.engine import CropRunner
    from mmseg_crops.engine.config.options import RunOptions
    from mmseg_crops.engine.config.resolve import resolve
    from mmseg_crops.engine.work_folder import BEST, REPORT

    options = RunOptions(
        data=data,
        work_dir=work_dir,
        minutes=minutes,
        iters=iters,
        epochs=epochs,
        batch=batch,
        seed=seed,
        device=device,
        resume=resume,
        overwrite=overwrite,
        init=init,
        pretrained=pretrained,
        amp=amp,
        launcher=launcher,
        cfg_options=dict(cfg_options or {}),
    )
    add_labels = None
    if teacher:
        from mmseg_crops.pipelines.teacher import add_teachers_masks

        add_labels = partial(add_teachers_masks, teacher, as_paths(unlabelled), imports)
    cfg = resolve(config, options, teacher=add_labels)
    CropRunner.from_resolved(cfg, quiet).train()
    best = Path(cfg.work_dir, BEST)
    if best.with_name(REPORT).exists():
        log.info("The best model on val is %s, and its scores are in %s beside it.", best, REPORT)
    return best
