"""What a run keeps in its work folder, and whether it may be continued or replaced."""

import copy
import hashlib
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import is_main_process

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.data.dataset import Sample
from mmseg_crops.datasets.labelled_photos import samples_in
from mmseg_crops.deploy.checkpoint.description import describe
from mmseg_crops.imaging.centres import centres_path
from mmseg_crops.models.tensor_file import read_tensor_file

BEST, LAST, METRICS, REPORT = "model.pth", "last.pth", "metrics.json", "report.html"
RESULTS = (BEST, LAST, METRICS, REPORT)
#: Where upstream's ``CheckpointHook`` names its latest file.
POINTER = "last_checkpoint"
#: Keys that describe one call on one machine. The dumped config leaves them out, so that it travels.
OF_THIS_CALL = ("work_dir", "resume", "overwrite", "launcher", "device")


def claim(folder: Path, resume: bool, overwrite: bool) -> None:
    """Refuse a folder that holds results, unless the user said what to do with them."""
    if resume and overwrite:
        raise UsageError("--resume and --overwrite contradict each other. Give one of them.")
    found = [name for name in (*RESULTS, POINTER) if (folder / name).exists()]
    resumable = LAST in found or POINTER in found
    if found and not overwrite and not (resume and resumable):
        raise UsageError(
            f"{folder}: holds the results of an earlier run ({found[0]}). "
            + (
                "Continue it with --resume, replace"
                if resumable
                else f"It has no {LAST} to resume from. Replace"
            )
            + " it with --overwrite, or choose another --work-dir."
        )


def open_folder(root: Path, cfg: Config) -> OutputFolder | None:
    """Lock a run's folder, and refuse it if a user's file is in the way. Only the main process gets it."""
    if not is_main_process():
        return None
    with ExitStack() as stack:
        folder = stack.enter_context(OutputFolder(root))
        if folder.is_new and _holds_a_run(root):
            folder.adopt(root / name for name in (*RESULTS, _config_name(cfg)))
        elif cfg.get("resume") and not folder.is_free(root / LAST):
            folder.adopt([root / LAST])  # it was brought from another machine
        folder.require_free(root / name for name in RESULTS)
        stack.pop_all()
    return folder


def _holds_a_run(root: Path) -> bool:
    return any(
        all((root / name).exists() for name in names) for names in ([LAST], [POINTER], [BEST, METRICS])
    )


def _config_name(cfg: Config) -> str:
    return Path(cfg.filename or "config.py").name


def dump_config(folder: OutputFolder | None, cfg: Config) -> None:
    """Write a run's config into its work folder, unless that is the very file that it was read from."""
    if folder is None:
        return
    path, source, cfg = folder.root / _config_name(cfg), cfg.filename, copy.deepcopy(cfg)
    if source and path.exists() and path.samefile(source):
        return
    for key in OF_THIS_CALL:
        cfg.pop(key, None)
    if isinstance(cfg.model.get("init_cfg"), dict) and cfg.model.init_cfg.get("name"):
        cfg.model.init_cfg.pop("file", None)
    if not folder.is_free(path):
        path, taken = path.with_stem(f"{path.stem}_as_run"), path
        log.warning("%s is left as it is, and this run's config goes to %s.", taken, path.name)
    with folder.writing(path) as draft:
        cfg.dump(str(draft))


def last_checkpoint(folder: Path) -> dict[str, Any] | None:
    """Return the checkpoint to resume from, if the run got as far as one."""
    if not (folder / LAST).exists():
        return None
    content = read_tensor_file(folder / LAST)
    if "training" not in content:
        raise DataError(f"{folder / LAST}: has no training state. Start from its weights with --init.")
    return content


def digest_of(samples: Iterable[Sample]) -> str:
    """Return a fingerprint of some photos' names, sizes and labels."""
    digest = hashlib.sha256()
    for sample in samples:
        digest.update(f"{sample.photo.name} {sample.photo.stat().st_size}".encode(errors="replace"))
        digest.update(sample.mask.read_bytes())
        if (centres := centres_path(sample.mask)).is_file():
            digest.update(centres.read_bytes())
    return digest.hexdigest()


def identity(model_cfg: dict[str, Any], *datasets: Any) -> dict[str, Any]:
    """Return what must stay the same when a run is resumed. Moving the data set changes none of it."""
    return {
        "classes": tuple(datasets[0].metainfo["classes"]),
        "data": digest_of(sample for dataset in datasets for sample in samples_in(dataset)),
        "model": describe(model_cfg),
    }


def _as_trained(part: Any) -> Any:
    """Leave out of a description how the model predicts, which a resumed run may change."""
    if isinstance(part, dict):
        return {key: _as_trained(value) for key, value in part.items() if key != "test_cfg"}
    return part


def require_same(folder: Path, then: dict[str, Any], now: dict[str, Any]) -> None:
    """Refuse to continue a run with other classes, data or model."""
    for part in then:
        if _as_trained(then[part]) != _as_trained(now[part]):
            raise DataError(
                f"{folder / LAST}: cannot resume, because the {part} changed since this run began. Restore "
                f"what it used, or start a new run in another --work-dir with --init {folder / LAST}."
            )
