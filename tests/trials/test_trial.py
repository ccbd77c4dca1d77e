import statistics

import numpy as np
import pytest

from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.imaging.masks import default_palette
from mmseg_crops.pipelines.measure_batch import MeasureBatch
from mmseg_crops.trials.dates import read_dates
from mmseg_crops.trials.design import Design
from mmseg_crops.trials.options import MeasureOptions

PATTERN = r"(?P<plot>\d+)_(?P<date>\d{8})"


@pytest.fixture
def design(tmp_path):
    def write(text, saved_as="utf-8", **options):
        (tmp_path / "design.csv").write_bytes(text.encode(saved_as))
        return MeasureOptions(design=tmp_path / "design.csv", **options)

    return write


def squares(*sides):
    """Whole plants of these sides, and one that the border cuts."""
    mask = np.zeros((120, 400), np.uint8)
    for index, side in enumerate(sides):
        mask[10 : 10 + side, 10 + 100 * index :][:, :side] = 1
    mask[100:, 370:] = 1
    return mask


def measurer(folder, options, photos):
    with OutputFolder(folder) as out:
        running = MeasureBatch(out, ("background", "crop"), default_palette(2), options)
        running.expect(list(photos), mosaics={})
        for name, mask in photos.items():
            running.add_photo(name, mask)
        running.finish(list(photos), {})


def test_statistics_count_plots_not_plants_or_photos(tmp_path, design, rows):
    options = design(
        "plot,treatment,block\n1,N,a\n2,N,b\n3,N,c\n4,none,a\n", name_pattern=PATTERN, mm_per_px=10
    )
    photos = {
        "01_20250401_a.jpg": squares(20, 30),
        "01_20250401_b.jpg": squares(40),
        "02_20250401.jpg": squares(30),
        "03_20250401.jpg": squares(50),
        "04_20250401.jpg": squares(),
        "01_20250415.jpg": squares(50),
    }
    measurer(tmp_path / "out", options, photos)
    first = rows(tmp_path / "out" / "plots.csv")[0]
    wanted = dict(
        plot="1", date="2025-04-01", treatment="N", block="a", images="2", plant_count="5", whole_plants="3"
    )
    assert wanted.items() <= first.items()
    summary = {(r["treatment"], r["date"], r["trait"]): r for r in rows(tmp_path / "out" / "summary.csv")}
    area, means = summary["N", "2025-04-01", "mean_area_cm2"], [(400 + 900 + 1600) / 3, 900, 2500]
    assert [float(area[name]) for name in ("mean", "se", "n")] == pytest.approx(
        [statistics.mean(means), statistics.stdev(means) / 3**0.5, 3]
    )
    assert [summary["N", "2025-04-15", "mean_area_cm2"][name] for name in ("mean", "se", "n")] == [
        "2500",
        "",
        "1",
    ]
    assert summary["none", "2025-04-01", "plant_count"]["mean"] == "1"
    assert ("none", "2025-04-01", "mean_area_cm2") not in summary


def test_a_design_by_photo_gives_scales_and_factors(tmp_path, design, rows):
    options = design(
        "File name;Variety;mm per px;plant_count\nC:\\trial\\A.JPG;red;2,5;9\nb;green;;8\n", mm_per_px=10
    )
    measurer(tmp_path / "out", options, {"a.png": squares(40), "b.png": squares(40)})
    images = rows(tmp_path / "out" / "images.csv")
    assert [(r["median_plant_area_cm2"], r["plant_count"], r["design_plant_count"]) for r in images] == [
        ("100", "2", "9"),
        ("1600", "2", "8"),
    ]
    assert {row["Variety"] for row in rows(tmp_path / "out" / "summary.csv")} == {"red", "green"}


@pytest.mark.parametrize(
    ("text", "saved_as"),
    [
        ("plot,treatment\n7,低氮\n", "utf-8"),
        ("Plot No.;Treatment;;\r\n007;低氮;;\r\n;;;\r\n", "utf-8-sig"),
        ('sep=,\r" PLOT ", "Treatment"\r7.0, "低氮 "\r', "utf-8"),
        ("Spring trial,\nPlot,\n\nplot,treatment\n7,低氮\n7,低氮\n", "utf-8"),
        ("小区,处理\n7,低氮\n", "gbk"),
        ("plot\ttreatment\n7\t低氮\n", "utf-16"),
    ],
)
def test_designs_as_spreadsheets_save_them(design, text, saved_as):
    encoding = {} if saved_as.startswith("utf-8") else {"encoding": saved_as}
    found = Design(design(text, saved_as, name_pattern=PATTERN, **encoding))
    assert found.labels("07_20250401.jpg")["treatment"] == "低氮"


def test_a_row_for_each_plot_and_date(design):
    found = Design(
        design("plot,date,treatment,mm_per_px\n1,1.4.2025,N,2\n1,15.4.2025,N,3\n", name_pattern=PATTERN)
    )
    labels = [found.labels(f"1_202504{day}.jpg") for day in ("01", "15", "20")]
    assert [(own["treatment"], own.get("mm_per_px")) for own in labels] == [
        ("N", "2"),
        ("N", "3"),
        ("N", None),
    ]


@pytest.mark.parametrize(
    ("text", "saved_as", "words"),
    [
        ("小区,处理\n7,低氮\n", "gbk", "--encoding"),
        ("field,treatment\n7,N\n", "utf-8", "'plot' or 'image'"),
        ("plot,treatment\n7,N\n07,P\n", "utf-8", "line 3.*listed before"),
        ("plot,mm_per_px\n7,0,5\n", "utf-8", "line 2: more cells"),
        ("plot,mm_per_px\n7,-1\n", "utf-8", "line 2: mm_per_px is '-1'"),
        ("plot,date\n7,03/04/2025\n", "utf-8", "2025-03-04 or 2025-04-03.*--date-format"),
        ("plot,treatment\n8,N\n", "utf-8", "fits none of the images"),
    ],
)
def test_unclear_designs_are_refused(design, text, saved_as, words):
    with pytest.raises(DataError, match=words):
        Design(design(text, saved_as, name_pattern=PATTERN)).expect(["7_20250401.jpg"], on_map=False)


def test_a_design_is_never_overwritten_by_a_result(tmp_path):
    (tmp_path / "plots.csv").write_text("plot,treatment\n1,N\n")
    with pytest.raises(UsageError, match="would replace it"):
        MeasureBatch(
            OutputFolder(tmp_path),
            ("background", "crop"),
            default_palette(2),
            MeasureOptions(design=tmp_path / "plots.csv"),
        )


@pytest.mark.parametrize(
    "text",
    [
        "2025-04-03",
        "20250403",
        "2025/4/3 10:30",
        "3.4.2025",
        "3 Apr 2025",
        "April 3rd, 2025",
        "2025年4月3日",
        "45750",
        "03-Apr-25",
    ],
)
def test_plain_dates(text):
    assert read_dates([text], "test") == {text: "2025-04-03"}


def test_one_date_settles_the_order_of_the_others():
    assert read_dates(["3/4/2025", "25/4/2025"], "test")["3/4/2025"] == "2025-04-03"
    assert read_dates(["3/4/2025", "4/25/2025"], "test")["3/4/2025"] == "2025-03-04"
    assert read_dates(["250403"], "test", "%y%m%d") == {"250403": "2025-04-03"}
    assert read_dates(["week 3", "21"], "test") == {"week 3": "week 3", "21": "21"}
    with pytest.raises(DataError, match="unclear"):
        read_dates(["25/4/2025", "4/25/2025"], "test")
