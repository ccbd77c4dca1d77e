"""The argument and flags of the commands that run a model."""

from typing import Annotated

from typer import Argument, Option

from mmseg_crops.inference.backends import BACKENDS

ModelName = Annotated[
    str, Argument(metavar="MODEL", help="A model.pth, a model.onnx, a work folder or a built-in name.")
]
ScaleFactor = Annotated[
    float | None,
    Option(metavar="X", help="Multiply each input's sides by X for the network. Default: chosen."),
]
BackendName = Annotated[str, Option(metavar="|".join(BACKENDS), help="auto: the faster for this job.")]
DeviceName = Annotated[str, Option(metavar="D", help="cpu, cuda, cuda:1, mps... auto: CUDA if it works.")]
Precision = Annotated[
    str, Option(metavar="auto|f32|bf16|f16", help="auto: the fastest that the hardware has.")
]
Imports = Annotated[
    list[str] | None, Option("--import", metavar="MODULE", help="Load your own registered components.")
]
