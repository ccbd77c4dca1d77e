"""The training runs behind a table: on equal terms, and each done once however often the table is stopped."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.files import write_json
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.deploy.checkpoint.description import build_network, describe
from mmseg_crops.deploy.checkpoint.model_file import load_model_file
from mmseg_crops.deploy.complexity import count_multiply_adds, count_parameters, median_seconds
from mmseg_crops.deploy.device import choose_device
from mmseg_crops.deploy.torch_backend import TorchBackend
from mmseg_crops.engine import work_folder
from mmseg_crops.engine.config.budget import has_our_loop
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.reading import read_config
from mmseg_crops.engine.config.resolve import resolve
from mmseg_crops.engine.config.short_runs import setting_keys, settings_of
from mmseg_crops.engine.runner import CropRunner
from mmseg_crops.imaging.masks import read_mask, write_mask
from mmseg_crops.imaging.overlay import shrunk
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.inference.evaluation import Scorer, samples_of
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.models import HubWeights

COUNTED_AT = (512, 512)
PICTURE_SIDE = 480
_SHARED = ("working_size", "squeeze", "crop", "batch")
_RECORD = "record.json"


@dataclass
class TableRuns:
    """Trains configs into ``folder``. The first run's scale, crop, batch and length bind the later ones."""

    folder: Path
    dataset: DataSet
    iters: int | None
    device: str | None
    from_scratch: bool
    overwrite: bool
    #: At first the ``working_size`` and ``crop`` that the user chose, if any.
    shared: dict[str, Any]

    def __post_init__(self) -> None:
        self.samples = samples_of(self.dataset, "test")
        self.shown = self.samples[:: -(-len(self.samples) // 4)]
        everything = [*self.dataset.samples("train"), *self.dataset.samples("val"), *self.samples]
        self._terms = [
            work_folder.digest_of(everything),
            list(self.dataset.classes),
            self.iters,
            self.from_scratch,
            *(f"{name} {value}" for name, value in self.shared.items()),
        ]

    def get_weights(self, configs: Sequence[str | Path]) -> None:
        """Read every config and download its weights, so that no mistake waits for hours to show."""
        for config in configs:
            start = read_config(config).model.get("init_cfg") or {}
            if not self.from_scratch and isinstance(start, dict) and start.get("type") == "HubWeights":
                HubWeights(start.get("name", ""), start.get("file")).locate()

    def run(self, name: str, config: str | Path, seed: int) -> dict[str, Any]:
        """Return a run's record: its loss curve, a confusion matrix for each test photo, and its size."""
        return self._once(self.folder / name / f"seed{seed}", config, seed, {}, scored=True)

    def curve(self, name: str, config: str | Path, changes: Mapping[str, Any]) -> list[dict[str, float]]:
        """Return the loss curve of a changed config, which is never scored on ``test``."""
        return self._once(self.folder / name / "seed0", config, 0, changes, scored=False)["curve"]

    def milliseconds(self, name: str) -> tuple[float, str]:
        """Return a config's time for a test photo that goes in whole, and the backend that took it."""
        predictor = self._predictor(self.folder / name / "seed0")
        whole = Predictor(predictor.backend, replace(predictor.card, window=None))
        photos = [read_photo(sample.photo) for sample in self.shown]
        return 1000 * median_seconds(whole.predict_at, photos), predictor.backend.name

    def _once(
        self, folder: Path, config: str | Path, seed: int, changes: Mapping[str, Any], scored: bool
    ) -> dict[str, Any]:
        options = RunOptions(
            data=self.dataset.root,
            work_dir=folder,
            iters=self.shared.get("steps", self.iters),
            seed=seed,
            device=self.device,
            resume=not self.overwrite,
            overwrite=self.overwrite,
            pretrained="none" if self.from_scratch else None,
            # Here `val` only chooses the weights and the window, and no figure of it is shown.
            cfg_options={"train_cfg.thrifty_val": True} if has_our_loop(read_config(config)) else {},
        )
        options.cfg_options.update(changes)
        model = read_config(config).model
        (model.get("data_preprocessor") or {}).pop("test_cfg", None)  # how it pads changes no training
        terms = [*self._terms, repr(model)]
        if self.overwrite and (folder / _RECORD).exists():
            with OutputFolder(folder) as out:
                out.remove(folder / _RECORD, back_up=True)
        if not (folder / _RECORD).exists():
            log.info("\nTraining %s, seed %d", folder.parent.name, seed)
            trained = {"terms": terms} | self._train(config, options)
            with OutputFolder(folder) as out:
                out.write(folder / _RECORD, write_json, trained | (self._score(out) if scored else {}))
                out.remove(folder / work_folder.LAST)  # three times the model's size, and of no more use
        record: dict[str, Any] = json.loads((folder / _RECORD).read_text(encoding="utf-8"))
        if record["terms"] != terms:
            raise UsageError(
                f"{folder}: was trained with other data, --iters, --size, --crop or model. Repeat the first "
                "call, replace its runs with --overwrite, or choose another --out."
            )
        if "steps" not in self.shared:
            self.shared = record["shared"]
        return record

    def masks(self, name: str) -> list[np.ndarray]:
        """Return a config's small predictions for the photos in ``shown``."""
        return [read_mask(self.folder / name / "seed0" / "shown" / sample.mask.name) for sample in self.shown]

    def _train(self, config: str | Path, options: RunOptions) -> dict[str, Any]:
        keys = setting_keys(read_config(config))
        shared = {keys[name]: self.shared[name] for name in _SHARED if name in self.shared and name in keys}
        cfg = resolve(config, replace(options, cfg_options=options.cfg_options | shared))
        runner = CropRunner.from_resolved(cfg, quiet=True)
        runner.train()
        network = build_network(describe(runner.cfg.model))  # as written, without shortcuts
        return {
            "shared": {name: settings_of(cfg).get(name, False) for name in _SHARED} | {"steps": runner.iter},
            "curve": next(hook.history.curves for hook in runner.hooks if hasattr(hook, "history")),
            "parameters": count_parameters(network),
            "multiply_adds": count_multiply_adds(network, COUNTED_AT),
        }

    def _predictor(self, folder: Path) -> Predictor:
        model, card = load_model_file(folder / work_folder.BEST)
        return Predictor(TorchBackend(model, choose_device(self.device, lambda: model)), card)

    def _score(self, out: OutputFolder) -> dict[str, Any]:
        predictor = self._predictor(out.root)
        scorer, card = Scorer(predictor, self.dataset, np.arange(256, dtype=np.uint8)), predictor.card
        for sample in self.shown:
            mask = shrunk(scorer.masks(sample)[1], PICTURE_SIDE)
            with out.writing(out.root / "shown" / sample.mask.name, back_up=True) as draft:
                write_mask(draft, mask, card.classes, card.palette)
        return {"matrices": scorer.run(self.samples)[0].tolist()}
