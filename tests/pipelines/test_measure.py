import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from mmseg_crops.api.measure import measure
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.imaging.masks import default_palette, write_mask
from mmseg_crops.pipelines.measure_batch import MeasureBatch
from mmseg_crops.trials.options import MeasureOptions

CLASSES = ("background", "crop", "weed")


@pytest.fixture
def mask():
    mask = np.zeros((100, 200), np.uint8)
    mask[20:60, 20:70], mask[30:70, 120:160], mask[85:95, 10:30] = 1, 1, 2
    return mask


@pytest.fixture
def masks(tmp_path, mask):
    for name, ids in (("a", mask), ("sub/empty", 0 * mask)):
        write_mask(tmp_path / "in" / f"{name}.png", ids, CLASSES, default_palette(3))
    return tmp_path / "in"


def test_tables_from_our_own_masks(cli, masks, tmp_path, rows):
    result = cli("measure", masks, "--out", tmp_path / "out", "--mm-per-px", 5)
    assert result.code == 0 and "make up a plant: crop" in result.text
    full, empty = rows(tmp_path / "out" / "images.csv")
    assert [full[name] for name in ("image", "plant_count", "cover_crop", "cover_weed")] == [
        "a.png",
        "2",
        "0.18",
        "0.01",
    ]
    assert (full["median_plant_area_cm2"], full["plants_per_m2"]) == ("450", "4")
    assert (empty["image"], empty["plant_count"], empty["median_plant_area_px"]) == ("sub/empty.png", "0", "")
    plants = rows(tmp_path / "out" / "plants.csv")
    assert [[p[name] for name in ("plant_id", "x", "y", "area_px", "area_cm2_crop")] for p in plants] == [
        ["1", "44.5", "39.5", "2000", "500"],
        ["2", "139.5", "49.5", "1600", "400"],
    ]
    assert (tmp_path / "out" / "overlays" / "sub" / "empty.jpg").is_file()


def test_masks_of_0_and_255_with_their_photos(tmp_path, mask, rows):
    folder = tmp_path / "mixed"
    folder.mkdir()
    Image.fromarray((mask == 1).astype(np.uint8) * 255).save(folder / "a_mask.png")
    exif = Image.Exif()
    exif[0x0132] = "2025:04:30 09:15:00"
    Image.new("RGB", (200, 100), (40, 160, 40)).save(folder / "a.JPG", exif=exif)
    assert measure(folder, tmp_path / "out", photos=folder).plants == 2
    assert rows(tmp_path / "out" / "images.csv")[0]["capture_time"] == "2025-04-30 09:15:00"
    assert float(rows(tmp_path / "out" / "plants.csv")[0]["greenness"]) == pytest.approx(1, abs=0.02)


def test_one_bad_mask_does_not_stop_the_rest(cli, masks, tmp_path, rows):
    (masks / "bad.png").write_bytes(b"not a picture")
    result = cli("measure", masks, "--out", tmp_path / "out")
    assert result.code == 1 and "bad.png" in result.text
    assert len(rows(tmp_path / "out" / "images.csv")) == 2
    assert "bad.png" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_a_photo_of_another_size_is_an_error(cli, masks, tmp_path):
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (100, 200)).save(tmp_path / "photos" / "a.jpg")
    result = cli("measure", masks, "--photos", tmp_path / "photos", "--out", tmp_path / "out")
    assert result.code == 1 and "200×100" in result.text and "100×200" in result.text


def test_results_are_replaced_only_when_asked(cli, masks, rows):
    out = masks / "out"
    assert cli("measure", masks, "--out", out, "--name-pattern", "(?P<plot>a)").code == 0
    again = cli("measure", masks, "--out", out)
    assert again.code == 2 and "--overwrite" in again.text
    (out / "overlays" / "mine.jpg").write_bytes(b"kept")
    (masks / "a.png").unlink()
    assert cli("measure", masks, "--out", out, "--overwrite").code == 0
    assert [row["image"] for row in rows(out / "images.csv")] == ["sub/empty.png"]
    assert sorted(path.name for path in out.rglob("*.jpg")) == ["empty.jpg", "mine.jpg"]
    assert not (out / "plots.csv").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--mm-per-px", 0], "above 0"),
        (["--mm-per-px", "nan"], "above 0"),
        (["--head-class", "bulb"], "no class 'bulb'"),
        (["--spray-map", "weed"], "need a GeoTIFF"),
        (["--grid", "2x2"], "--corners"),
        (["--name-pattern", "("], "not a regular expression"),
        (["--name-pattern", "(a)"], "named groups"),
        (["--marker", 80], "--photos"),
    ],
)
def test_wrong_calls_write_nothing(cli, masks, tmp_path, flags, words):
    result = cli("measure", masks, "--out", tmp_path / "out", *flags)
    assert result.code == 2 and words in result.text
    assert not (tmp_path / "out").exists()


