"""What ``MODEL`` can name: a file, a work folder, or a model that ships with the package."""

import json
from pathlib import Path

from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.inference.card import ModelCard

GREEN = "green"
WEIGHTS = Path(__file__).parents[1] / "weights"


def builtin_names() -> list[str]:
    """List the models that this installation holds."""
    return [GREEN, *sorted(path.stem for path in WEIGHTS.glob("*.pth"))]


def find_model(model: str | Path) -> Path | None:
    """Return the file that ``model`` stands for; None for ``green``, which has none.

    A user's own file or work folder wins over a built-in name.
    """
    path = Path(model)
    if path.is_file():
        return path
    for name in ("model.pth", "model.onnx"):
        if (path / name).is_file():
            return path / name
    if str(model) in builtin_names():
        return None if str(model) == GREEN else WEIGHTS / f"{model}.pth"
    if path.is_dir():
        raise DataError(
            f"{path}: holds no model.pth. MODEL comes first: a file, or the --work-dir of a training run."
        )
    built_in = ", ".join(builtin_names())
    if path.suffix or len(path.parts) > 1:
        raise DataError(f"{path}: no such model file. Check the path, or name a built-in model: {built_in}.")
    raise UsageError(f"'{model}' is no file, work folder or built-in model. Built in: {built_in}.")


def with_record(card: ModelCard, path: Path) -> ModelCard:
    """Add the record of a built-in model's training photos, where that lies beside its files.

    Results folders name a model by its file's digest, so a file that has been released never changes.
    """
    record = path.with_suffix(".seen.json")
    if path.parent != WEIGHTS or not record.exists():
        return card
    return ModelCard.from_dict(card.to_dict() | {"seen": json.loads(record.read_bytes())})
