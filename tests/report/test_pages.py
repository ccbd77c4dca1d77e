import csv
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.imaging.masks import default_palette
from mmseg_crops.imaging.overlay import overlay
from mmseg_crops.pipelines.measure_batch import MeasureBatch
from mmseg_crops.report.charts import BOTTOM, TOP, histogram, line_chart
from mmseg_crops.report.evaluation import ERRORS, WorstPhoto, error_picture, write_evaluation_report
from mmseg_crops.scoring.confusion import count_confusion, summarise
from mmseg_crops.trials.options import MeasureOptions

ATTACK = "<script>document.title='run'</script>"
CLASSES = ("background", "外叶", ATTACK)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data + " "

    def count(self, tag):
        return sum(name == tag for name, _ in self.tags)


def square(side):
    mask = np.zeros((90, 120), np.uint8)
    mask[10 : 10 + side, 10 : 10 + side] = 1
    return mask


@pytest.fixture(scope="module")
def prediction(tmp_path_factory):
    out = tmp_path_factory.mktemp("prediction")
    (out / "d.csv").write_text(f"plot,treatment\n1,@SUM(A1)\n2,{ATTACK}\n", encoding="utf-8")
    options = MeasureOptions(design=out / "d.csv", name_pattern=r"p(?P<plot>\d)_(?P<date>\d+)", mm_per_px=10)
    measurer = MeasureBatch(OutputFolder(out), CLASSES, default_palette(3), options)
    names = [
        "=1+1 p1_20250401.jpg",
        "羽衣甘蓝 p1_20250420.jpg",
        f"{ATTACK} p2_20250401.jpg",
        "p2_20250420.jpg",
    ]
    for index, name in enumerate(names):
        rgb = np.full((90, 120, 3), 120, np.uint8)
        measurer.add_photo(
            name, square(20 + 10 * index), rgb, overlay=str(index), confidence=0.9 - index / 10
        )
    return measurer.finish(names, {"bad.jpg": ATTACK}).report


@pytest.fixture(scope="module")
def evaluation(tmp_path_factory):
    path = tmp_path_factory.mktemp("evaluation") / "report.html"
    metrics = summarise(count_confusion(square(40), square(20), 3), CLASSES) | {"split": "val", "images": 1}
    curves = [{"step": step, "minutes": step / 500, "loss": 1 / step} for step in range(1, 2001)]
    curves += [{"step": 2000, "minutes": 4, "mIoU": 0.5, "loss": float("nan")}]
    worst = [WorstPhoto(ATTACK, 0.5, np.zeros((45, 60, 3), np.uint8), square(40), square(20))]
    write_evaluation_report(
        path, metrics, title=ATTACK, curves=curves, worst=worst, facts={"data": "羽衣甘蓝"}
    )
    return path


def test_prediction_page(prediction):
    page = Page(prediction.read_text(encoding="utf-8"))
    assert re.search(r"4 plants .* 1,250 cm² median plant area", page.text, re.S)
    assert all(heading in page.text for heading in ("Growth", "Treatments", "Sizes", "Overlays", "Plots"))
    assert re.search(r"Least certain.*?(\S+\.jpg)", page.text, re.S)[1] == "p2_20250420.jpg"
    assert page.count("img") == 4


def test_evaluation_page(evaluation):
    page = Page(evaluation.read_text(encoding="utf-8"))
    assert re.search(r"外叶\s+14.8%\s+25.0%\s+100.0%\s+25.0%\s+40.0%", page.text)
    assert re.search(r"Confusion.*外叶\s+75.0%\s+25.0%\s+0.0%", page.text, re.S)
    assert (page.count("svg"), page.count("img")) == (2, 2)


def test_names_stay_text_in_a_spreadsheet(prediction):
    for name in ("images.csv", "plants.csv", "plots.csv", "summary.csv"):
        content = prediction.with_name(name).read_bytes()
        assert content.startswith(b"\xef\xbb\xbf"), "without it, Excel garbles Chinese"
        cells = [cell for row in csv.reader(content.decode("utf-8-sig").splitlines()) for cell in row]
        assert "'@SUM(A1)" in cells and not any(cell.startswith(("=", "@", "+")) for cell in cells)
    assert "羽衣甘蓝" in prediction.with_name("images.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("kind", ["prediction", "evaluation"])
def test_pages_are_self_contained_and_names_stay_text(kind, request):
    page = Page(request.getfixturevalue(kind).read_text(encoding="utf-8"))
    assert ATTACK in page.text and "羽衣甘蓝" in page.text
    assert not page.count("script") and not page.count("link")
    assert all(attributes["src"].startswith("data:") for _, attributes in page.tags if "src" in attributes)


@pytest.mark.parametrize("kind", ["prediction", "evaluation"])
def test_pages_render_in_a_browser(kind, browser, request, tmp_path):
    tab = browser.new_page(viewport={"width": 1200, "height": 1600})
    tab.goto(request.getfixturevalue(kind).as_uri())
    tab.screenshot(path=tmp_path / "page.png")
    page = Page(tab.content())
    assert ATTACK in page.text and "羽衣甘蓝" in page.text and not page.count("script")
    with Image.open(tmp_path / "page.png") as shot:
        assert (np.asarray(shot.convert("RGB")) == (0x00, 0x9E, 0x73)).all(2).sum() > 100, (
            "a chart's line is drawn"
        )


def test_the_number_of_pictures_is_capped(tmp_path):
    measurer = MeasureBatch(OutputFolder(tmp_path), CLASSES, default_palette(3), MeasureOptions())
    for index in range(60):
        measurer.add_photo(f"{index}.jpg", square(0), overlay=str(index), confidence=index / 60)
    page = Page(
        measurer.finish([f"{index}.jpg" for index in range(60)], {}).report.read_text(encoding="utf-8")
    )
    assert (page.count("img"), page.count("tr")) == (24, 61)
    assert "No plant was found in 60 of 60 images" in page.text


def test_errors_are_coloured_by_kind():
    truth, predicted = np.uint8([[1, 0, 1, 1, 255]]), np.uint8([[0, 1, 2, 1, 1]])
    picture = error_picture(WorstPhoto("a", 0, np.full((1, 5, 3), 100, np.uint8), truth, predicted))
    assert list(map(tuple, picture[0])) == [*ERRORS.values(), (100, 100, 100), (50, 50, 50)]


def test_charts_place_their_values():
    chart = histogram("", "", np.array([1.0, 1.2, 9.0]))
    assert [bar[3] for bar in chart.bars] == ["1 to 2: 2", "9 to 10: 1"]
    assert [bar[1] for bar in chart.bars] == [TOP, (TOP + BOTTOM) / 2]
    (line,) = line_chart("", "", {"a": [(0, 0, np.nan), (10, 8, 2)]}).lines
    assert [point[1:4] for point in line.points] == pytest.approx(
        np.array([[BOTTOM] * 3, BOTTOM + (TOP - BOTTOM) * np.array([0.8, 0.6, 1])])
    )


def test_an_overlay_changes_only_labelled_pixels():
    rgb, mask = np.full((90, 120, 3), 100, np.uint8), square(40)
    mask[70:] = 255
    picture = overlay(rgb, mask, [(0, 0, 0), (200, 0, 100)])
    assert np.array_equal((picture != rgb).any(2), mask == 1)
    assert picture[10, 10].tolist() == [200, 0, 100] and 100 < picture[30, 30, 0] < 200