def test_surveys_resume_and_merge(tmp_path, mask, rows):
    out = OutputFolder(tmp_path)

    def measurer(**options):
        return MeasureBatch(out, CLASSES, default_palette(3), MeasureOptions(**options))

    measurer().add_photo("b.jpg", mask)
    measurer().add_photo("a.jpg", mask, confidence=0.5, extra={"frame": 7})
    assert measurer().has("a.jpg") and measurer(name_pattern="(?P<plot>.)").has("a.jpg")
    assert not measurer().has("c.jpg") and not measurer(mm_per_px=1).has("a.jpg")
    assert measurer().finish(["a.jpg", "b.jpg"], {}).plants == 4
    assert [(row["image"], row["frame"]) for row in rows(tmp_path / "images.csv")] == [
        ("a.jpg", "7"),
        ("b.jpg", ""),
    ]


@pytest.mark.parametrize("angle", [0, 33])
def test_the_printed_marker_gives_the_scale(cli, tmp_path, rows, angle):
    assert cli("marker", tmp_path / "sheet.png", "--size", 75).code == 0
    with Image.open(tmp_path / "sheet.png") as sheet:
        mm_per_dot, page = 25.4 / sheet.info["dpi"][0], np.asarray(sheet.convert("L"))
    assert (page[: len(page) // 2] == 0).any(0).sum() * mm_per_dot == pytest.approx(75, abs=0.05)

    # The page lies on soil, seen at 0.5 mm a pixel.
    shrink = mm_per_dot / 0.5
    photo = cv2.resize(np.random.default_rng(0).integers(40, 160, (100, 150), np.uint8), (1800, 1200))
    placing = cv2.getRotationMatrix2D((0, 0), angle, shrink) + np.array([[0, 0, 200], [0, 0, 400]])
    cv2.warpAffine(cv2.blur(page, (5, 5)), placing, (1800, 1200), photo, borderMode=cv2.BORDER_TRANSPARENT)
    mask = np.zeros((1200, 1800), np.uint8)
    mask[300:500, 1200:1400] = 1
    (tmp_path / "images").mkdir()
    for name, picture in (("with", photo), ("without", photo[:, 1000:1400].repeat(5, 1)[:, :1800])):
        write_mask(tmp_path / "masks" / f"{name}.png", mask, CLASSES, default_palette(3))
        Image.fromarray(picture).save(tmp_path / "images" / f"{name}.jpg")
    result = cli("measure", tmp_path, "--out", tmp_path / "out", "--marker", 75)
    assert "No marker was found in 1 images: without.png" in result.text
    found, lost = rows(tmp_path / "out" / "plants.csv")
    assert float(found["area_cm2"]) == pytest.approx(100, rel=0.015)
    assert lost["area_cm2"] == ""


def test_the_marker_pdf_is_a_page_of_the_right_size(cli, tmp_path):
    assert cli("marker", tmp_path / "m.pdf").code == 0
    box = (tmp_path / "m.pdf").read_bytes().split(b"/MediaBox [")[1].split(b"]")[0].split()
    assert [float(points) / 72 * 25.4 for points in box] == pytest.approx([0, 0, 210, 279], abs=0.1)
    assert cli("marker", tmp_path / "m.pdf").code == 2
    assert cli("marker", tmp_path / "n.pdf", "--size", 400).code == 2


def test_photos_load_no_heavy_library(masks, tmp_path):
    code = (
        "import sys; from mmseg_crops.api.measure import measure; measure(*sys.argv[1:]);"
        "print(*{'torch', 'rasterio', 'pyproj', 'matplotlib', 'scipy', 'openvino'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, masks, tmp_path / "out"]).strip() == b""


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (60, 80)])
@pytest.mark.parametrize("classes", [None, CLASSES])
def test_bare_soil_of_any_size_has_count_0(tmp_path, rows, shape, classes):
    Image.fromarray(np.zeros(shape, np.uint8)).save(tmp_path / "soil.png")
    measure(tmp_path / "soil.png", tmp_path / "out", classes=classes)
    assert [row["plant_count"] for row in rows(tmp_path / "out" / "images.csv")] == ["0"]
