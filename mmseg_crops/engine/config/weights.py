"""The keys that say which weights a run starts from, and in which precision it updates them."""

from typing import Any

from mmengine.config import Config

from mmseg_crops.core.errors import UsageError
from mmseg_crops.deploy.checkpoint.pipeline import type_of
from mmseg_crops.engine.config.keys import Written, dicts_in, value_at

_BACKBONE_RATE = "optim_wrapper.paramwise_cfg.custom_keys.backbone"
_PRECISIONS = {"float16": "f16", "bfloat16": "bf16", "float32": "f32"}


def set_pretrained(cfg: Config, file: str) -> None:
    """Apply ``--pretrained``, in place of every download that the model names."""
    name = value_at(cfg, "model.init_cfg.name", "")
    for _, part in dicts_in(cfg.model):
        if part.get("pretrained"):
            part["pretrained"] = None if isinstance(part["pretrained"], str) else False
        if type_of(part.get("init_cfg")) in ("Pretrained", "HubWeights"):
            part["init_cfg"] = None
    if file != "none":
        cfg.model.init_cfg = dict(type="HubWeights", name=name, file=file)


def train_backbone_at_full_rate(cfg: Config, written: Written) -> None:
    """Drop our recipes' lower rate, which is there to spare pretrained weights."""
    if f"{_BACKBONE_RATE}.lr_mult" not in written:
        value_at(cfg, _BACKBONE_RATE, {}).pop("lr_mult", None)


def take_chroma_from(cfg: Config, checkpoint: dict[str, Any]) -> None:
    """Let a timm encoder see colours as that of a checkpoint does, whose weights suit nothing else."""
    stored = (checkpoint.get("meta", {}).get("model") or {}).get("backbone") or {}
    if type_of(stored) == "TIMMWithChroma" and type_of(cfg.model.get("backbone")) == "TIMMBackbone":
        cfg.model.backbone.update(
            {key: stored[key] for key in ("type", "mean", "std", "gain") if key in stored}
        )


def has_pretrained_weights(cfg: Config) -> bool:
    """Tell whether any part of the model starts from a file."""
    return any(
        part.get("pretrained") or type_of(part) in ("Pretrained", "HubWeights")
        for _, part in dicts_in(cfg.model)
    )


def set_precision(cfg: Config, amp: bool) -> None:
    """Apply ``--amp``. Upstream's mixed precision needs CUDA, so ours takes its place elsewhere."""
    wrapper = cfg.optim_wrapper
    kind = type_of(wrapper) or "OptimWrapper"
    if kind == "AmpOptimWrapper" and not cfg.device.startswith("cuda"):
        wrapper.pop("loss_scale", None)
        dtype = str(wrapper.pop("dtype", None)).removeprefix("torch.")
        wrapper.update(type="CropOptimWrapper", precision=_PRECISIONS.get(dtype, "auto"))
    elif amp and kind in ("OptimWrapper", "CropOptimWrapper") and wrapper.get("precision", "f32") == "f32":
        wrapper.update(type="CropOptimWrapper", precision="auto")
    elif amp and kind not in ("AmpOptimWrapper", "CropOptimWrapper"):
        raise UsageError(f"--amp cannot replace optim_wrapper.type={kind!r}. Leave --amp out.")
