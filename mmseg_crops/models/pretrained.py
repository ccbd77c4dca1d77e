"""ImageNet weights from the Hugging Face hub, converted from timm's names and loaded strictly."""

import re
from pathlib import Path

from mmengine.model import update_init_info
from mmengine.registry import WEIGHT_INITIALIZERS
from mmseg.models.backbones import SwinTransformer
from torch import Tensor, nn

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError
from mmseg_crops.models.tensor_file import read_weights

WEIGHTS_FILE = "model.safetensors"
#: The commit of each name in the shipped configs, so that a later upload cannot change a run.
REVISIONS = {
    "timm/mobilenetv2_100.ra_in1k": "5afa12513b048c79b9147a5d210e9bdc50035481",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": "331fb803779522b685cf942e15f914fb6741c1eb",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/swin_tiny_patch4_window7_224.ms_in1k": "4cc3a7275b50b53a7bec45f32c236ebe64227cff",
}

_SWIN_NAMES = (
    (r"^patch_embed\.proj\.", "patch_embed.projection."),
    (r"^layers\.", "stages."),
    (r"\.attn\.", ".attn.w_msa."),
    (r"\.mlp\.fc1\.", ".ffn.layers.0.0."),
    (r"\.mlp\.fc2\.", ".ffn.layers.1."),
    (r"^norm\.", "norm3."),
)
# What no classifier has (Swin's per-level output norms, the gates), and what the constructor works out.
_NEW = re.compile(r"^norm[0-2]\.|\.cam\.|relative_position_index$|num_batches_tracked$")


@WEIGHT_INITIALIZERS.register_module()
class HubWeights:
    """A segmentor's ``init_cfg`` that fills its backbone: ``dict(type="HubWeights", name="timm/...")``.

    Args:
        name: A repository on the hub, or on the mirror that ``HF_ENDPOINT`` names. ``NAME@COMMIT`` pins it.
        file: A local copy to read instead.
    """

    def __init__(self, name: str = "", file: str | None = None) -> None:
        self.name, self.file = name, file

    def locate(self) -> Path:
        """Return the weights' file, after downloading it if need be."""
        return Path(self.file) if self.file else download(self.name)

    def __call__(self, segmentor: nn.Module) -> None:
        backbone = segmentor.get_submodule("backbone")
        load_backbone(backbone, self.locate())
        backbone.is_init = True  # type: ignore[assignment]  # or the segmentor would draw it anew
        if hasattr(segmentor, "_params_init_info"):  # or the log would call these weights unchanged
            update_init_info(segmentor, f"Pretrained: {self.file or self.name}")


def download(name: str) -> Path:
    """Return the cached weights of ``name``. Only the first call for a name uses the network."""
    from huggingface_hub import (
        constants,
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        try_to_load_from_cache,
    )

    name, _, revision = name.partition("@")
    revision = revision or REVISIONS.get(name, "main")
    cached = try_to_load_from_cache(name, WEIGHTS_FILE, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading the pretrained weights %s", name)
    url = hf_hub_url(name, WEIGHTS_FILE, revision=revision)
    try:
        get_hf_file_metadata(url, timeout=10)  # one try: the download itself keeps retrying when offline
        return Path(hf_hub_download(name, WEIGHTS_FILE, revision=revision))
    except Exception as error:  # the client's network errors share no base class
        raise DataError(
            f"Cannot get the pretrained weights {name} from {constants.ENDPOINT} ({type(error).__name__}).\n"
            "Set HF_ENDPOINT to a mirror that you can reach, or download\n"
            f"  https://huggingface.co/{name}/resolve/{revision}/{WEIGHTS_FILE}\n"
            "on another machine and pass --pretrained FILE. To train from scratch, pass --pretrained none."
        ) from error


def load_backbone(backbone: nn.Module, path: Path) -> None:
    """Fill every layer of ``backbone`` that a classifier has, or refuse."""
    weights = {key.removeprefix("backbone."): value for key, value in read_weights(path).items()}
    if isinstance(backbone, SwinTransformer) and "patch_embed.proj.weight" in weights:
        weights = swin_from_timm(weights)
    target = getattr(backbone, "timm_model", backbone)
    target = getattr(target, "model", target)  # inside timm's feature getter
    own = target.state_dict()
    fitting = {key: weights[key] for key in own if key in weights and weights[key].shape == own[key].shape}
    lacking = [key for key in own if key not in fitting and not _NEW.search(key)]
    if lacking:
        raise DataError(
            f"{path}: these weights do not fit {type(backbone).__name__}: {len(lacking)} of its {len(own)} "
            f"tensors are missing or of another shape, such as {lacking[0]}. Pass the weights of this "
            "backbone with --pretrained FILE, or --pretrained none to train from scratch."
        )
    target.load_state_dict(own | fitting)


def swin_from_timm(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename and reorder timm's Swin weights for upstream's ``SwinTransformer``."""
    # timm merges patches at the start of a stage; upstream, and the authors' own files, at the end of one.
    shift = 0 if "layers.0.downsample.reduction.weight" in weights else 1
    converted = {}
    for key, value in weights.items():
        if merging := re.fullmatch(r"layers\.(\d+)\.(downsample\..*)", key):
            key = f"layers.{int(merging[1]) - shift}.{merging[2]}"
            # timm lists the four corners column by column, each with all channels; upstream's unfold
            # lists the channels, each with its corners row by row.
            value = value.unflatten(-1, (4, -1))[..., [0, 2, 1, 3], :].transpose(-1, -2).flatten(-2)
        for old, new in _SWIN_NAMES:
            key = re.sub(old, new, key)
        if not key.endswith("relative_position_index"):
            converted[key] = value
    return converted
