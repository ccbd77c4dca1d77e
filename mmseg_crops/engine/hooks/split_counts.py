"""The counts of a split during a run. They take the path of ``predict``, so its thresholds suit that."""

from pathlib import Path
from typing import Any

from mmengine.dist import all_gather_object

from mmseg_crops.deploy.torch_backend import TorchBackend
from mmseg_crops.engine.model_checks import unwrap_model
from mmseg_crops.imaging.centres import read_centres
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.count_scores import CountedPhoto, calibrated, score_counts
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.inference.scale.choice import LIKE_TRAINING, ScaleChoice, scored_shape
from mmseg_crops.inference.views import PhotoView


class SplitCounts:
    """Counts the photos that a val or test loop has just run. With ``tune``, it sets the thresholds."""

    def __init__(self, loop: Any, card: ModelCard, tune: bool) -> None:
        self.card, self._tune = card, tune
        backend = TorchBackend(unwrap_model(loop.runner.model), precision=getattr(loop, "precision", None))
        self._predictor = Predictor(backend, card)
        self._photos: dict[str, CountedPhoto] = {}

    def add(self, photo: str, mask: str) -> None:
        """Count one photo, if its plants are labelled."""
        if true := read_centres(Path(mask)):
            view = PhotoView(Path(photo))
            working = scored_shape(self.card.scale, view.shape)
            found = self._predictor.segment_at(view, ScaleChoice(working, LIKE_TRAINING))
            self._photos[photo] = CountedPhoto.of(true, read_mask(Path(mask)), found, self.card)

    def summary(self) -> dict[str, Any]:
        """Gather the photos of all processes, and return their ``counts``."""
        by_name = {name: photo for part in all_gather_object(self._photos) for name, photo in part.items()}
        photos = [by_name[name] for name in sorted(by_name)]
        if photos and self._tune:
            self.card = calibrated(self.card, photos)
        return score_counts(self.card, photos) if photos else {}
