"""A field trial's numbers against their truth and against two peers, and their speed.

    python benchmarks/field_trial.py truth
    python benchmarks/field_trial.py agreement ORTHO.tif     (needs: pip install rasterstats exactextract)
    python benchmarks/field_trial.py speed [--side 20000]    (the same, and 10 bytes of disk a pixel)
    python benchmarks/field_trial.py report

All mosaics but ORTHO.tif are generated, and so is their truth.
"""

import argparse
import csv
import json
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import rasterio.features
import shapely
import shapely.affinity
from recording import record
from scipy.spatial import KDTree

import mmseg_crops
from mmseg_crops.data.synthetic_trial import BANDS, CRS, GeneratedTrial
from mmseg_crops.geo.ground import Ground
from mmseg_crops.geo.plot_pixels import PlotPixels
from mmseg_crops.imaging.raster_masks import MaskRaster
from mmseg_crops.imaging.rasters import Raster
from mmseg_crops.pipelines.mosaics.measuring import Mosaic
from mmseg_crops.plants.classes import PlantClasses


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def measured(trial, work):
    truth = trial.write(work)
    options = dict(plots=work / "plots.geojson", design=work / "design.csv", sown=2 * trial.seeds_a_row)
    began = time.perf_counter()
    mmseg_crops.predict(
        "green", work / "flights", work / "out", dsm=sorted(work.glob("heights/*")), **options
    )
    return truth, round(time.perf_counter() - began, 1)


