"""The argument and flags of the commands that run a model."""

from typing import Annotated

import typer

ModelName = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A model.pth, a model.onnx, a work folder or a built-in name (green)."
    ),
]
ScaleFactor = Annotated[
    float | None,
    typer.Option(metavar="X", help="Multiply each input's sides by X for the network. Default: chosen."),
]
BackendName = Annotated[
    str, typer.Option(metavar="auto|openvino|torch", help="auto: the faster for this job.")
]
DeviceName = Annotated[
    str, typer.Option(metavar="D", help="cpu, cuda, cuda:1, mps... auto: CUDA if it works.")
]
Precision = Annotated[
    str, typer.Option(metavar="auto|f32|bf16|f16", help="auto: the fastest that the hardware has.")
]
Imports = Annotated[
    list[str] | None, typer.Option("--import", metavar="MODULE", help="Load your own registered components.")
]
