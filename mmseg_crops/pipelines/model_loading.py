"""From a model's name to a predictor, on the backend that finishes the job soonest."""

import importlib.util
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from mmseg_crops import __version__
from mmseg_crops.core.console import log
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.files import file_digest
from mmseg_crops.deploy.device import choose_device
from mmseg_crops.inference.backends import BACKENDS, ONNX_BACKENDS, green
from mmseg_crops.inference.backends.onnx_file import OnnxFile
from mmseg_crops.inference.backends.protocol import Backend
from mmseg_crops.inference.builtin import GREEN, WEIGHTS, find_model, with_record
from mmseg_crops.inference.cache import cache_entry, trim_cache
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.predictor import Predictor

if TYPE_CHECKING:
    from torch import nn


PRECISIONS = ("auto", "f32", "bf16", "f16")


@dataclass(frozen=True)
class Runtime:
    """The user's wishes for how a model is run."""

    backend: str = "auto"
    device: str = "auto"
    precision: str = "auto"

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise UsageError(f"--backend is one of {', '.join(BACKENDS)}, not '{self.backend}'.")
        if self.precision not in PRECISIONS:
            raise UsageError(
                f"--precision is one of {', '.join(PRECISIONS)}, not '{self.precision}'. "
                "For INT8, run the file that `export --int8` writes."
            )
        if self.backend in ONNX_BACKENDS and self.device not in ("auto", "cpu"):
            raise UsageError(
                f"--backend {self.backend} runs on the CPU, not on '{self.device}'. Leave it out."
            )


class Model:
    """A model file, read no further than the job needs: a converted one never imports PyTorch."""

    def __init__(
        self, model: str | Path, runtime: Runtime | None = None, imports: Sequence[str] = ()
    ) -> None:
        self.name, self.path = str(model), find_model(model)
        self.runtime, self.imports = runtime or Runtime(), imports
        self.is_onnx = self.path is not None and self.path.suffix.lower() == ".onnx"
        if self.is_onnx and (self.runtime.backend == "torch" or self.runtime.device not in ("auto", "cpu")):
            raise UsageError(
                f"{self.path}: an ONNX file runs in OpenVINO on the CPU. For PyTorch, give model.pth."
            )

    @cached_property
    def digest(self) -> str:
        """Stands for the weights, wherever they lie."""
        if self.path is None:
            return f"{GREEN} {green.THRESHOLD} {green.DARK}"
        return self._onnx.digest if self.is_onnx and self._onnx else file_digest(self.path)

    @cached_property
    def card(self) -> ModelCard:
        """The classes and the scale."""
        if self.path is None:
            return green.CARD
        if self.runtime.backend != "torch" and self._onnx:
            return with_record(self._onnx.card, self.path)
        return self.network[1]

    @cached_property
    def network(self) -> tuple[nn.Module, ModelCard]:
        """The PyTorch model and its card."""
        if self.path is None or self.is_onnx:
            raise UsageError(
                f"{self.path or GREEN} has no PyTorch weights. Give a model.pth or its work folder."
            )
        from mmseg_crops.deploy.components import import_components

        import_components(self.imports)
        from mmseg_crops.deploy.checkpoint.model_file import load_model_file

        network, card = load_model_file(self.path)
        return network, with_record(card, self.path)

    def predictor(self, tiles: float, at_once: float | None = None) -> Predictor:
        """Return the predictor for about ``tiles`` tiles, of which ``at_once`` can run side by side."""
        backend = self._backend(tiles, tiles if at_once is None else at_once)
        log.info("Running %s.", backend.name)
        return Predictor(backend, self.card)

    def _backend(self, tiles: float, at_once: float) -> Backend:
        if self.path is None:
            return green.GreenBackend()
        wish = self.runtime
        precision = None if wish.precision == "auto" else wish.precision
        # A built-in model is so light that its ONNX file has done hundreds of photos before a GPU is ready.
        light = self.path.parent == WEIGHTS and wish.backend == wish.device == "auto"
        if self.is_onnx or wish.backend in ONNX_BACKENDS or light:
            device = "cpu"
        else:
            device = choose_device(wish.device, lambda: self.network[0])
        if (
            device == "cpu"
            and wish.backend != "torch"
            and (file := self._onnx or self._convert(tiles, at_once))
        ):
            place = ONNX_BACKENDS.get(wish.backend) or next(iter(ONNX_BACKENDS.values()))
            return resolve_name(f"mmseg_crops.inference.backends.{place}")(file, precision, at_once)
        network = self.network[0]
        from mmseg_crops.deploy.torch_backend import TorchBackend

        return TorchBackend(network, device, precision, at_once)

    @cached_property
    def _onnx(self) -> OnnxFile | None:
        """The file itself, or an earlier conversion of it."""
        if self.path and self.is_onnx:
            return OnnxFile.read(self.path)
        if self.path and self.path.parent == WEIGHTS:  # shipped beside it, which spares importing PyTorch
            return OnnxFile.read(self.path.with_suffix(".onnx"))
        with suppress(DataError):  # a damaged conversion is made again
            return OnnxFile.read(self._conversion) if self._conversion.is_file() else None
        return None

    @cached_property
    def _conversion(self) -> Path:
        # A converted graph holds the code of the layers too, so it lapses when that changes.
        package = Path(__file__).parents[1]
        code = sorted([*package.glob("models/**/*.py"), *package.glob("deploy/export/*.py")])
        code += [package / "deploy" / "network.py"]
        code += [path for name in self.imports for path in _source_files(name)]
        return cache_entry(".onnx", self.digest, __version__, [file_digest(path) for path in code])

    def _convert(self, tiles: float, at_once: float) -> OnnxFile | None:
        network, card = self.network
        from mmseg_crops.deploy.backend_choice import conversion_pays

        forced, refusal = self.runtime.backend in ONNX_BACKENDS, self._conversion.with_suffix(".failed")
        if not forced and (refusal.exists() or not conversion_pays(network, card, tiles)):
            return None
        from mmseg_crops.deploy.export.conversion import ConversionError, convert_for_openvino

        log.info("Converting the model for OpenVINO. The result is kept for the next call.")
        try:
            try:
                file = convert_for_openvino(network, card, self._conversion, at_once)
            except OSError:  # a home folder that is read-only or full
                self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                return convert_for_openvino(network, card, Path(self._scratch.name, "model.onnx"), at_once)
        except ConversionError as error:
            if forced:
                raise DataError(f"{self.path}: {error}. Use --backend torch.") from error
            log.warning("%s runs in PyTorch, because %s.", self.path, error)
            with suppress(OSError):
                refusal.touch()
            return None
        trim_cache(self._conversion)
        self._onnx = file
        return file


def _source_files(module: str) -> list[Path]:
    """Find the code that an ``--import`` names, without running it."""
    top = module.partition(".")[0]
    spec = importlib.util.find_spec(top) if top.isidentifier() else None
    installed = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
    places = [module, f"{top}.py", top, *installed]
    paths = [Path(place) for place in places if place]
    return [file for path in paths for file in ([path] if path.is_file() else sorted(path.glob("**/*.py")))]
