"""``model.onnx``: the names and metadata that ``export`` writes, and the reading of such a file."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mmseg_crops import __version__
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.files import file_digest
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.card import ModelCard

FORMAT = 1
INPUT, MASK, LOGITS, CENTRES = "photo", "mask", "logits", "centres"


def plane_outputs(card: ModelCard) -> list[str]:
    """Name the outputs that a backend returns, joined along their channels."""
    return [LOGITS, CENTRES] if card.counting else [LOGITS]


def metadata(card: ModelCard, fixed_shape: Shape | None, any_batch: bool, int8: bool) -> dict[str, str]:
    """Return a file's metadata. Every value is JSON."""
    height, width = fixed_shape or ("any", "any")
    entries = {
        "mmseg_crops": {"format": FORMAT, "version": __version__, "card": card.to_dict(), "int8": int8},
        "classes": card.classes,
        "palette": card.palette,
        "working_shape": card.scale.working_shape,
        "accepted_sizes": {"batch": "any" if any_batch else 1, "height": height, "width": width},
    }
    return {key: json.dumps(value) for key, value in entries.items()}


@cache
def openvino_core() -> Any:
    """Return the process's OpenVINO runtime."""
    import openvino

    return openvino.Core()


@dataclass(frozen=True)
class OnnxFile:
    """An exported model as OpenVINO reads it."""

    path: Path
    digest: str
    graph: Any
    card: ModelCard
    fixed_shape: Shape | None
    int8: bool

    @classmethod
    def read(cls, path: Path) -> OnnxFile:
        """Read a file that ``export`` wrote, and refuse any other."""
        again = "Make it with: mmseg-crops export model.pth model.onnx"
        from openvino.frontend import FrontEndManager

        try:
            # Not `read_model`, which would try the readers of other frameworks on a file that is not ONNX.
            reader = FrontEndManager().load_by_framework("onnx")
            graph = reader.convert(reader.load(str(path)))
        except Exception as error:  # OpenVINO's failures share no base class
            raise DataError(f"{path}: not a readable ONNX file; it may be cut short. {again}") from error
        if not graph.has_rt_info(["framework", "mmseg_crops"]):
            raise DataError(f"{path}: an ONNX file of another program, without classes and scale. {again}")
        try:
            content = json.loads(graph.get_rt_info(["framework", "mmseg_crops"]).astype(str))
            if content["format"] != FORMAT:
                raise DataError(f"{path}: has format {content['format']}, not {FORMAT}. Upgrade mmseg_crops.")
            card, int8 = ModelCard.from_dict(content["card"]), content["int8"]
            _, height, width, _ = graph.input(INPUT).partial_shape
            channels = graph.output(LOGITS).partial_shape[1]
            if channels.is_static and channels.get_length() != len(card.classes):
                raise ValueError(f"{len(card.classes)} names for {channels} classes")
        except (KeyError, TypeError, ValueError, AttributeError, RuntimeError) as error:
            raise DataError(f"{path}: its description is damaged ({error!r}). {again}") from error
        fixed = (height.get_length(), width.get_length()) if height.is_static and width.is_static else None
        return cls(path, file_digest(path), graph, card, fixed, int8)
