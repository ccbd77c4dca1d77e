"""OpenVINO as the predictor's backend on the CPU."""

import io
import threading
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import numpy as np
import openvino as ov

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError
from mmseg_crops.core.files import whole_file
from mmseg_crops.core.parallel import usable_cores
from mmseg_crops.imaging.photos import Shape
from mmseg_crops.inference.backends.onnx_file import INPUT, OnnxFile, openvino_core, plane_outputs
from mmseg_crops.inference.cache import cache_entry, trim_cache

_SHAPES_HELD = 4
_MAX_LANES = 16


class OpenVinoBackend:
    """Runs an exported model, compiled once for each tile size that it meets."""

    def __init__(self, file: OnnxFile, precision: str | None = None, tiles: float = 1) -> None:
        """Prepare for about ``tiles`` tiles, by default in ``bf16`` where the CPU has it, else ``f32``."""
        self.file = file
        self.fixed_shape = file.fixed_shape
        native = openvino_core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
        # On ARM the native type is f16, which can overflow; so it is used only when asked for.
        self.precision = precision or (native if native == "bf16" else "f32")
        if self.precision not in ("f32", native):
            log.warning("This CPU does not compute in %s, so f32 is used.", self.precision)
            self.precision = "f32"
        self.name = f"OpenVINO on the CPU, {'INT8' if file.int8 else self.precision}"
        # A tile on each core wastes nothing on synchronising, but a lone tile is done sooner on all of them.
        cores = usable_cores()
        self.lanes = int(max(1, min(cores, _MAX_LANES, tiles // 2)))
        self._requests: OrderedDict[Shape, SimpleQueue[Any]] = OrderedDict()
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(self.lanes)

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        """Turn ``uint8`` RGB N×H×W×3 into ``float32`` N×C×H×W."""
        count, height, width, _ = tiles.shape
        requests = self._requests_for((height, width))
        tiles = np.require(tiles, requirements=["C", "W"])
        logits = np.empty((count, self.file.card.planes, height, width), np.float32)
        parts = np.split(logits, [len(self.file.card.classes)] * bool(self.file.card.counting), axis=1)

        def run(index: int) -> None:
            request = requests.get()
            try:
                request.set_input_tensor(ov.Tensor(tiles[index : index + 1], shared_memory=True))
                # Each output goes straight to its place, which is far faster than joining them.
                for output, part in enumerate(parts):
                    request.set_output_tensor(output, ov.Tensor(part[index : index + 1], shared_memory=True))
                request.start_async()
                request.wait()
            finally:
                requests.put(request)

        list((map if count == 1 else self._pool.map)(run, range(count)))
        return logits

    def _requests_for(self, shape: Shape) -> SimpleQueue[Any]:
        with self._lock:
            if shape not in self._requests:
                compiled = self._compile(shape)
                self._requests[shape] = SimpleQueue()
                for _ in range(self.lanes + 1):  # one more, so that no lane waits for Python
                    self._requests[shape].put(compiled.create_infer_request())
                if len(self._requests) > _SHAPES_HELD:
                    self._requests.popitem(last=False)
            self._requests.move_to_end(shape)
            return self._requests[shape]

    def _compile(self, shape: Shape) -> Any:
        core = openvino_core()
        settings = {
            "INFERENCE_PRECISION_HINT": self.precision,
            "NUM_STREAMS": str(self.lanes),
            "INFERENCE_NUM_THREADS": str(usable_cores()),
            "ENABLE_CPU_PINNING": False,  # shards on one machine would all pin to the same cores
        }
        cpu = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
        entry = cache_entry(".blob", self.file.digest, shape, settings, ov.__version__, cpu)
        with suppress(OSError, RuntimeError):  # absent or damaged
            return core.import_model(io.BytesIO(entry.read_bytes()), "CPU", settings)
        try:
            whole = self.file.graph.clone()
            outputs = [whole.output(name).node for name in plane_outputs(self.file.card)]
            graph = ov.Model(outputs, whole.get_parameters())
            graph.reshape({INPUT: [1, *shape, 3]})
            compiled = core.compile_model(graph, "CPU", settings)
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1]
            raise DataError(
                f"{self.file.path}: OpenVINO cannot compile it for {shape[1]}×{shape[0]} ({cause}). "
                "Export it again, or run model.pth with --backend torch."
            ) from error
        # A cache is never worth failing for.
        with suppress(OSError, RuntimeError), whole_file(entry) as draft:
            draft.write_bytes(compiled.export_model().getbuffer())
        trim_cache(entry)
        return compiled
