"""The check of a data set."""

from pathlib import Path

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError, explain
from mmseg_crops.core.output_folder import HIDDEN, OutputFolder, file_part
from mmseg_crops.data.check import CheckResult, inspect
from mmseg_crops.data.contact_sheet import write_contact_sheet
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.data.summary import summary


def check(data: str | Path, *, sheet: str | Path | None = None, scenes: bool = True) -> CheckResult:
    """List every problem of a data set, and write a contact sheet of its overlays.

    Args:
        sheet: A ``.jpg`` or ``.png``; ``contact_sheet.jpg`` in the data set unless given.
        scenes: Whether to compare the photos, to find scenes that cross splits.
    """
    dataset = DataSet.open(data)
    path = Path(sheet or dataset.root / "contact_sheet.jpg")
    if path.suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise UsageError(f"--sheet {path}: name a .jpg or .png file.")
    if any(path.resolve().is_relative_to((dataset.root / name).resolve()) for name in ("img_dir", "ann_dir")):
        raise UsageError(f"--sheet {path}: lies among the photos and masks. Name another place.")
    result = inspect(dataset, scenes=scenes and dataset.options().get("scenes", True))
    log.info(summary(dataset, result.records.values()))
    for problem in result.problems:
        log.warning(f"{'Error' if problem.fatal or problem.leak else 'Warning'}: {problem.message}")
    try:
        with OutputFolder(path.parent, file_part(path, "sheet")) as folder:
            if not sheet and not any((dataset.root / HIDDEN).glob("*.jsonl")):
                folder.adopt([path])  # the data set is from before the manifest
            with folder.writing(path) as draft:
                shown = write_contact_sheet(draft, dataset, result.records)
        if shown:
            log.info(f"{path} shows the labels of {shown} photos.")
    except (OSError, UsageError) as error:
        if sheet:
            raise
        log.warning(f"No contact sheet: {explain(error) or error} --sheet names another place.")
    log.info("Ready to train." if result.passed else "Correct the errors above before you train.")
    return result
