"""A rough size of a job, from headers alone, for the choice of backend."""

from collections.abc import Sequence
from contextlib import suppress

from mmseg_crops.core.errors import DataError
from mmseg_crops.imaging.photos import photo_shape
from mmseg_crops.imaging.video import Video
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.inference.scale.choice import known_scale
from mmseg_crops.inference.tiler import tiles_for
from mmseg_crops.pipelines.predict_batch import Job


def count_tiles(jobs: Sequence[Job], card: ModelCard, scale: float | None) -> int:
    """Estimate the tiles of all jobs. The first photo stands for the others."""
    photos = [job for job in jobs if job.kind == "photo"]
    total = 0
    for job in photos[:1] + [job for job in jobs if job.kind != "photo"]:
        count, shape, pixel_mm = len(photos), card.scale.photo_shape, None
        with suppress(DataError):  # the work itself reports it
            if job.kind == "photo":
                shape = photo_shape(job.source.path)
            elif job.kind == "video":
                with Video(job.source.path) as video:
                    count = max(1, video.length)
            else:
                from mmseg_crops.imaging.rasters import Raster

                with Raster(job.source.path) as raster:
                    count, shape, pixel_mm = 1, raster.shape, raster.pixel_mm
            choice = known_scale(card, shape, scale, pixel_mm, job.kind == "mosaic")
            shape = choice.working if choice else shape if job.kind == "mosaic" else card.scale.working_shape
        total += count * tiles_for(card, shape)
    return total
