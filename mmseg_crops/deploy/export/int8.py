"""Post-training quantisation of an exported graph, with NNCF."""

import io
import logging
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import replace

import numpy as np
import onnx

from mmseg_crops.core.console import track
from mmseg_crops.data.dataset import Sample, spread
from mmseg_crops.deploy.export.conversion import Graph
from mmseg_crops.inference.backends.onnx_file import CENTRES, INPUT, LOGITS
from mmseg_crops.inference.tiler import padded, tile_shape
from mmseg_crops.inference.views import PhotoView

_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Pow", "Sqrt", "Softmax", "LayerNormalization"}


def calibration_tiles(graph: Graph, samples: Sequence[Sample], count: int) -> list[np.ndarray]:
    """Cut one tile, as the predictor would, from each of ``count`` photos spread evenly over ``samples``."""
    random, card = np.random.default_rng(0), graph.card
    height, width = graph.fixed_shape or tile_shape(card, card.scale.working_shape)
    tiles = []
    for index in track(spread(len(samples), count), "Reading"):
        view = PhotoView(samples[index].photo)
        working = card.scale.working_shape_of(view.shape)
        top, left = (
            int(random.integers(max(0, side - tile) + 1))
            for side, tile in zip(working, (height, width), strict=True)
        )
        rows, columns = range(top, min(top + height, working[0])), range(left, min(left + width, working[1]))
        tiles.append(np.array(padded(view.read(rows, columns, working)[0], (height, width))))
    return tiles


def quantise(graph: Graph, tiles: Sequence[np.ndarray]) -> Graph:
    """Return the graph with INT8 weights and inputs in its convolutions and linear layers."""
    # NNCF's import has PyTorch look for a CUDA compiler, and say so if there is none.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    import nncf

    nncf.set_log_level(logging.ERROR)
    floats = _float_nodes(graph.proto.graph)
    if graph.card.counting and graph.card.has_masks:  # the head is small, and a count turns on small changes
        floats += sorted(_feeding(graph.proto.graph, CENTRES) - _feeding(graph.proto.graph, LOGITS))
    with redirect_stdout(sys.stderr if sys.stderr.isatty() else io.StringIO()):  # its progress bars
        quantised = nncf.quantize(
            graph.proto,
            nncf.Dataset(tiles, lambda tile: {INPUT: tile[None]}),
            subset_size=len(tiles),
            preset=nncf.QuantizationPreset.MIXED,
            ignored_scope=nncf.Scope(names=floats, validate=False),
            # Without VNNI, products of full 8-bit weights saturate. With 7 bits the file suits any CPU.
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE),
        )
    return replace(graph, proto=quantised)


def _feeding(graph: onnx.GraphProto, output: str) -> set[str]:
    """Name the nodes that an output depends on."""
    needed, names = {output}, set()
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            names.add(node.name)
    return names


def _float_nodes(graph: onnx.GraphProto) -> list[str]:
    """Name what costs little time and much accuracy in INT8: gates, attention, sums, and the logits."""
    constant = {tensor.name for tensor in graph.initializer}
    # A linear layer's weight is a matrix. A stack of them, such as the EM bases, belongs to attention.
    stacked = {tensor.name for tensor in graph.initializer if len(tensor.dims) > 2}
    last = 0
    for index, node in enumerate(graph.node):
        if all(name in constant for name in node.input if name):
            constant.update(node.output)
            stacked.update(node.output if stacked.intersection(node.input) else ())
        elif node.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul") and node.input[1] in constant:
            last = index
    return [
        node.name
        for index, node in enumerate(graph.node)
        if index > last
        or node.op_type in _ARITHMETIC
        or node.op_type.startswith("Reduce")
        or (node.op_type == "MatMul" and (node.input[1] not in constant or node.input[1] in stacked))
    ]
