"""However a scene is stored, it gives the numbers of its plain 8-bit sRGB copy."""

import base64
import csv
import struct
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import ExifTags, Image, ImageCms

import mmseg_crops
from mmseg_crops.core.errors import DataError
from mmseg_crops.data.synthetic import make_photo
from mmseg_crops.imaging.depth import white_level
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.imaging.photos import read_photo, read_photo_with_alpha
from mmseg_crops.imaging.rasters import Raster
from mmseg_crops.imaging.video import Video, write_video

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
MAP = dict(crs="EPSG:32632", transform=rasterio.Affine(0.01, 0, 500000, 0, -0.01, 5000002))
#: The chromaticities of red, green and blue, as the standards give them. White is D65.
PRIMARIES = {
    "sRGB": [(0.64, 0.33), (0.30, 0.60), (0.15, 0.06)],
    "P3": [(0.68, 0.32), (0.265, 0.69), (0.15, 0.06)],
    "Adobe": [(0.64, 0.33), (0.21, 0.71), (0.15, 0.06)],
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def generated():
    return make_photo((192, 256), np.random.default_rng(3))[0]


def tiff(name, pixels, kinds=None, names=None, **profile):
    shape = dict(zip(("height", "width", "count"), pixels.shape, strict=True))
    with rasterio.open(name, "w", driver="GTiff", dtype=pixels.dtype, **shape, **profile) as file:
        if kinds:
            file.colorinterp = [rasterio.enums.ColorInterp[kind] for kind in kinds]
        file.descriptions = names or file.descriptions
        file.write(pixels.transpose(2, 0, 1))
    return Path(name)


def in_space(rgb, space):
    def to_xyz(name):
        axes = np.array([[x / y, 1, (1 - x - y) / y] for x, y in PRIMARIES[name]]).T
        return axes * np.linalg.solve(axes, [0.95046, 1, 1.08906])

    linear = np.where(rgb <= 10, rgb / 255 / 12.92, ((rgb / 255 + 0.055) / 1.055) ** 2.4)
    linear = (linear @ np.linalg.solve(to_xyz(space), to_xyz("sRGB")).T).clip(0, 1)
    as_srgb = np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.rint(255 * (linear ** (1 / 2.2) if space == "Adobe" else as_srgb)).astype(np.uint8)


def p3_profile():
    """sRGB's profile, with the colorants of Display P3."""
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    colorants = [(0.5151, 0.2412, -0.0011), (0.2920, 0.6922, 0.0419), (0.1571, 0.0666, 0.7841)]
    for tag, xyz in zip((b"rXYZ", b"gXYZ", b"bXYZ"), colorants, strict=True):
        (start,) = struct.unpack_from(">I", profile, profile.index(tag) + 4)
        struct.pack_into(">3i", profile, start + 8, *(round(65536 * value) for value in xyz))
    return bytes(profile)


def save_in_every_way(rgb):
    for suffix in ("png", "tif", "bmp", "ppm", "jp2"):
        Image.fromarray(rgb).save(f"plain.{suffix}")
    depths = {
        f"{bits}_bits": np.rint(rgb * ((2**bits - 1) / 255)).astype("u2") for bits in (8, 10, 12, 14, 16)
    }
    depths |= {f"to_{top}": np.float32(rgb * (top / 255)) for top in (0.25, 1, 255)}
    depths |= {"signed": rgb * np.int16(16), "double": rgb / 255}
    for name, pixels in depths.items():
        pixels[5:8, 5:8] = np.iinfo(pixels.dtype).max if pixels.dtype.kind in "iu" else 1000  # a glint
        tiff(f"{name}.tif", pixels, interleave="band")
        tiff(f"{name}_map.tif", pixels, tiled=True, compress="deflate", photometric="RGB", **MAP)
        if pixels.dtype == np.uint16:
            cv2.imwrite(f"{name}.png", pixels[..., ::-1])
    infrared = rgb[..., :1] // 2 + rgb[..., 1:2] // 2
    for suffix, place in (("", {}), ("_map", MAP)):
        tiff(f"planes{suffix}.tif", rgb, interleave="band", **place)
        tiff(f"bgr{suffix}.tif", rgb[..., ::-1], ["blue", "green", "red"], photometric="MINISBLACK", **place)
        bands = np.dstack([rgb[..., ::-1], infrared, infrared]) * np.uint16(257)
        tiff(f"five{suffix}.tif", bands, names=["Blue", "Green", "Red", "NIR", "Red edge"], **place)
        tiff(f"infrared{suffix}.tif", np.dstack([rgb, infrared]), photometric="RGB", alpha="NO", **place)
    for driver, suffix, options in (("PNG", "png", {}), ("JPEG", "jpg", {"QUALITY": 100})):
        rasterio.shutil.copy("planes_map.tif", f"world.{suffix}", driver=driver, WORLDFILE="YES", **options)
    best = dict(quality=100, subsampling=0)
    for suffix in ("png", "tif", "jpg"):
        Image.fromarray(in_space(rgb, "P3")).save(
            f"p3.{suffix}", icc_profile=p3_profile(), **best if suffix == "jpg" else {}
        )
    deep_p3, profile = in_space(rgb, "P3") * np.uint16(257), base64.b64encode(p3_profile()).decode()
    tiff("p3_map.tif", deep_p3, photometric="RGB", SOURCE_ICC_PROFILE=profile, **MAP)
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.ColorSpace: 0xFFFF, ExifTags.IFD.Interop: {1: "R03"}}
    Image.fromarray(in_space(rgb, "Adobe")).save("adobe.jpg", exif=exif, **best)


