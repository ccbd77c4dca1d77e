"""From a PyTorch model to an ONNX graph that takes pixels and gives a mask and logits."""

import io
import warnings

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mmseg_crops.deploy.export.replacements import ExactEquals, swin_for_any_size
from mmseg_crops.deploy.network import network_outputs
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.backends.onnx_file import INPUT, MASK, plane_outputs
from mmseg_crops.inference.card import ModelCard

OPSET = 17


class WholeGraph(nn.Module):
    """Everything between a decoded photo and its mask."""

    def __init__(self, model: nn.Module, card: ModelCard) -> None:
        super().__init__()
        self.model, self.stride, self.pad_colour = model, card.stride, card.pad_colour
        self.eval()

    def forward(self, photo: Tensor) -> tuple[Tensor, ...]:
        """Turn ``uint8`` RGB N×H×W×3 into a ``uint8`` N×H×W mask, N×C×H×W logits, and any centres."""
        logits, *centres = self.parts(photo)
        return logits.argmax(1).to(torch.uint8), logits, *centres

    def parts(self, photo: Tensor) -> list[Tensor]:
        """Return the outputs for photos of any size, padded to the stride as the tiler pads them."""
        height, width = photo.shape[1:3]
        below, right = (
            (side + self.stride - 1) // self.stride * self.stride - side for side in (height, width)
        )
        x = photo.float().permute(0, 3, 1, 2)
        if self.pad_colour:
            colour = torch.tensor(self.pad_colour, dtype=x.dtype)[:, None, None]
            x = F.pad(x - colour, (0, right, 0, below)) + colour
        else:
            x = F.pad(x, (0, right, 0, below), mode="replicate")
        return [part[:, :, :height, :width] for part in network_outputs(self.model, x)]


def trace(model: nn.Module, card: ModelCard, shape: Shape) -> onnx.ModelProto:
    """Trace at ``shape``, leaving batch, height and width free. Whether they really are must be checked."""
    file = io.BytesIO()
    free = {INPUT: (0, 1, 2), MASK: (0, 1, 2)} | dict.fromkeys(plane_outputs(card), (0, 2, 3))
    with torch.no_grad(), warnings.catch_warnings(), ExactEquals(), swin_for_any_size(model):
        warnings.simplefilter("ignore")  # the tracer's doubts are settled by running the graph
        # The TorchScript exporter is deprecated, but torch.export takes seven times as long or more, and
        # `predict` waits for it.
        torch.onnx.export(
            WholeGraph(model, card),
            (torch.zeros((1, *shape, 3), dtype=torch.uint8),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[INPUT],
            output_names=[MASK, *plane_outputs(card)],
            dynamic_axes={
                name: dict(zip(axes, ("batch", "height", "width"), strict=True))
                for name, axes in free.items()
            },
        )
    return onnx.load_from_string(file.getvalue())


def declare_sizes(
    graph: onnx.ModelProto, card: ModelCard, fixed_shape: Shape | None, any_batch: bool
) -> None:
    """State what the graph accepts, so that a runtime refuses any other size."""
    batch, (height, width) = "batch" if any_batch else 1, fixed_shape or ("height", "width")
    (photo,), (mask, *planes) = graph.graph.input, graph.graph.output
    counts = len(card.classes), card.planes - len(card.classes)
    for value, kind, shape in (
        (photo, onnx.TensorProto.UINT8, (batch, height, width, 3)),
        (mask, onnx.TensorProto.UINT8, (batch, height, width)),
        *(
            (part, onnx.TensorProto.FLOAT, (batch, n, height, width))
            for part, n in zip(planes, counts, strict=False)
        ),
    ):
        value.CopyFrom(onnx.helper.make_tensor_value_info(value.name, kind, shape))
