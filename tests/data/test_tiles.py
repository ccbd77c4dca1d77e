import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.transform import from_origin

from mmseg_crops.data.dataset import DataSet


def mosaic(path, rgb, alpha=None, pixel=(0.01, 0.01)):
    bands = rgb if alpha is None else np.dstack([rgb, alpha])
    profile = {"height": rgb.shape[0], "width": rgb.shape[1], "count": bands.shape[2], "dtype": "uint8"}
    profile |= {
        "crs": "EPSG:32614",
        "transform": from_origin(500_000, 4_000_000, *pixel),
        "photometric": "RGB",
    }
    with rasterio.open(path, "w", "GTiff", **profile, **({} if alpha is None else {"alpha": "YES"})) as file:
        file.write(bands.transpose(2, 0, 1))
    return path


def test_tiles_keep_their_pixels_and_their_scale_reaches_the_data_set(folder, cli, tmp_path):
    rgb, alpha = folder.ground("field", (128, 192)), np.full((128, 192), 255, np.uint8)
    alpha[:64, :70] = 0
    assert cli("tiles", mosaic(tmp_path / "f.tif", rgb, alpha), folder.src, "--size", 64).code == 0
    assert len(list(folder.src.glob("[!.]*"))) == 5
    assert np.array_equal(Image.open(folder.src / "f_y000064_x000128.png"), rgb[64:, 128:])
    folder.labelme("f_y000000_x000064", folder.box("crop"), photo=False, imageHeight=64)
    folder.prepare()
    assert DataSet.open(folder.data).mm_per_px == pytest.approx(10, rel=1e-3)
    assert (folder.result("f_y000000_x000064") == 255).sum() == 6 * 64


def test_oblong_pixels_become_square(folder, cli, tmp_path):
    cli("tiles", mosaic(tmp_path / "f.tif", folder.ground("f", (50, 100)), pixel=(0.01, 0.02)), folder.src)
    assert Image.open(folder.src / "f_y000000_x000000.png").size == (100, 100)


def test_a_larger_count_adds_tiles_and_labelled_ones_are_never_replaced(folder, cli, tmp_path):
    path = mosaic(tmp_path / "f.tif", folder.ground("f", (128, 192)))
    for count in (2, 5):
        assert cli("tiles", path, folder.src, "--size", 32, "--count", count).code == 0
        assert len(list(folder.src.glob("[!.]*"))) == count
    folder.path("f_y000000_x000000.json").write_text("{}")
    cli("tiles", path, folder.src, "--size", 32)
    assert cli("tiles", path, folder.src, "--size", 64, "--overwrite").code == 2
    assert Image.open(folder.src / "f_y000000_x000000.png").size == (32, 32)