def rows(*inputs):
    mmseg_crops.predict("green", inputs, "out", overwrite=True)
    with Path("out/images.csv").open(encoding="utf-8-sig") as file:
        return {row["image"]: row for row in csv.DictReader(file)}


@pytest.mark.parametrize("scene", ["generated", "cwf788", "wheat", "soy", "bean"])
def test_every_layout_depth_and_profile_gives_the_same_cover(request, scene):
    if scene == "generated":
        rgb = generated()
    else:
        rgb = read_photo(
            min(
                (request.getfixturevalue("public_data") / scene).glob(
                    "test/*.jpg" if scene == "bean" else "test/images/*"
                )
            )
        )[:256, :320]
    save_in_every_way(rgb)
    found = rows(".")
    covers = {name: float(row["plant_cover"]) for name, row in found.items()}
    assert len(covers) == 45 and covers["plain.png"] > 0.01
    assert max(covers.values()) - min(covers.values()) < 0.01, covers
    for name in ("world.png", "world.jpg"):
        assert float(found[name]["area_m2"]) == pytest.approx(rgb.size / 3e4, rel=0.002)
    for name in ("p3.png", "p3.tif", "p3_map.tif", "adobe.jpg"):  # unconverted, these are off by 2 or more
        assert np.abs(read_photo(name).astype(int) - rgb).mean() < 1, name


def test_heic_is_read_upright_and_in_srgb():
    """The file is `generated()` in Display P3, stored on its side. Our decoder has no encoder."""
    photo, rgb = Path(__file__).with_name("generated_p3.heic"), generated()
    Image.fromarray(rgb).save("plain.png")
    assert np.abs(read_photo(photo).astype(int) - rgb).mean() < 1.5
    heic, plain = (float(row["plant_cover"]) for row in rows(photo, "plain.png").values())
    assert heic == pytest.approx(plain, abs=0.01)


def test_no_small_change_of_gain_makes_the_brightness_jump():
    rgb = generated()
    levels = [gain / white_level(rgb * gain) for gain in np.geomspace(1e-4, 400, 1500)]  # steps of 1%
    assert max(abs(after / before - 1) for before, after in pairwise(levels)) < 0.016
    assert max(levels) < 2.02 * min(levels)


def test_all_windows_of_a_mosaic_share_one_rule():
    rgb = generated()
    rgb[:, :128] //= 5
    with Raster(tiff("a.tif", rgb * np.uint16(16), **MAP)) as raster:
        assert np.abs(raster.read(range(64), range(64))[0].astype(int) - rgb[:64, :64]).max() <= 1


