"""A generated field trial with known truth: blocks of plots on a slope, flown on several dates.

It shows that the tables are computed rightly. It says nothing about accuracy in a field.
"""

import json
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
from rasterio import Affine

from mmseg_crops.core.files import write_text
from mmseg_crops.core.output_folder import OutputFolder

CRS, _CORNER = "EPSG:32632", np.array([500_000, 5_400_000])
BANDS = ("Blue", "Green", "Red", "Red edge", "NIR")
_SOIL, _LEAF = np.array([72, 96, 122, 130, 140]), np.array([50, 140, 60, 170, 240])
#: In metres.
SPACING, ROW_DISTANCE, _ALLEY = 0.25, 0.5, 0.4
_TURN = np.radians(17)
_AXES = np.array([[np.cos(_TURN), np.sin(_TURN)], [-np.sin(_TURN), np.cos(_TURN)]])


@dataclass(frozen=True)
class GeneratedTrial:
    """Its size, and how it is flown. Plots have two rows."""

    blocks: int = 4
    treatments: int = 4
    seeds_a_row: int = 10
    dates: int = 3
    pixel_m: float = 0.01
    #: The deviation of a flight's shift, in metres.
    shift_m: float = 0.04
    seed: int = 0

    def write(self, folder: Path) -> dict[str, Any]:
        """Write ``flights/``, ``heights/``, ``plots.geojson`` and ``design.csv``, and return the truth.

        For each seed, that is its ``plot``, whether it ``emerged``, and by date ``places`` and ``heights``.
        """
        random = np.random.default_rng(self.seed)
        size = np.array([2 * ROW_DISTANCE, self.seeds_a_row * SPACING])
        origins = np.indices((self.blocks, self.treatments))[::-1].reshape(2, -1).T * (size + _ALLEY)
        outlines = (origins[:, None] + size * np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]])) @ _AXES
        rates = np.concatenate([random.permutation(self.treatments) for _ in range(self.blocks)])
        in_plot = (np.indices((2, self.seeds_a_row)).reshape(2, -1).T + 0.5) * (ROW_DISTANCE, SPACING)
        plots = np.arange(len(origins)).repeat(len(in_plot))
        seeds = (
            (origins[:, None] + in_plot).reshape(-1, 2) + random.normal(0, 0.015, (len(plots), 2))
        ) @ _AXES
        vigour = 0.7 + 0.2 * rates[plots] / self.treatments + 0.05 * (plots // self.treatments) / self.blocks
        vigour *= random.normal(1, 0.05, len(plots))
        emerged = random.random(len(plots)) < 0.9
        low, high = outlines.min((0, 1)) - 0.6, outlines.max((0, 1)) + 0.6
        truth: dict[str, Any] = {"plot": plots + 1, "emerged": emerged, "places": {}, "heights": {}}
        with OutputFolder(folder) as out:
            out.write(folder / "plots.geojson", write_text, self._plots(outlines))
            lines = (f"{plot},N{40 * rate}\n" for plot, rate in enumerate(rates, 1))
            out.write(folder / "design.csv", write_text, "plot,treatment\n" + "".join(lines))
            for flight in range(self.dates):
                day, grown = (
                    date(2025, 5, 5) + timedelta(7 * flight),
                    vigour * (0.5 + 0.5 * (flight + 1) / self.dates),
                )
                places = seeds + random.normal(0, self.shift_m, 2) + random.normal(0, 0.005, seeds.shape)
                bands, surface = self._flight((places - low)[emerged], grown[emerged], high - low, random)
                grid = Affine.translation(*_CORNER + np.array([low[0], high[1]])) @ Affine.scale(
                    self.pixel_m, -self.pixel_m
                )
                out.write(folder / "flights" / f"{day}.tif", _write_raster, bands, grid, BANDS)
                coarse = cv2.resize(surface, None, None, 0.5, 0.5, cv2.INTER_AREA)[None]
                out.write(
                    folder / "heights" / f"{day}.tif", _write_raster, coarse, grid @ Affine.scale(2), ("",)
                )
                truth["places"][str(day)], truth["heights"][str(day)] = places + _CORNER, 0.4 * grown
        return truth

    def _plots(self, outlines: np.ndarray) -> str:
        features = [
            {
                "type": "Feature",
                "properties": {"plot": plot + 1, "block": plot // self.treatments + 1},
                "geometry": {"type": "Polygon", "coordinates": [(outline + _CORNER).tolist()]},
            }
            for plot, outline in enumerate(outlines)
        ]
        crs = {"type": "name", "properties": {"name": CRS}}
        return json.dumps({"type": "FeatureCollection", "crs": crs, "features": features})

    def _flight(
        self, places: np.ndarray, grown: np.ndarray, extent: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bands and the surface's height. ``places`` are in metres from the lower left corner."""
        width, height = (2 * np.ceil(extent / self.pixel_m / 2)).astype(int).tolist()
        canopy, angles = np.zeros((height, width), np.float32), np.linspace(0, 2 * np.pi, 48, endpoint=False)
        for (x, y), size in zip(places, grown, strict=True):
            radii = 0.09 * size * (0.85 + 0.15 * np.cos(6 * angles + random.uniform(0, 7)))
            rim = np.column_stack([x + radii * np.cos(angles), extent[1] - y + radii * np.sin(angles)])
            cv2.fillPoly(
                canopy, [(16 * (rim / self.pixel_m - 0.5)).round().astype(np.int32)], 0.4 * size, shift=4
            )
        down, across = (np.arange(side, dtype=np.float32) * self.pixel_m for side in (height, width))
        ground = (
            310
            + 0.08 * across
            - 0.05 * down[:, None]
            + 0.1 * np.sin(across / 2.5) * np.cos(down[:, None] / 3)
        )
        clods = random.standard_normal((height // 4 + 1, width // 4 + 1), np.float32)
        light = 256 * (1 + 0.07 * cv2.resize(clods, (width, height), interpolation=cv2.INTER_CUBIC))
        bands = [
            np.where(canopy > 0, np.float32(leaf), np.float32(soil)) * light
            for soil, leaf in zip(_SOIL, _LEAF, strict=True)
        ]
        return np.stack([band.clip(0, 65535).astype(np.uint16) for band in bands]), ground + canopy


def _write_raster(draft: Path, bands: np.ndarray, grid: Affine, names: tuple[str, ...]) -> None:
    count, height, width = bands.shape
    with rasterio.open(draft, "w", "GTiff", width, height, count, CRS, grid, bands.dtype, tiled=True) as file:
        file.write(bands)
        file.descriptions = names
