"""What a predictor must know about a model besides its weights. It is plain data in every model file."""

from dataclasses import asdict, dataclass
from typing import Any

from mmseg_crops.imaging.centres import has_masks
from mmseg_crops.imaging.masks import Colour
from mmseg_crops.imaging.photos import Shape


@dataclass(frozen=True)
class Resize:
    """The resizing in a config's test pipeline. The default leaves a photo as it is."""

    #: Height and width; with ``keep_ratio``, the box that a photo must fit, upright or lying.
    size: Shape | None = None
    #: On height and width, where there is no ``size``.
    factors: tuple[float, float] = (1, 1)
    keep_ratio: bool = False
    #: The sides are then stretched to multiples of this.
    multiple: int = 1
    interpolation: str = "bilinear"

    def shape_of(self, shape: Shape) -> Shape:
        """Return a photo's new size, rounded as MMCV rounds it."""
        down, across = self.factors
        size = self.size or (int(shape[0] * down + 0.5), int(shape[1] * across + 0.5))
        if self.keep_ratio:
            factor = min(max(size) / max(shape), min(size) / min(shape))
            size = (int(shape[0] * factor + 0.5), int(shape[1] * factor + 0.5))
        height, width = (-(-max(side, 1) // self.multiple) * self.multiple for side in size)
        return height, width


@dataclass(frozen=True)
class Scale:
    """The size at which a model saw its plants."""

    #: The typical training photo, and the size that it was resized to.
    photo_shape: Shape
    working_shape: Shape
    #: Whether photos lose their aspect ratio on the way, as in the wucai paper.
    squeeze: bool = False
    #: The median equivalent diameter of a plant, in the training photos' own pixels.
    plant_diameter: float | None = None
    #: Ground size of a training photo's pixel, where known.
    mm_per_px: float | None = None
    #: The config's own rule for a photo's size, which then holds for every photo.
    resize: Resize | None = None
    #: Whether a smaller photo is enlarged to the working size. A model of many scales gains nothing by it.
    enlarge: bool = True

    @property
    def factors(self) -> tuple[float, float]:
        """By how much the training photos' height and width were multiplied."""
        return self.working_shape[0] / self.photo_shape[0], self.working_shape[1] / self.photo_shape[1]

    def working_shape_of(self, shape: Shape) -> Shape:
        """Return the size for another shot of the same kind: the working size's area, in its own aspect."""
        if self.resize:
            return self.resize.shape_of(shape)
        height, width = self.working_shape
        if self.squeeze:
            turned = (shape[0] > shape[1]) != (self.photo_shape[0] > self.photo_shape[1])
            return (width, height) if turned else (height, width)
        factor = (height * width / (shape[0] * shape[1])) ** 0.5
        factor = factor if self.enlarge else min(factor, 1)
        return max(1, round(shape[0] * factor)), max(1, round(shape[1] * factor))


@dataclass(frozen=True)
class Counting:
    """What a model with a ``CentreHead`` counts. Lengths are in the network's pixels."""

    #: The ids of the classes, and those of them that its masks never show.
    counted: tuple[int, ...]
    unmasked: tuple[int, ...]
    #: The typical plant's size, and the standard deviation of its peak.
    size: float
    sigma: float
    #: Whether it gives each plant's width and height.
    sizes: bool
    #: For each counted class, the shares of the density from which a peak is a plant, and two plants.
    thresholds: tuple[tuple[float, float], ...]
    #: On every width and height. People draw boxes wider than high, or the reverse, which turned crops hide.
    size_factors: tuple[float, float] = (1, 1)


@dataclass(frozen=True)
class Seen:
    """What the training photos were like, in the terms of ``inference.doubt``."""

    #: Typical cells, and the mean distance from them beyond which an image is doubtful.
    prototypes: tuple[tuple[float, ...], ...]
    limit: float
    #: The plants' typical size in the network's pixels, and its spread in octaves.
    size: float | None = None
    spread: float = 1
    #: The plants on a million pixels that few photos exceed.
    densest: float = 1e6


@dataclass(frozen=True)
class ModelCard:
    """Classes, scale and window of a trained model."""

    classes: tuple[str, ...]
    palette: tuple[Colour, ...]
    scale: Scale
    #: The tile, which is ``test_cfg.crop_size``; None if a photo at the working size goes in whole.
    window: Shape | None = None
    #: The network takes sides that are multiples of this.
    stride: int = 32
    #: The model judges colours alone, so nothing is resized for it.
    any_scale: bool = False
    #: From one tile to the next, which is ``test_cfg.stride``; None for three quarters of a tile.
    window_step: Shape | None = None
    #: The RGB that fills a photo up to the stride; None to repeat its last row and column.
    pad_colour: Colour | None = None
    counting: Counting | None = None
    #: None for a file that has no record of its training photos.
    seen: Seen | None = None

    @property
    def planes(self) -> int:
        """The network's outputs: the logits of each class, then the centres of each counted one."""
        return len(self.classes) + len(self.counting.counted if self.counting else ())

    @property
    def has_masks(self) -> bool:
        """Whether it has learnt the pixels of any class."""
        return not self.counting or has_masks(self.classes, self.counting.unmasked)

    def to_dict(self) -> dict[str, Any]:
        """Return the card as data that JSON and ``weights_only`` loading accept."""
        return {key: value for key, value in asdict(self).items() if value or key not in ("counting", "seen")}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> ModelCard:
        """Undo :meth:`to_dict`, also after a trip through JSON."""
        fields = _tuples(content)
        if fields["scale"].get("resize"):
            fields["scale"]["resize"] = Resize(**fields["scale"]["resize"])
        if fields.get("counting"):
            fields["counting"] = Counting(**fields["counting"])
        if fields.get("seen"):
            fields["seen"] = Seen(**fields["seen"])
        return cls(**fields | {"scale": Scale(**fields["scale"])})


def _tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _tuples(item) for key, item in value.items()}
    return tuple(_tuples(item) for item in value) if isinstance(value, list | tuple) else value
