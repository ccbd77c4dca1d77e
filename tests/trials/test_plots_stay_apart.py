"""Two plots or treatments never become one, and one never becomes two."""

import datetime
import json
import select
import socket
import zipfile
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from PIL import Image

import mmseg_crops
from mmseg_crops.core.errors import DataError
from mmseg_crops.experiments.formats import latex

GRID = rasterio.Affine(0.01, 0, 500000, 0, -0.01, 5000002)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def measure(rows):
    """Measure a mask with one plant for each name, and return plots.csv."""

    def run(names, design=None, pattern=r"P(?P<plot>\d+)", **options):
        Path("masks").mkdir(exist_ok=True)
        for name in names:
            if not Path(f"masks/{name}.png").exists():
                Image.fromarray(np.pad(np.ones((20, 20), np.uint8), 20)).save(f"masks/{name}.png")
        if isinstance(design, str):
            Path("design.csv").write_text(design, encoding="utf-8")
            design = "design.csv"
        mmseg_crops.measure("masks", "out", design=design, name_pattern=pattern, overwrite=True, **options)
        return rows(Path("out/plots.csv"))

    return run


@pytest.fixture
def summary(rows):
    return lambda trait: [row for row in rows(Path("out/summary.csv")) if row["trait"] == trait]


@pytest.mark.parametrize("labels", [("AA", "Aa", "aa"), ("N 120", "N120", "n120"), ("0.5", "0.50", '"0,5"')])
def test_similar_labels_are_what_the_user_says(measure, labels):
    terms = ["P0", "P1", "P2"], "plot,treatment\n" + "".join(f"{n},{t}\n" for n, t in enumerate(labels))
    with pytest.raises(DataError, match="--similar-labels") as refusal:
        measure(*terms)
    assert all(repr(label.strip('"')) in str(refusal.value) for label in labels)
    for similar, count in (("same", 1), ("different", 3)):
        assert len({row["treatment"] for row in measure(*terms, similar_labels=similar)}) == count


def test_what_cannot_be_seen_makes_no_second_treatment(measure):
    design = "plot,treatment\n0,t\u00e9moin\n1,te\u0301moin\u200b\n2, t\u00e9\0moin\u00a0\n"
    assert {row["treatment"] for row in measure(["P0", "P1", "P2"], design)} == {"t\u00e9moin"}


def test_labels_in_file_names_are_held_to_the_same(measure):
    with pytest.raises(DataError, match="may be one treatment or several"):
        measure(["AA_1", "aa_2"], pattern=r"(?P<treatment>\w+)_(?P<plot>\d)")
    with pytest.raises(DataError, match="may be one plot or several"):
        measure([], pattern=r"(?P<plot>\w+)_")
    assert len(measure([], pattern=r"(?P<plot>\w+)_", similar_labels="different")) == 2


@pytest.mark.parametrize("by", ["plot", "image"])
def test_plot_ids_that_start_again_in_each_block(measure, summary, by):
    places = {"B1P1": "N", "B1P2": "none", "B2P1": "N", "B2P2": "none", "B3P1": "none", "B3P2": "N"}
    if by == "plot":
        design = "Block,plot,treatment\n" + "".join(f"{p[1]},{p[3]},{t}\n" for p, t in places.items())
    else:
        design = "image,block,plot,treatment\n" + "".join(
            f"{p},{p[1]},{p[3]},{t}\n" for p, t in places.items()
        )
    plots = measure(places, design, r"B(?P<block>\d)P(?P<plot>\d)" if by == "plot" else None)
    assert {f"B{row['block']}P{row['plot']}": row["treatment"] for row in plots} == places
    assert [row["n"] for row in summary("plant_count")] == ["3", "3"]


def test_each_named_group_keeps_its_rows_apart(measure, summary):
    names = [f"P{plot}_{day}" for plot in (1, 2) for day in (7, 14, 21)]
    plots = measure(names, "plot,treatment\n1,N\n2,N\n", r"P(?P<plot>\d)_(?P<day>\d+)")
    assert [row["plant_count"] for row in plots] == ["1"] * 6
    assert [(row["day"], row["n"]) for row in summary("plant_count")] == [
        ("7", "2"),
        ("14", "2"),
        ("21", "2"),
    ]