def against_truth(work, seed):
    trial = GeneratedTrial(blocks=4, treatments=6, seeds_a_row=20, dates=4, seed=seed)
    truth, _ = measured(trial, work)
    meta, _, shapes, fields = pyogrio.raw.read(work / "out/results.gpkg", layer="plants")
    plants, places = (
        dict(zip(meta["fields"], fields, strict=True)),
        shapely.get_coordinates(shapely.from_wkb(shapes)),
    )
    seeds = np.flatnonzero(truth["emerged"])
    before_gap = np.append((np.diff(seeds) > 1) & (np.diff(seeds // trial.seeds_a_row) == 0), False)
    ids, errors, gaps = [], [], []
    for day, true in truth["places"].items():
        own = np.flatnonzero(plants["date"] == day)
        own = own[KDTree(places[own]).query(true[seeds])[1]]
        ids.append(plants["track_id"][own])
        errors.append(plants["plant_height_m"][own] - truth["heights"][day][seeds])
        # A row may run either way.
        after = np.nan_to_num(plants["missing_after"][own]) > 0
        gaps.append(max(np.mean(after[before_gap]), np.mean(after[1:][before_gap[:-1]])))
    return {
        "plants": len(seeds),
        "keep_their_id": round(float((ids == ids[0]).all(0).mean()), 4),
        "gaps": int(before_gap.sum()),
        "gaps_found": round(float(np.mean(gaps)), 4),
        "gaps_reported": int((np.nan_to_num(plants["missing_after"]) > 0).sum()) / trial.dates,
        "largest_height_error_cm": round(100 * float(np.abs(errors).max()), 2),
    }


def truth(work, args):
    return {f"seed {seed}": against_truth(work / str(seed), seed) for seed in range(3)}


def indices_of(blue, green, red, edge=None, nir=None):
    with np.errstate(all="ignore"):
        found = {
            "exg": (2 * green - red - blue) / (red + green + blue),
            "ngrdi": (green - red) / (green + red),
            "gli": (2 * green - red - blue) / (2 * green + red + blue),
            "vari": (green - red) / (green + red - blue),
        }
        if nir is not None:
            found |= {"ndvi": (nir - red) / (nir + red), "gndvi": (nir - green) / (nir + green)}
            found["ndre"] = (nir - edge) / (nir + edge)
    return {name: np.where(np.isfinite(index), index, np.nan) for name, index in found.items()}


def turned_plots(file, rows, columns):
    left, bottom, right, top = file.bounds
    across, down = np.linspace(left, right, columns + 1), np.linspace(bottom, top, rows + 1)
    boxes = [
        shapely.box(across[x], down[y], across[x + 1], down[y + 1]) for y, x in np.ndindex(rows, columns)
    ]
    field = shapely.affinity.scale(
        shapely.MultiPolygon([shapely.affinity.scale(box, 0.9, 0.9) for box in boxes]), 0.88, 0.88
    )
    return list(shapely.affinity.rotate(field, 7).geoms)


def features_of(plots):
    return [
        {"type": "Feature", "properties": {"plot": n}, "geometry": p.__geo_interface__}
        for n, p in enumerate(plots)
    ]


def largest_differences(mosaic, order, work, **heights):
    from rasterstats import zonal_stats

    with rasterio.open(mosaic) as file:
        plots, values = turned_plots(file, 3, 4), file.read().astype(float)
        values[:, (values == file.nodata).all(0)] = np.nan
        rasters = {name: (index, file.transform) for name, index in indices_of(*values[order]).items()}
        crs = {"type": "name", "properties": {"name": file.crs.to_string()}}
    if heights:
        with rasterio.open(heights["dsm"]) as top, rasterio.open(heights["dtm"]) as ground:
            rasters["canopy_height_m"] = top.read(1).astype(float) - ground.read(1), top.transform
    (work / "p.json").write_text(
        json.dumps({"type": "FeatureCollection", "crs": crs, "features": features_of(plots)})
    )
    mmseg_crops.predict("green", mosaic, work / mosaic.stem, plots=work / "p.json", **heights)
    ours, differences = table(work / mosaic.stem / "plots.csv"), {}
    for name, (index, grid) in rasters.items():
        theirs = zonal_stats(plots, index, affine=grid, nodata=np.nan, stats="mean")
        differences[name] = float(
            f"{max(abs(float(a[name]) - b['mean']) for a, b in zip(ours, theirs, strict=True)):.2g}"
        )
    return differences


def agreement(work, args):
    GeneratedTrial(dates=1).write(work)
    (mosaic,), (surface,) = work.glob("flights/*"), work.glob("heights/*")
    with rasterio.open(surface) as file, rasterio.open(work / "dtm.tif", "w", **file.profile) as ground:
        ground.write(np.broadcast_to(np.linspace(309, 310, file.width), (1, *file.shape)))
    figures = {
        "generated_with_heights": largest_differences(
            mosaic, slice(None), work, dsm=surface, dtm=work / "dtm.tif"
        )
    }
    with rasterio.open(holed := mosaic.rename(work / "holed.tif"), "r+") as file:
        file.nodata = 0
        file.write(np.zeros((5, 200, 500), np.uint16), window=((400, 600), (100, 600)))
    figures["generated_with_no_data"] = largest_differences(holed, slice(None), work)
    return figures | {"ortho": largest_differences(args.ortho, [2, 1, 0], work)}


def write_large(work, side):
    """Repeat a generated flight, with its mask."""
    GeneratedTrial(dates=1).write(work)
    with rasterio.open(next(work.glob("flights/*"))) as file:
        grid, piece = (
            file.transform,
            np.tile(file.read()[:, :1024], (1, 1, side // file.width + 1))[:, :, :side],
        )
    profile = dict(
        driver="GTiff", width=side, height=side, crs=CRS, transform=grid, tiled=True, bigtiff="yes"
    )
    for name, values, more in (
        ("mosaic", piece, {}),
        ("mask", (piece[1:2] > piece[2:3]).view(np.uint8), {"compress": "deflate"}),
    ):
        with rasterio.open(
            work / f"{name}.tif", "w", count=len(values), dtype=values.dtype, **profile | more
        ) as out:
            out.descriptions = BANDS[: len(values)]
            for top in range(0, side, 1024):
                out.write(values[:, : side - top], window=((top, min(side, top + 1024)), (0, side)))


def ours(work, plots):
    """All seven indices, each over the plot and over its plants."""
    with MaskRaster(work / "mask.tif") as mask, Raster(work / "mosaic.tif") as photo:
        windowed = Mosaic("", mask, photo).windowed
        outlines = shapely.transform(np.array(plots), Ground(mask).pixels)
        sums = PlotPixels(outlines, PlantClasses.choose(["soil", "plant"]), photo)
        for box in windowed.tiles():
            sums(box, windowed.read_mask(box))
        return [sums.values(plot, 1)["ndvi"] for plot in range(len(plots))]


def by_rasterstats(work, plots):
    """All seven indices, over the plot only. It takes one band a call, so it gets each plot's window."""
    from rasterstats import zonal_stats

    with rasterio.open(work / "mosaic.tif") as file:
        for plot in plots:
            window = rasterio.features.geometry_window(file, [plot])
            for index in indices_of(*file.read(window=window).astype(np.float32)).values():
                zonal_stats([plot], index, affine=file.window_transform(window), nodata=np.nan, stats="mean")


def by_exactextract(work, plots):
    """Only the means of the five bands. It takes no formula, so seven indices would cost it more."""
    from exactextract import exact_extract

    with rasterio.open(work / "mosaic.tif") as file:
        exact_extract(file, features_of(plots), "mean")


def timed(job, work, grid):
    with rasterio.open(work / "mosaic.tif") as file:
        plots = turned_plots(file, *grid)
    began = time.perf_counter()
    with rasterio.Env(GDAL_CACHEMAX=192 << 20):
        job(work, plots)
    return {
        "seconds": round(time.perf_counter() - began, 1),
        "MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10,
    }


def speed(work, args):
    def alone(job, *arguments):
        with ProcessPoolExecutor(1, get_context("forkserver")) as process:
            return process.submit(job, *arguments).result()

    alone(write_large, work, args.side)
    figures = {
        job.__name__: alone(timed, job, work, (25, 40)) for job in (ours, by_rasterstats, by_exactextract)
    }
    return figures | {"ours_on_10000_plots": alone(timed, ours, work, (100, 100)), "side": args.side}


def report(work, args):
    _, seconds = measured(
        GeneratedTrial(blocks=20, treatments=50, seeds_a_row=8, dates=5, pixel_m=0.015), work
    )
    figures = {"plots_and_dates": len(table(work / "out/plots.csv")), "seconds": seconds}
    return figures | {"report_MB": round((work / "out/report.html").stat().st_size / 1e6, 1)}


if __name__ == "__main__":
    parts = {part.__name__: part for part in (truth, agreement, speed, report)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("ortho", nargs="?", type=Path)
    parser.add_argument("--side", type=int, default=20_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        record(f"field_trial_{args.part}", parts[args.part](Path(work), args))
