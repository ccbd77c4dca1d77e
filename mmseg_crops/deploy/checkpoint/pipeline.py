"""A config's test pipeline and ``test_cfg`` as a model's card, and the reverse."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import lcm
from typing import Any

from mmseg_crops.deploy.network import smallest_stride
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.card import Counting, ModelCard, Resize, Scale
from mmseg_crops.inference.peaks import CELL, ROUNDING
from mmseg_crops.inference.views import INTERPOLATIONS
from mmseg_crops.models.decode_heads.centre_head import centre_head_of

Step = Mapping[str, Any]

#: The steps that the predictor follows, and for some arguments the only values that it does.
_KNOWN: dict[str, dict[str, Any]] = {
    "LoadImageFromFile": {"color_type": ("color",)},
    "LoadAnnotations": {},
    "PackSegInputs": {},
    "Resize": {"backend": ("cv2",), "interpolation": INTERPOLATIONS},
    "ResizeLikeTraining": {},
    "ResizeToMultiple": {"interpolation": (None, "bilinear")},
}
#: The usual size of a photo, where neither the config nor any training photo tells it.
_UNKNOWN_SHAPE = (1024, 1024)


def type_of(part: Any) -> str:
    """Return the ``type`` of a config's part, without a scope such as ``mmseg.``."""
    name = part.get("type", "") if isinstance(part, Mapping) else type(part)
    return str(getattr(name, "__name__", name)).rpartition(".")[2]


def innermost(dataset: Any) -> Any:
    """Return the config of the data set inside wrappers such as ``RepeatDataset``; of several, the first."""
    while inner := dataset.get("dataset") or next(iter(dataset.get("datasets", ())), None):
        dataset = inner
    return dataset


def pipeline_of(config: Mapping[str, Any], loaders: Sequence[str] = ("test", "val")) -> list[Step]:
    """Return the pipeline of the first of these loaders that a config has."""
    for name in loaders:
        if loader := config.get(f"{name}_dataloader"):
            return list(innermost(loader["dataset"]).get("pipeline", ()))
    return list(config.get("test_pipeline") or ())


def segmentor_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return a config's model. A top-level ``data_preprocessor`` serves one that has none."""
    outer = config.get("data_preprocessor")
    return ({"data_preprocessor": outer} if outer else {}) | dict(config["model"])


def unknown_steps(pipeline: Sequence[Step]) -> list[str]:
    """Name the steps that the predictor cannot follow."""
    unknown, resizes = [], list[str]()
    for step in pipeline:
        name = type_of(step)
        if name not in _KNOWN:
            unknown.append(name)
            continue
        limited = {
            key: step[key] for key, values in _KNOWN[name].items() if key in step and step[key] not in values
        }
        unknown += [f"{name}({key}={value!r})" for key, value in limited.items()]
        if name.startswith("Resize"):
            if resizes and (resizes, name) != (["Resize"], "ResizeToMultiple"):
                unknown.append(f"{name} after {resizes[-1]}")
            resizes.append(name)
    return unknown


def resize_in(pipeline: Sequence[Step]) -> Resize:
    """Return what a pipeline's ``Resize`` and ``ResizeToMultiple`` do to a photo."""
    resize = Resize()
    for step in pipeline:
        if type_of(step) == "Resize":
            size, factors = (_height_width(step.get(key)) for key in ("scale", "scale_factor"))
            keep_ratio, interpolation = step.get("keep_ratio", False), step.get("interpolation", "bilinear")
            resize = Resize(size, factors or (1, 1), keep_ratio, interpolation=interpolation)
        elif type_of(step) == "ResizeToMultiple":
            resize = replace(resize, multiple=step.get("size_divisor", 32))
    return resize


def _height_width(value: Any) -> Any:
    return (value[1], value[0]) if isinstance(value, list | tuple) else value and (value, value)


def resize_steps(scale: Scale) -> list[dict[str, Any]]:
    """Return the steps that bring a photo to its working size. By default they average, as in training."""
    resize = scale.resize or Resize(scale.working_shape, keep_ratio=not scale.squeeze, interpolation="area")
    size = dict(scale=resize.size[::-1]) if resize.size else dict(scale_factor=resize.factors[::-1])
    steps = [dict(type="Resize", **size, keep_ratio=resize.keep_ratio, interpolation=resize.interpolation)]
    return steps + [dict(type="ResizeToMultiple", size_divisor=resize.multiple)] * (resize.multiple > 1)