def test_a_plant_at_the_frame_is_in_the_total_area_and_the_report_gives_each_n(measure, summary):
    Path("masks").mkdir()
    Image.fromarray(np.pad(np.ones((40, 40), np.uint8), ((0, 20), (10, 10)))).save("masks/P3.png")
    plots = measure(["P1", "P2"], "plot,treatment\n1,N\n2,N\n3,N\n", mm_per_px=10)
    assert [row["total_area_cm2"] for row in plots] == ["400", "400", "1600"]
    assert [(summary(t)[0]["mean"], summary(t)[0]["n"]) for t in ("mean_area_cm2", "total_area_cm2")] == [
        ("400", "2"),
        ("800", "3"),
    ]
    assert Path("out/report.html").read_text(encoding="utf-8").count("(n = 2)") == 1


def workbook(sheets, merged=""):
    """The least that Excel opens. A cell is text, a number or a date."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def cell(place, value):
        if isinstance(value, datetime.date):
            return f'<c r="{place}" s="1"><v>{(value - datetime.date(1899, 12, 30)).days}</v></c>'
        inner = f' t="inlineStr"><is><t>{value}</t></is>' if isinstance(value, str) else f"><v>{value}</v>"
        return "" if value is None else f'<c r="{place}"{inner}</c>'

    def relations(*targets):
        own = (
            f'<Relationship Id="r{n}" Type="{links}/{kind}" Target="{to}"/>'
            for n, (kind, to) in enumerate(targets)
        )
        return f'<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">{"".join(own)}</Relationships>'

    with zipfile.ZipFile("design.xlsx", "w") as book:
        names = "".join(
            f'<sheet name="{name}" sheetId="{n + 1}" r:id="r{n}"/>' for n, name in enumerate(sheets)
        )
        book.writestr("_rels/.rels", relations(("officeDocument", "xl/workbook.xml")))
        book.writestr(
            "xl/workbook.xml", f'<workbook {main} xmlns:r="{links}"><sheets>{names}</sheets></workbook>'
        )
        pages = [("worksheet", f"worksheets/{n}.xml") for n in range(len(sheets))]
        book.writestr("xl/_rels/workbook.xml.rels", relations(*pages))
        styles = '<cellXfs><xf numFmtId="0"/><xf numFmtId="14"/></cellXfs>'
        book.writestr("xl/styles.xml", f"<styleSheet {main}>{styles}</styleSheet>")
        for n, table in enumerate(sheets.values()):
            lines = "".join(
                f'<row r="{r}">{"".join(cell(f"{c}{r}", v) for c, v in zip("ABC", row, strict=False))}</row>'
                for r, row in enumerate(table, 1)
            )
            page = f"<worksheet {main}><sheetData>{lines}</sheetData>{merged}</worksheet>"
            book.writestr(f"xl/worksheets/{n}.xml", page)
    return Path("design.xlsx")


def test_a_workbook_with_a_title_numbers_dates_and_merged_cells(measure):
    day = datetime.date(2025, 4, 3)
    table = [["Spring"], ["Treatment", "Plot", "Date"], ["低氮", 7, day], [None, 8.0, day], [0.5, 9, day]]
    merged = '<mergeCells><mergeCell ref="A3:A4"/></mergeCells>'
    plots = measure(["P07", "P08", "P09"], workbook({"Notes": [["Sown late"]], "Design": table}, merged))
    assert [(row["plot"], row["treatment"], row["date"]) for row in plots] == [
        (plot, treatment, "2025-04-03") for plot, treatment in (("7", "低氮"), ("8", "低氮"), ("9", "0.5"))
    ]
    with pytest.raises(DataError, match="'2024', '2025' could each be the design"):
        measure([], workbook({"2024": table, "2025": table}))
    Path("design.xlsx").write_text("plot,treatment\n")
    with pytest.raises(DataError, match="not a readable workbook"):
        measure([], Path("design.xlsx"))


@pytest.fixture
def on_map(draw, rows):
    """Measure four plots side by side, which hold 1 to 4 plants."""
    mask = np.zeros((200, 200), np.uint8)
    for plot in range(4):
        for plant in range(plot + 1):
            draw.disc(mask, 25 + 50 * plot, 25 + 50 * plant, 12)
    draw.geotiff("mask.tif", mask, GRID, "EPSG:32632")
    boxes = shapely.to_wkb([shapely.box(*GRID @ (50 * n, 200), *GRID @ (50 * n + 50, 0)) for n in range(4)])

    def run(name, fields, layers=("plots",), **options):
        columns = [
            np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()
        ]
        for layer in layers:
            pyogrio.raw.write(
                name, boxes, columns, list(fields), layer=layer, geometry_type="Polygon", crs="EPSG:32632"
            )
        mmseg_crops.measure("mask.tif", "out", plots=name, overwrite=True, **options)
        return rows(Path("out/plots.csv"))

    return run


@pytest.mark.parametrize("name", ["plots.shp", "plots.gpkg", "plots.geojson"])
def test_plots_of_any_format_whose_ids_start_again_in_each_block(on_map, summary, name):
    fields = dict(plot_id=[1, 2, 1, 2], block=["I", "I", "II", "II"], treatment=["低", "N", "低", "N"])
    plots = on_map(name, fields)
    found = {(row["block"], row["plot"]): row["plant_count"] for row in plots}
    assert found == {("I", "1"): "1", ("I", "2"): "2", ("II", "1"): "3", ("II", "2"): "4"}
    means = {row["treatment"]: (row["mean"], row["n"]) for row in summary("plant_count")}
    assert means == {"低": ("2", "2"), "N": ("3", "2")}


def test_shapes_of_one_name_are_joined_only_on_request(on_map):
    fields = dict(plot=["a", "a", "b", "b"])
    with pytest.raises(DataError, match="several shapes are called 'a'"):
        on_map("plots.shp", fields)
    assert [row["plant_count"] for row in on_map("plots.shp", fields, plot_id="plot")] == ["3", "7"]
    with pytest.raises(DataError, match="several shapes are called 'a'"):
        on_map("plots.shp", fields | dict(treatment=list("WXYZ")), plot_id="plot")
    with pytest.raises(DataError, match="the layers plots, blocks"):
        on_map("plots.gpkg", fields, layers=("plots", "blocks"))


def test_a_latex_cell_is_text():
    assert r"{[}a{]} \textless{} b \textbar{} c \textgreater{} \\" in latex([{"config": "[a] < b | c >"}], "")


def test_a_shapefile_is_read_from_any_folder_but_not_without_its_fields(on_map):
    on_map("plots.shp", dict(plot=list("abcd")))
    Path("new! plots").mkdir()
    for path in list(Path().glob("plots.*")):
        path.rename(f"new! plots/a{path.suffix.upper()}")
    assert [row["plot"] for row in on_map("new! plots/a.SHP", {}, layers=())] == list("abcd")
    Path("new! plots/a.DBF").unlink()
    with pytest.raises(DataError, match=r"\.dbf is missing"):
        on_map("new! plots/a.SHP", {}, layers=())


def test_a_crs_that_is_a_link_is_refused_and_not_fetched(on_map):
    on_map("plots.geojson", dict(plot=list("abcd")))
    with socket.create_server(("127.0.0.1", 0)) as server:
        link = dict(type="link", properties=dict(href=f"http://127.0.0.1:{server.getsockname()[1]}/"))
        Path("plots.geojson").write_text(
            json.dumps(json.loads(Path("plots.geojson").read_text()) | {"crs": link})
        )
        with pytest.raises(DataError, match="its crs has no name"):
            on_map("plots.geojson", {}, layers=())
        assert not select.select([server], [], [], 0)[0]


def test_an_opendocument_design(measure):
    names = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    lines = (f"<table:table-row>{cell * 2}</table:table-row>" * 2).format("plot", "treatment", "7", "wet")
    sheet = f'<office:spreadsheet><table:table table:name="Design">{lines}</table:table></office:spreadsheet>'
    with zipfile.ZipFile("design.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        body = f"<office:body>{sheet}</office:body>"
        book.writestr("content.xml", f"<office:document-content {names}>{body}</office:document-content>")
    assert [row["treatment"] for row in measure(["P07"], Path("design.ods"))] == ["wet"]
