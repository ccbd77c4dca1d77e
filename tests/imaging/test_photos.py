import struct
import zlib
from datetime import datetime

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from mmseg_crops.core.errors import DataError
from mmseg_crops.imaging.masks import count_values, default_palette, mask_classes, read_mask, write_mask
from mmseg_crops.imaging.photos import (
    capture_time,
    find_photos,
    photo_shape,
    read_photo,
    read_photo_with_alpha,
)

RGB = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("turn", range(1, 9))
def test_photos_come_upright(tmp_path, suffix, turn):
    exif = Image.Exif()
    exif[0x0112] = turn
    path = tmp_path / f"a{suffix}"
    Image.fromarray(RGB).save(path, exif=exif)
    with path.open("rb") as file:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(file)))
    assert np.array_equal(read_photo(path), expected)
    assert photo_shape(path) == ((32, 24) if turn > 4 else (24, 32))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bits", [8, 12, 16])
@pytest.mark.parametrize("grey", [False, True])
def test_deep_photos_are_scaled_by_their_sensor_depth(tmp_path, suffix, bits, grey):
    expected = np.dstack([RGB[..., 0]] * 3) if grey else RGB
    deep = np.round(expected * ((2**bits - 1) / 255)).astype(np.uint16)
    cv2.imwrite(str(tmp_path / f"a{suffix}"), deep[..., 0] if grey else deep[..., ::-1])
    assert np.array_equal(read_photo(tmp_path / f"a{suffix}"), expected)


def test_a_deep_tiff_is_turned_once(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RGB * np.uint16(257), extratags=[(274, "H", 1, 6)])
    assert np.array_equal(read_photo(tmp_path / "a.tif"), np.rot90(RGB, -1))


def test_grey_and_cmyk_become_rgb(tmp_path):
    Image.new("CMYK", (16, 16), (255, 0, 255, 0)).save(tmp_path / "a.jpg")
    Image.new("L", (16, 16), 90).save(tmp_path / "b.png")
    assert np.abs(read_photo(tmp_path / "a.jpg") - np.array([0, 255, 0])).max() <= 2
    assert read_photo(tmp_path / "b.png").tolist() == np.full((16, 16, 3), 90).tolist()


def test_alpha_is_no_data(tmp_path):
    alpha = np.full((24, 32), 255, np.uint8)
    Image.fromarray(np.dstack([RGB, alpha])).save(tmp_path / "opaque.png")
    alpha[:5] = 0
    Image.fromarray(np.dstack([RGB, alpha])).save(tmp_path / "cut.png")
    rgb, valid = read_photo_with_alpha(tmp_path / "cut.png")
    assert np.array_equal(rgb, RGB) and np.array_equal(valid, alpha > 0)
    assert read_photo_with_alpha(tmp_path / "opaque.png")[1] is None


def test_a_reduced_decode_is_no_smaller_than_asked(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (800, 400)).save(tmp_path / "a.jpg", exif=exif)
    assert read_photo(tmp_path / "a.jpg", (200, 100)).shape == (200, 100, 3)
    assert read_photo(tmp_path / "a.jpg", (201, 100)).shape == (400, 200, 3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [18_000, 90_000])
def test_a_huge_photo_is_refused_from_its_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    png = (tmp_path / "a.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    (tmp_path / "a.png").write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(DataError, match="300 MP"):
        photo_shape(tmp_path / "a.png")


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("kept", [0, 0.8])
def test_a_cut_off_photo_is_an_error(tmp_path, suffix, kept):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(RGB).save(path, quality=100)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(DataError, match=path.name):
        read_photo(path)


def test_finding_photos_skips_junk_but_not_heic(tmp_path):
    wanted = ["a.JPG", "b.heic", "c.jpeg", "田 1/d.png"]
    for name in [*wanted, "c.CR2", "._a.jpg", "Thumbs.db", "__MACOSX/a.jpg", ".cache/e.jpg"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"\0\0\0\x18ftypheic")
    assert find_photos(tmp_path) == [tmp_path / name for name in wanted]
    with pytest.raises(DataError, match="Convert it to JPEG"):
        read_photo(tmp_path / "c.CR2")


def test_capture_time_is_when_the_shutter_fell(tmp_path):
    exif = Image.Exif()
    exif[0x0132] = "2025:01:01 00:00:00"
    exif.get_ifd(0x8769)[0x9003] = "2024:05:17 09:30:02"
    Image.fromarray(RGB).save(tmp_path / "a.jpg", exif=exif)
    Image.fromarray(RGB).save(tmp_path / "b.jpg")
    assert capture_time(tmp_path / "a.jpg") == datetime(2024, 5, 17, 9, 30, 2)
    assert capture_time(tmp_path / "b.jpg") is None


@pytest.mark.parametrize("mask", [RGB[..., 0], np.repeat(RGB[..., 0], 50, axis=1)])
def test_our_masks_keep_their_ids_and_names(tmp_path, mask):
    write_mask(tmp_path / "a.png", mask, ["background", "叶"], default_palette(2))
    assert np.array_equal(read_mask(tmp_path / "a.png"), mask)
    assert mask_classes(tmp_path / "a.png") == ("background", "叶")
    assert np.array_equal(count_values(mask), np.bincount(mask.ravel(), minlength=256))