def pipeline_for(scale: Scale) -> list[dict[str, Any]]:
    """Return the test pipeline of a model that has only a card."""
    load, *rest = (dict(type=name) for name in ("LoadImageFromFile", "LoadAnnotations", "PackSegInputs"))
    return [load, *resize_steps(scale), *rest]


def resizes_like(pipeline: Sequence[Step], scale: Scale) -> bool:
    """Tell whether a pipeline does nothing but resize as the training data set does."""
    if unknown_steps(pipeline):
        return False
    return resize_in(pipeline) == resize_in(resize_steps(scale)) or "ResizeLikeTraining" in map(
        type_of, pipeline
    )


def scale_under(pipeline: Sequence[Step], trained: Scale | None) -> Scale:
    """Return the scale at which a model predicts. ``trained`` is that of its training data set, if known."""
    if trained and resizes_like(pipeline, trained):
        return trained
    resize = resize_in(pipeline)
    if trained is None:
        side = min(resize.size or _UNKNOWN_SHAPE)
        shape = resize.size if resize.size and not resize.keep_ratio else (side, side)
        trained = Scale(shape, shape)
    return replace(trained, working_shape=resize.shape_of(trained.photo_shape), squeeze=False, resize=resize)


def with_tiles(
    test_cfg: Mapping[str, Any] | None, window: Shape | None, step: Shape | None = None
) -> dict[str, Any]:
    """Return a ``test_cfg`` for tiles, which by default overlap by a quarter, or for whole photos.

    Its other keys, such as PointRend's, stay.
    """
    others = {key: value for key, value in (test_cfg or {}).items() if key not in ("crop_size", "stride")}
    if not window:
        return others | dict(mode="whole")
    stride = step or tuple(side - side // 4 for side in window)
    return others | dict(mode="slide", crop_size=tuple(window), stride=stride)


def card_for(
    description: Mapping[str, Any],
    pipeline: Sequence[Step],
    classes: Sequence[str],
    palette: Sequence[Sequence[int]],
    model: Any,
    trained: Scale | None = None,
    unmasked: Sequence[int] = (),
) -> ModelCard:
    """Describe a model that predicts by ``pipeline``. ``trained`` is what its training photos were like."""
    colours = tuple((int(red), int(green), int(blue)) for red, green, blue in palette)
    card = ModelCard(tuple(classes), colours, scale_under(pipeline, trained))
    card = with_test_cfg(card, description.get("test_cfg") or {})
    if head := centre_head_of(model):
        unmasked = head.counted if head is model.decode_head else tuple(unmasked)
        thresholds = (ROUNDING,) * len(head.counted)
        counting = Counting(head.counted, unmasked, head.size, head.sigma, head.sizes, thresholds)
        card = replace(card, counting=counting)
    settings = description.get("data_preprocessor") or {}
    padding = settings.get("test_cfg") or {}
    if stride := padding.get("size_divisor") or max(padding.get("size") or [0]):
        return replace(card, stride=lcm(stride, CELL if head else 1), pad_colour=_pad_colour(settings))
    return replace(card, stride=smallest_stride(model, [1, 32, max(card.window or [64])]))


def with_test_cfg(card: ModelCard, test_cfg: Mapping[str, Any]) -> ModelCard:
    """Return a card with the tiles of ``test_cfg``, if it has any."""
    if test_cfg.get("mode") != "slide":
        return replace(card, window=None, window_step=None)
    (height, width), (down, across) = test_cfg["crop_size"], test_cfg["stride"]
    return replace(card, window=(height, width), window_step=(down, across))


def _pad_colour(settings: Mapping[str, Any]) -> tuple[int, int, int]:
    """Upstream pads after it has normalised. Return the RGB that is normalised to its ``pad_val``."""
    pairs = zip(settings.get("mean") or (0, 0, 0), settings.get("std") or (1, 1, 1), strict=True)
    first, green, last = (
        min(255, max(0, round(mean + std * settings.get("pad_val", 0)))) for mean, std in pairs
    )
    swaps = settings.get("bgr_to_rgb") or settings.get("rgb_to_bgr")
    return (first, green, last) if swaps else (last, green, first)
