"""A generated trial, from its flights to its tables, maps and report."""

import json
import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.features
import rasterio.warp
import shapely
from scipy.spatial import KDTree

import mmseg_crops
from mmseg_crops.core.errors import CropsError, DataError
from mmseg_crops.data.synthetic_trial import BANDS, CRS, SPACING, GeneratedTrial

DAYS = ("2025-05-05", "2025-05-12", "2025-05-19")
ATTACK = "</script><img src=x onerror=\"document.title='run'\">"


@pytest.fixture(scope="module")
def trial(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trial")
    truth = GeneratedTrial(blocks=3, treatments=3).write(folder)
    plots = json.loads((folder / "plots.geojson").read_text())
    for number, feature in enumerate(plots["features"]):
        feature["properties"] |= {"Variety": ATTACK, "seed_kg": number / 4, "date": "2025-04-01", "ndvi": 7}
    (folder / "plots.geojson").write_text(json.dumps(plots))
    options = dict(plots=folder / "plots.geojson", design=folder / "design.csv", sown=20)
    options["dsm"] = sorted((folder / "heights").iterdir(), reverse=True)
    mmseg_crops.predict("green", folder / "flights", folder / "out", **options)
    outlines = [shapely.geometry.shape(feature["geometry"]) for feature in plots["features"]]
    last = {name: folder / name / f"{DAYS[-1]}.tif" for name in ("flights", "heights", "out/masks")}
    return SimpleNamespace(
        folder=folder,
        out=folder / "out",
        truth=truth,
        options=options,
        outlines=outlines,
        mosaic=last["flights"],
        dsm=last["heights"],
        mask=last["out/masks"],
    )


def copy(source, target, change=lambda values: values, names=None, **profile):
    with rasterio.open(source) as file:
        values = change(file.read())
        shape = dict(zip(("count", "height", "width"), values.shape, strict=True), dtype=values.dtype)
        with rasterio.open(target, "w", **file.profile | shape | profile) as out:
            out.write(values)
            out.descriptions = names or [""] * len(values)
    return target


def column(table, name):
    return np.array([float(row[name] or "nan") for row in table])


def plots_of(trial, out, rows, mosaic=None, **options):
    mmseg_crops.predict("green", mosaic or trial.mosaic, out, **{"plots": trial.options["plots"]} | options)
    return rows(out / "plots.csv")


def test_plants_keep_their_ids_and_have_their_heights_on_a_slope(trial):
    meta, _, shapes, fields = pyogrio.raw.read(trial.out / "results.gpkg", layer="plants")
    plants, places = (
        dict(zip(meta["fields"], fields, strict=True)),
        shapely.get_coordinates(shapely.from_wkb(shapes)),
    )
    ids, emerged = [], trial.truth["emerged"]
    for day in DAYS:
        own = np.flatnonzero(plants["date"] == day)
        distances, nearest = KDTree(places[own]).query(trial.truth["places"][day][emerged])
        assert len(own) == emerged.sum() and distances.max() < 0.015
        ids.append(plants["track_id"][own[nearest]])
        np.testing.assert_allclose(
            plants["plant_height_m"][own[nearest]], trial.truth["heights"][day][emerged], atol=0.02
        )
    assert (ids == ids[0]).all() and len(set(ids[0])) == emerged.sum()


def test_rows_give_gaps_spacing_and_emergence(trial, rows):
    plots = [row for row in rows(trial.out / "plots.csv") if row["date"] == DAYS[0]]
    emerged = trial.truth["emerged"].reshape(9, 2, 10)
    assert column(plots, "emergence").tolist() == emerged.mean((1, 2)).tolist()
    gaps = [sum(int((np.diff(np.flatnonzero(row)) > 1).sum()) for row in plot) for plot in emerged]
    assert column(plots, "gaps").tolist() == gaps and sum(gaps) > 5
    lines = rows(trial.out / "rows.csv")
    assert len(lines) == 3 * 9 * 2 and column(lines, "emergence").mean() == pytest.approx(emerged.mean())
    np.testing.assert_allclose(column(lines, "spacing_cm"), 100 * SPACING, atol=1.5)
    np.testing.assert_allclose(column(lines, "direction_deg"), 180 - 17, atol=2)


def test_indices_are_means_over_valid_pixels_and_over_plants(trial, tmp_path, rows):
    def holed(values):
        values[:, 300:420, 200:600] = 0
        values[4, 500:560] = 0  # only the near infrared is missing
        return values

    mosaic = copy(trial.mosaic, tmp_path / "a.tif", holed, BANDS, nodata=0)
    plots = plots_of(trial, tmp_path / "out", rows, mosaic)
    with rasterio.open(mosaic) as file, rasterio.open(tmp_path / "out/masks/a.tif") as mask:
        (blue, green, red, edge, nir), plants = (
            file.read(masked=True).astype(float).filled(np.nan),
            mask.read(1) == 1,
        )
        inside = [
            ~rasterio.features.geometry_mask([outline], file.shape, file.transform)
            for outline in trial.outlines
        ]
    expected = {
        "exg": (2 * green - red - blue) / (red + green + blue),
        "ngrdi": (green - red) / (green + red),
        "gli": (2 * green - red - blue) / (2 * green + red + blue),
        "vari": (green - red) / (green + red - blue),
        "ndvi": (nir - red) / (nir + red),
        "gndvi": (nir - green) / (nir + green),
        "ndre": (nir - edge) / (nir + edge),
    }
    assert column(plots, "mapped_share").min() < 0.9
    for name, index in expected.items():
        for suffix, part in (("", True), ("_plants", plants)):
            means = [np.nanmean(index[own & part]) for own in inside]
            np.testing.assert_allclose(column(plots, name + suffix), means, atol=1e-4)


def test_bands_come_from_descriptions_or_the_flag_and_are_never_guessed(trial, tmp_path, rows):
    expected = [row for row in rows(trial.out / "plots.csv") if row["date"] == DAYS[-1]]
    spelt = ("NIR (842 nm)", "RedEdge", "Red-668", "green", "B")
    named = copy(trial.mosaic, tmp_path / "named.tif", lambda values: values[::-1], spelt)
    bare = copy(trial.mosaic, tmp_path / "bare.tif")
    for mosaic, bands in ((named, None), (bare, "blue,green,red,red edge,NIR")):
        plots = plots_of(trial, tmp_path / mosaic.stem, rows, mosaic, bands=bands)
        for name in ("ndre", "vari_plants", "plant_cover"):
            np.testing.assert_allclose(column(plots, name), column(expected, name), atol=1e-6)
    assert "ndre" not in plots_of(trial, tmp_path / "four", rows, bare, bands="b,g,r,other,nir")[0]
    tiles = [
        mmseg_crops.tiles(*given, size=256, count=1, bands=bands)
        for given, bands in (((named, tmp_path / "t1"), None), ((bare, tmp_path / "t2"), BANDS))
    ]
    assert tiles[0][0].read_bytes() == tiles[1][0].read_bytes()
    twice = copy(trial.mosaic, tmp_path / "twice.tif", names=("blue", "green", "red 650", "red 668", "nir"))
    for mosaic, bands in ((bare, None), (twice, None), (bare, "red,green,blue"), (bare, "red,red,b,g,nir")):
        with pytest.raises(CropsError, match="--bands"):
            plots_of(trial, tmp_path / "refused", rows, mosaic, bands=bands)


def test_height_models_of_another_crs_and_resolution_give_the_same_heights(trial, tmp_path, rows):
    with rasterio.open(trial.dsm) as file:
        surface, grid, bounds = file.read(1), file.transform, file.bounds
        inside = [~rasterio.features.geometry_mask([outline], file.shape, grid) for outline in trial.outlines]
        to, width, height = rasterio.warp.calculate_default_transform(CRS, "EPSG:4326", 40, 40, *bounds)
    down, across = np.indices((height, width)) + 0.5
    east = np.reshape(
        rasterio.warp.transform("EPSG:4326", CRS, *(v.ravel() for v in to @ (across, down)))[0], down.shape
    )
    slope = (309 + 0.08 * (east - bounds.left)).astype(np.float32)
    dtm = copy(trial.dsm, tmp_path / "dtm.tif", lambda _: slope[None], crs="EPSG:4326", transform=to)
    heights = surface - (309 + 0.08 * 0.02 * (np.arange(surface.shape[1]) + 0.5))
    plots = plots_of(trial, tmp_path / "out", rows, dsm=trial.dsm, dtm=dtm)
    np.testing.assert_allclose(
        column(plots, "canopy_height_m"), [heights[own].mean() for own in inside], atol=1e-3
    )
    volume = column(plots, "canopy_height_m_plants") * column(plots, "total_area_cm2") / 1e4
    np.testing.assert_allclose(column(plots, "canopy_volume_m3"), volume, rtol=1e-4)


def test_what_a_height_model_or_a_mosaic_does_not_cover_is_empty(trial, tmp_path, rows, cli):
    def half(values):
        values[:, :, : values.shape[2] // 2] = -10000
        return values

    dsm, top = (
        copy(trial.dsm, tmp_path / "dsm.tif", half),
        copy(trial.mosaic, tmp_path / "a.tif", lambda v: v[:, :620], BANDS),
    )
    said = cli(
        "predict", "green", top, "--out", tmp_path / "out", "--plots", trial.options["plots"], "--dsm", dsm
    ).text
    assert "lie off it" in said and "get no height" in said
    plots = rows(tmp_path / "out/plots.csv")
    for row in (row for row in plots if row["images"] == "0"):
        assert {
            row[name] for name in ("plant_count", "area_m2", "plant_cover", "ndvi", "canopy_volume_m3")
        } == {""}
    flat = [row for row in plots if row["ndvi"] and not row["canopy_height_m"]]
    assert flat and {row[name] for row in flat for name in ("canopy_volume_m3", "mean_plant_height_m")} == {
        ""
    }


def test_a_height_model_of_another_field_is_refused_before_any_mask(trial, tmp_path, rows):
    far = copy(
        trial.dsm, tmp_path / "far.tif", transform=rasterio.Affine(0.02, 0, 400_000, 0, -0.02, 5_400_000)
    )
    for dsm, message in ((far, "does not cover"), (trial.folder / f"flights/{DAYS[0]}.tif", "not heights")):
        with pytest.raises(DataError, match=message):
            plots_of(trial, tmp_path / "out", rows, dsm=dsm)
    assert not (tmp_path / "out/masks").exists()
    with pytest.raises(CropsError, match="which mosaic"):
        plots_of(trial, tmp_path / "out", rows, trial.folder / "flights", dsm=far)


def test_heights_in_whole_numbers_must_name_their_unit(trial, tmp_path, rows):
    dsm = copy(trial.dsm, tmp_path / "dsm.tif", lambda values: (1000 * values).astype(np.int32))
    with pytest.raises(DataError, match="gdal_edit -units"):
        plots_of(trial, tmp_path / "out", rows, dsm=dsm)
    with rasterio.open(dsm, "r+") as file:
        file.units = ["mm"]
    expected = [row for row in rows(trial.out / "plots.csv") if row["date"] == DAYS[-1]]
    found = plots_of(trial, tmp_path / "out", rows, dsm=dsm)
    np.testing.assert_allclose(
        *(column(plots, "mean_plant_height_m") for plots in (found, expected)), atol=2e-3
    )


def test_a_terrain_model_on_another_datum_is_refused(trial, tmp_path, rows):
    dtm = copy(trial.dsm, tmp_path / "dtm.tif", lambda values: values - 47)
    with pytest.raises(DataError, match=r"\+47.00 m.*datum"):
        plots_of(trial, tmp_path / "out", rows, dsm=trial.dsm, dtm=dtm)


def test_a_margin_trims_the_plots_but_not_their_emergence(trial, tmp_path, rows):
    plots = plots_of(trial, tmp_path, rows, plot_margin=20, sown=20)
    np.testing.assert_allclose(column(plots, "area_m2"), 0.6 * 2.1, rtol=0.01)
    assert (column(plots, "plant_count") < 20 * column(plots, "emergence")).all()
    assert (tmp_path / f"overlays/{DAYS[-1]}.plots.jpg").exists()
    with pytest.raises(DataError, match="leaves nothing"):
        plots_of(trial, tmp_path, rows, plot_margin=50)


def test_every_attribute_reaches_the_table_and_the_geopackage_with_its_type(trial, rows):
    first = rows(trial.out / "plots.csv")[3]
    own = {"plot": "2", "block": "1", "Variety": ATTACK, "seed_kg": "0.25", "design_date": "2025-04-01"}
    assert first.items() >= (own | {"design_ndvi": "7", "date": DAYS[0]}).items()
    with closing(sqlite3.connect(trial.out / "results.gpkg")) as package:
        types = {name: kind for _, name, kind, *_ in package.execute("pragma table_info(plots)")}
        assert package.execute("select table_name, srs_id from gpkg_contents order by 1").fetchall() == [
            ("plants", 32632),
            ("plots", 32632),
        ]
    assert [types[name] for name in ("plot", "seed_kg", "plant_count", "ndvi", "geom")] == [
        "TEXT",
        "REAL",
        "INTEGER",
        "REAL",
        "MULTIPOLYGON",
    ]
    shapes = shapely.from_wkb(pyogrio.raw.read(trial.out / "results.gpkg", layer="plots")[2])
    assert len(shapes) == 27 and shapely.hausdorff_distance(shapes[:9], trial.outlines).max() < 1e-6


def test_blocks_of_the_plots_file_and_treatments_of_the_design_are_tested(trial, tmp_path, rows):
    terms = [
        row
        for row in rows(trial.out / "anova.csv")
        if (row["date"], row["trait"]) == (DAYS[-1], "mean_plant_height_m")
    ]
    assert [(row["term"], row["df"]) for row in terms] == [
        ("block", "2"),
        ("treatment", "2"),
        ("residual", "4"),
    ]
    assert float(terms[1]["p"]) < 0.01
    plots_of(trial, tmp_path, rows, treatment="SEED_KG")
    assert "second plot" in rows(tmp_path / "anova.csv")[0]["note"]


def test_a_design_joins_by_the_plots_files_own_name_for_a_plot(trial, tmp_path, rows):
    (tmp_path / "d.csv").write_text("Seed_kg,treatment\n0.25,early\n")
    plots = plots_of(trial, tmp_path / "out", rows, plot_id="seed_kg", design=tmp_path / "d.csv")
    assert [row["plot"] for row in plots if row["treatment"]] == ["0.25"]


def test_a_later_flight_joins_the_earlier_ones_with_their_heights(trial, tmp_path, rows):
    for day in DAYS:
        flight = shutil.copytree(
            trial.folder / "flights",
            tmp_path / day,
            ignore=lambda _, names, day=day: [n for n in names if day not in n],
        )
        dsm = shutil.copy(trial.folder / f"heights/{day}.tif", flight / "dsm.tif")
        mmseg_crops.predict("green", flight, tmp_path / "out", **trial.options | {"dsm": dsm})
    for name in ("plots.csv", "anova.csv"):
        assert rows(tmp_path / "out" / name) == rows(trial.out / name)


@pytest.fixture(scope="module")
def partly_doubtful(trial, tmp_path_factory):
    """The first plot is covered in grey-blue leaves, which ``green`` misses."""
    folder = tmp_path_factory.mktemp("doubt")
    with rasterio.open(trial.mosaic) as file:
        inside = ~rasterio.features.geometry_mask(trial.outlines[:1], file.shape, file.transform)
    grey = 256 * np.array([150, 143, 122, 170, 240], np.uint16)[:, None, None]
    mosaic = copy(
        trial.mosaic, folder / trial.mosaic.name, lambda values: np.where(inside, grey, values), BANDS
    )
    inputs, options = [trial.folder / f"flights/{DAYS[0]}.tif", mosaic], trial.options | {"dsm": None}
    mmseg_crops.predict("green", inputs, folder / "out", **options)
    return inputs, folder / "out", options


def test_a_doubtful_plot_keeps_its_numbers_and_leaves_the_means_that_need_a_mask(
    partly_doubtful, tmp_path, rows
):
    def counted(out):
        lines = [row for row in rows(out / "summary.csv") if row["date"] == DAYS[-1]]
        return [
            sum(int(row["n"]) for row in lines if row["trait"] == name)
            for name in ("plant_cover", "exg", "ndvi")
        ]

    inputs, out, options = partly_doubtful
    (marked,) = (row for row in rows(out / "plots.csv") if row["doubtful"] == "1")
    assert marked["plot"] == "1" and marked["plant_cover"] and "not in the mask" in marked["note"]
    assert counted(out) == [8, 9, 9]
    kept = shutil.copytree(out, tmp_path / "kept")
    assert mmseg_crops.predict("green", inputs, kept, keep_doubtful=True, **options).segmented == 0
    assert counted(kept) == [9, 9, 9]


def test_the_field_in_the_report_follows_the_reader(partly_doubtful, browser, rows):
    out, problems = partly_doubtful[1], []
    page = browser.new_page()
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url)
    )
    page.goto((out / "report.html").as_uri())
    plots, table = (
        page.locator("#field-map .plot"),
        {(row["plot"], row["date"]): row for row in rows(out / "plots.csv")},
    )

    def fills():
        return plots.evaluate_all("all => all.map(plot => getComputedStyle(plot).fill)")

    by_cover = fills()
    assert len(set(by_cover)) > 5 and page.locator("#field-map path.doubtful").count() == 1
    page.select_option("#field-trait", label="NDVI")
    assert fills() != by_cover
    plots.nth(0).click()
    assert "Doubtful" in page.inner_text("#field-details")
    assert page.get_attribute("#field-picture image", "href").startswith("data:image/jpeg")
    plots.nth(4).click()
    page.select_option("#field-date", label=DAYS[0])
    assert not page.locator("#field-map path.doubtful").count()
    assert f"NDVI\t{float(table['5', DAYS[0]]['ndvi']):.4g}" in page.inner_text("#field-details")
    assert not problems


def test_a_label_stays_text_in_the_field(trial, tmp_path, rows, browser):
    plots_of(trial, tmp_path, rows, treatment="variety")
    page = browser.new_page()
    page.goto((tmp_path / "report.html").as_uri())
    page.locator("#field-map .plot").first.click()
    assert ATTACK in page.inner_text("#field-details") and page.title() == "Plant measurements"
