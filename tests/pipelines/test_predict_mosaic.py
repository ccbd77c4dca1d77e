"""GeoTIFFs and video through ``predict``."""

import csv
import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
import rasterio
from rasterio.transform import from_origin

from mmseg_crops.api.predict import predict
from mmseg_crops.core.errors import DataError
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.imaging.rasters import Raster
from mmseg_crops.imaging.video import Video, write_video
from mmseg_crops.inference.decoding import Decoder
from mmseg_crops.inference.predictor import Predictor

UTM = {"crs": "EPSG:32614", "transform": from_origin(500_000, 4_000_000, 0.01, 0.01)}


def geotiff(path, pixels, descriptions=None, **profile):
    height, width, count = pixels.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=pixels.dtype, **UTM | profile) as file:
        file.write(pixels.transpose(2, 0, 1))
        if descriptions:
            file.descriptions = descriptions
    return path


def test_a_mosaic_gives_a_tiled_mask_on_its_grid_and_plants_on_the_map(disc_onnx, toy, tmp_path):
    rgb, truth = toy.discs((300, 520))
    result = predict(disc_onnx, geotiff(tmp_path / "field.tif", rgb), tmp_path / "out")
    with rasterio.open(tmp_path / "out/masks/field.tif") as mask:
        assert (mask.crs, mask.transform, mask.nodata) == (UTM["crs"], UTM["transform"], 255)
        assert (mask.profile["tiled"], mask.profile["compress"]) == (True, "deflate")
        assert (mask.read(1) == truth).mean() > 0.98
    plants = json.loads((result.out / "plants.geojson").read_text())["features"]
    assert len(plants) == cv2.connectedComponents((truth > 0).view(np.uint8))[0] - 1


@pytest.mark.parametrize("border", ["alpha", "nodata", "mask band"])
@pytest.mark.parametrize("scale", [1, 0.5])
def test_borders_count_toward_nothing(toy, tmp_path, border, scale):
    rgb, _ = toy.discs((200, 300))
    valid = np.add(*np.indices((200, 300))) > 150
    rgb[190, 290] = (255, 200, 200)  # one channel at the no-data value is still data
    if border == "alpha":
        geotiff(tmp_path / "a.tif", np.dstack([rgb, valid * np.uint8(255)]), photometric="rgb", alpha="yes")
    elif border == "nodata":
        geotiff(tmp_path / "a.tif", np.where(valid[..., None], rgb, np.uint8(255)), nodata=255)
    else:
        with rasterio.open(geotiff(tmp_path / "a.tif", rgb), "r+") as file:
            file.write_mask(valid)
    with rasterio.open(
        predict("green", tmp_path / "a.tif", tmp_path / "out", scale=scale, only="masks").masks["a.tif"]
    ) as mask:
        assert np.array_equal(mask.read(1) != 255, valid)


def test_the_same_colours_come_from_any_band_order_and_depth(toy, tmp_path):
    rgb, _ = toy.discs()
    twelve_bits = np.round(rgb * (4095 / 255)).astype(np.uint16)
    bands = np.dstack([twelve_bits[..., ::-1], twelve_bits[..., :2]])
    for path in (
        geotiff(tmp_path / "a.tif", twelve_bits),
        geotiff(tmp_path / "b.tif", bands, ("Blue", "Green", "Red", "Red edge", "NIR")),
        geotiff(tmp_path / "c.tif", (rgb / 255).astype(np.float32), nodata=np.nan),
    ):
        with Raster(path) as raster:
            assert np.array_equal(raster.read(range(64), range(96))[0], rgb)
    with pytest.raises(DataError, match=r"d\.tif: has 5 bands.*--bands"):
        predict("green", geotiff(tmp_path / "d.tif", bands), tmp_path / "out")