@pytest.mark.parametrize("size", [(192, 256), (1500, 2000)])
@pytest.mark.parametrize("border", [0, 255, np.nan, -9999.0, "fourth band"])
def test_a_plain_border_is_no_ground_but_shadows_and_glints_are(size, border):
    rgb = cv2.resize(generated().clip(1, 254), size[::-1])
    down, across = np.ogrid[-1 : 1 : size[0] * 1j, -1 : 1 : size[1] * 1j]
    inside = np.abs(down) + np.abs(across) <= 1
    rgb[size[0] // 2 :][:9, size[1] // 3 :][:, :18] = np.repeat([0, 255], 9)[:, None]
    pixels = np.float32(rgb / 255) if isinstance(border, float) else rgb
    if border == "fourth band":
        pixels = np.dstack([rgb, inside * np.uint8(255)])
    else:
        pixels[~inside] = border
    options = dict(photometric="RGB", alpha="NO")
    found = rows(tiff("map.tif", pixels, **options, **MAP), tiff("photo.tif", pixels, **options))
    assert float(found["map.tif"]["area_m2"]) == pytest.approx(inside.sum() / 1e4, rel=1e-4)
    assert np.array_equal(read_mask(Path("out/masks/photo.png")) != 255, inside)


def test_a_jpegs_border_is_found_at_any_size_but_a_backdrop_or_a_dark_corner_is_none():
    framed, alone, shaded = (
        np.pad(generated(), ((40, 40), (0, 0), (0, 0))),
        np.zeros((192, 256, 3), "u1"),
        generated(),
    )
    cv2.circle(alone, (128, 96), 50, (40, 130, 30), -1)
    cv2.circle(shaded, (0, 0), 60, (0, 0, 0), -1)
    for name, rgb in dict(framed=framed, alone=alone, shaded=shaded).items():
        Image.fromarray(rgb).save(f"{name}.jpg", quality=90)
    assert read_photo_with_alpha("framed.jpg", (30, 30))[1].sum() == pytest.approx(192 * 256, rel=0.02)
    assert [read_photo_with_alpha(name)[1] for name in ("alone.jpg", "shaded.jpg")] == [None, None]


def test_a_world_file_with_a_prj_places_a_photo_and_a_new_one_moves_it():
    Image.fromarray(generated()).save("a.JPG")
    Path("a.prj").write_text(rasterio.CRS.from_epsg(32632).to_wkt(morph_to_esri_dialect=True))
    for metres in (0.01, 0.02):
        Path("a.JGW").write_text(f"{metres}\r\n0\r\n0\r\n-{metres}\r\n500000\r\n5000000\r\n")
        mmseg_crops.predict("green", "a.JPG", "out")
        with Raster(Path("out/masks/a.tif")) as mask:
            assert mask.pixel_mm == pytest.approx((1000 * metres,) * 2, rel=0.002)


def test_prepare_and_training_read_what_predict_reads(toy_config):
    for folder in ("set/images", "set/masks"):
        Path(folder).mkdir(parents=True)
    photos = {}
    for n in range(5):
        photos[n], mask = make_photo((64, 96), np.random.default_rng(n))
        tiff(f"set/images/{n}.tif", np.float32(photos[n] / 255), interleave="band")
        Image.fromarray(mask).save(f"set/masks/{n}.png")
    data = mmseg_crops.prepare("set", "data", split="60,20,20")
    for sample in data.samples("train"):
        assert np.array_equal(read_photo(sample.photo), photos[int(sample.photo.stem)])
    assert mmseg_crops.train(toy_config, "data", "run", iters=1).exists()


def test_a_trimmed_video_gives_its_playable_frames_and_one_cut_short_is_named():
    write_video(Path("a.mp4"), (np.full((32, 32, 3), 5 * n, np.uint8) for n in range(40)), 10)
    content = bytearray(Path("a.mp4").read_bytes())
    edit, (units,) = content.index(b"elst"), struct.unpack_from(">I", content, content.index(b"mdhd") + 16)
    struct.pack_into(">2I", content, edit + 12, 2000, units)  # two seconds, from the second one on
    Path("a.mp4").write_bytes(content)
    with Video(Path("a.mp4")) as video:
        assert [round(frame.mean() / 5 + 0.3) for _, frame in video.frames()] == list(range(10, 30))
    Path("b.mp4").write_bytes(content + struct.pack(">I4s", 5000, b"mdat"))
    with Video(Path("b.mp4")) as video, pytest.raises(DataError, match="breaks off"):
        list(video.frames())


@pytest.mark.parametrize("name", ["a.avi", "a.mkv"])
def test_a_whole_file_is_believed_over_the_length_in_its_header(name):
    write_video(Path(name), [generated()] * 20, 10)
    with Video(Path(name)) as video:
        video.length = 100  # as `ffmpeg -c copy` leaves it
        assert len(list(video.frames())) == 20
    Path(name).write_bytes((content := Path(name).read_bytes())[: len(content) // 3])
    with Video(Path(name)) as video, pytest.raises(DataError, match="breaks off"):
        list(video.frames())


def test_linear_reflectance_gives_the_cover_of_its_rendering(public_data):
    rgb = read_photo(public_data / "formats/ortho/soy_plots.tif") / 255
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    found = rows(
        tiff("linear.tif", np.float32(linear / 4), **MAP), public_data / "formats/ortho/soy_plots.tif"
    )
    assert np.ptp([float(row["plant_cover"]) for row in found.values()]) < 0.01