@pytest.mark.parametrize(
    ("crs", "transform", "millimetres"),
    [
        ("EPSG:32614", from_origin(500_000, 4_000_000, 0.01, 0.02), (20, 10)),
        ("EPSG:2227", from_origin(6_561_666, 2_000_000, 0.1, 0.1), (30.48, 30.48)),  # US feet
        ("EPSG:4326", from_origin(10, 60, 1e-7, 1e-7), (11.14, 5.58)),
        ("EPSG:3857", from_origin(0, 8_399_738, 0.02, 0.02), (10, 10)),  # twice too large at 60° north
    ],
)
def test_a_pixels_size_on_the_ground(tmp_path, crs, transform, millimetres):
    with Raster(
        geotiff(tmp_path / "a.tif", np.zeros((4, 4, 3), np.uint8), crs=crs, transform=transform)
    ) as raster:
        assert raster.pixel_mm == pytest.approx(millimetres, rel=0.005)


def test_non_square_pixels_reach_the_network_square(toy, tmp_path):
    rgb, truth = toy.discs((128, 192))
    path = geotiff(tmp_path / "a.tif", rgb, transform=from_origin(500_000, 4_000_000, 0.01, 0.02))
    predictor = Predictor(toy.Backend(), toy.card(mm_per_px=10.0))
    with Raster(path) as raster:
        working = predictor.choose(raster, None, raster.pixel_mm, mosaic=True).working
        decoder = Decoder(predictor.card, raster.shape, working)
        mask = np.concatenate([ids for _, _, ids in predictor.stream(raster, working, decoder)])
    assert working == (256, 192)
    assert (mask == truth).mean() > 0.98


def test_a_mosaic_that_is_cut_short_leaves_no_mask(toy, tmp_path):
    path = geotiff(tmp_path / "a.tif", toy.discs((1200, 200))[0])
    path.write_bytes(path.read_bytes()[:600_000])
    with pytest.raises(DataError, match=r"a\.tif: not a readable image"):
        predict("green", path, tmp_path / "out")
    assert not list((tmp_path / "out/masks").iterdir())


def clip(path, toy, frames=12):
    write_video(path, (toy.discs((96, 128), radius=12 if i < 6 else 20)[0] for i in range(frames)), 10)
    return path


@pytest.mark.skipif(sys.platform == "win32", reason="limits a process's file size")
def test_writers_that_hide_a_full_disk_are_found_out(tmp_path):
    """GDAL and FFmpeg only log that a write failed."""
    geotiff(tmp_path / "a.tif", np.zeros((600, 600, 3), np.uint8))
    code = """if True:
        import resource, numpy as np, pytest
        from pathlib import Path
        from mmseg_crops.core.output_folder import OutputFolder
        from mmseg_crops.imaging.raster_masks import Raster, write_raster_mask
        from mmseg_crops.imaging.video import write_video
        resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000))
        noise = np.random.default_rng(0).integers(0, 255, (600, 600, 3), np.uint8)
        pieces, palette = [(0, 0, noise[..., 0] % 3)], [(0, 0, 0)] * 3
        with OutputFolder(Path("out")) as out, Raster(Path("a.tif")) as like:
            with pytest.raises(OSError, match="disk.*a.tif"):
                out.write(out.root / "a.tif", write_raster_mask, like, pieces, "abc", palette)
            with pytest.raises(OSError, match="disk.*a.mp4"):
                out.write(out.root / "a.mp4", write_video, [noise] * 3, 10)
    """
    done = subprocess.run([sys.executable, "-B", "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert not (tmp_path / "out").exists()


def test_a_video_gives_an_overlay_video_and_a_row_a_frame(toy, tmp_path):
    out = predict("green", clip(tmp_path / "walk.mp4", toy), tmp_path / "out").out
    with (out / "images.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["seconds"]) for row in rows] == pytest.approx(np.arange(12) / 10)
    assert [int(row["plant_count"]) for row in rows] == [6] * 6 + [2] * 6
    assert read_mask(out / "masks/walk.mp4/000011.png").shape == (96, 128)
    with Video(out / "overlays/walk.mp4") as overlay:
        assert (overlay.rate, len(list(overlay.frames()))) == (10, 12)
    assert predict("green", tmp_path / "walk.mp4", out).segmented == 0


def test_a_video_that_breaks_off_is_reported(toy, tmp_path):
    path = clip(tmp_path / "walk.avi", toy, frames=60)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DataError, match=r"walk\.avi: breaks off after \d+ of 60 frames"):
        predict("green", path, tmp_path / "out")
    assert not [path for path in (tmp_path / "out").rglob("*") if path.suffix in (".png", ".mp4")]
