import json

import numpy as np
import pyproj
import pytest
import shapely
from rasterio import Affine

from mmseg_crops.api.measure import measure
from mmseg_crops.core.errors import DataError, UsageError

CLASSES = "background,crop,weed"
EAST, NORTH = 500_000, 4_400_000
UTM = Affine(0.01, 0, EAST, 0, -0.01, NORTH)
TO_DEGREES = pyproj.Transformer.from_crs(32614, 4326, always_xy=True)
EARTH = pyproj.Geod(ellps="WGS84")


@pytest.fixture
def field(tmp_path, draw):
    """4 m by 2 m. Three plants stand in its west half and one in the east, whose last metre has no data."""
    mask = np.zeros((200, 400), np.uint8)
    for top, left in ((20, 20), (20, 120), (120, 170), (120, 240)):
        mask[top : top + 40, left : left + 40] = 1
    mask[95:105, 60:70], mask[50:60, 290:300], mask[:, 300:] = 2, 2, 255
    return draw.geotiff(tmp_path / "field.tif", mask, UTM, nodata=255)


def features(path):
    return json.loads(path.read_text(encoding="utf-8"))["features"]


def write_plots(path, properties, crs=None, degrees=False):
    halves = [shapely.box(EAST + x, NORTH - 2, EAST + x + 2, NORTH) for x in (0, 2)]
    if degrees:
        halves = shapely.transform(halves, TO_DEGREES.transform, interleaved=False)
    shapes = [
        dict(type="Feature", geometry=h.__geo_interface__, properties=p)
        for h, p in zip(halves, properties, strict=True)
    ]
    named = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    path.write_text(
        json.dumps({"type": "FeatureCollection", "features": shapes} | named), encoding="utf-8-sig"
    )
    return path


def test_plants_lie_in_longitude_and_latitude_and_borders_count_toward_nothing(field, tmp_path, rows):
    measure(field, tmp_path / "out", classes=CLASSES)
    plants = features(tmp_path / "out" / "plants.geojson")
    assert [plant["properties"]["area_cm2"] for plant in plants] == [1600] * 4
    assert plants[0]["geometry"]["coordinates"] == pytest.approx(
        TO_DEGREES.transform(EAST + 0.4, NORTH - 0.4), abs=1e-8
    )
    (image,) = rows(tmp_path / "out" / "images.csv")
    assert [float(image[name]) for name in ("area_m2", "cover_crop", "plants_per_m2")] == pytest.approx(
        [6, 0.64 / 6, 4 / 6]
    )


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32614", Affine(0.01, 0, EAST, 0, -0.025, NORTH)),
        ("EPSG:32614", Affine(0.008, 0.006, EAST, 0.006, -0.008, NORTH)),
        ("EPSG:4326", Affine(2e-7, 0, 10, 0, -2e-7, 60)),
        ("EPSG:2263", Affine(0.05, 0, 1e6, 0, -0.05, 2e5)),
        ("EPSG:3857", Affine(0.02, 0, 1e6, 0, -0.02, 8e6)),
    ],
    ids=["oblong pixels", "rotated", "degrees", "feet", "web mercator"],
)
def test_sizes_are_right_on_the_ground(tmp_path, draw, rows, crs, transform):
    mask = np.zeros((200, 200), np.uint8)
    mask[60:120, 50:150] = 1
    measure(draw.geotiff(tmp_path / "m.tif", mask, transform, crs), tmp_path / "out")
    corners = (
        np.array([[50, 60, 1], [150, 60, 1], [150, 120, 1], [50, 120, 1]])
        @ np.reshape(transform[:6], (2, 3)).T
    )
    lon, lat = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*corners.T)
    area, perimeter = EARTH.polygon_area_perimeter(lon, lat)
    (plant,) = rows(tmp_path / "out" / "plants.csv")
    assert float(plant["area_cm2"]) == pytest.approx(abs(area) * 1e4, rel=0.002)
    assert float(plant["perimeter_cm"]) == pytest.approx(perimeter * 100, rel=0.01)
    assert float(plant["longest_diameter_cm"]) == pytest.approx(
        EARTH.inv(lon[0], lat[0], lon[2], lat[2])[2] * 100, rel=0.01
    )


def test_a_plant_on_a_seam_is_listed_once(tmp_path, draw):
    mask = np.zeros((2100, 4200), np.uint8)
    mask[2020:2080, 4070:4130] = 1
    measure(draw.geotiff(tmp_path / "m.tif", mask, UTM, compress="deflate"), tmp_path / "out")
    assert [plant["properties"]["area_px"] for plant in features(tmp_path / "out" / "plants.geojson")] == [
        3600
    ]


@pytest.mark.parametrize("kind", ["0 and 255", "nodata 0", "float", "colour", "alpha photo"])
def test_masks_that_other_programs_write(tmp_path, draw, rows, kind):
    plant = np.zeros((100, 200), bool)
    plant[20:60, 20:70] = True
    photo, profile, values = None, {}, plant.astype(np.uint8)
    if kind == "0 and 255":
        values *= 255
    elif kind == "nodata 0":
        profile = {"nodata": 0}
    elif kind == "colour":
        values = values[..., None] * np.uint8([0, 255, 0])
    elif kind == "float":
        values, profile = np.where(np.arange(200) < 100, plant, -9999).astype(np.float32), {"nodata": -9999}
    else:
        rgba = np.full((100, 200, 4), 90, np.uint8)
        rgba[:, 100:, 3] = 0
        photo = draw.geotiff(tmp_path / "photo.tif", rgba, UTM, photometric="RGB", alpha="YES")
    measure(draw.geotiff(tmp_path / "m.tif", values, UTM, **profile), tmp_path / "out", photos=photo)
    (image,) = rows(tmp_path / "out" / "images.csv")
    assert (image["plant_count"], image["plant_cover"]) == (
        "1",
        "0.2" if kind in ("float", "alpha photo") else "0.1",
    )


def test_plants_that_are_also_no_data_are_refused(tmp_path, draw):
    mask = draw.geotiff(
        tmp_path / "m.tif", draw.disc(np.zeros((99, 99), np.uint8), 50, 50, 20, 255), UTM, nodata=255
    )
    with pytest.raises(DataError, match="--map 255=plant"):
        measure(mask, tmp_path / "out")
    assert measure(mask, tmp_path / "out", map=["255=plant"]).plants == 1


@pytest.mark.parametrize(
    "system",
    [dict(crs="urn:ogc:def:crs:EPSG::32614"), dict(degrees=True), dict(degrees=True, crs="EPSG:4326"), {}],
)
def test_plots_from_geojson_with_treatments(field, tmp_path, rows, system):
    plots = write_plots(
        tmp_path / "p.geojson", [{"fid": 1, "地块": "西"}, {"fid": 2, "地块": "东"}], **system
    )
    (tmp_path / "design.csv").write_text("plot,treatment\n西,N\n东,N\n", encoding="utf-8")
    measure(field, tmp_path / "out", classes=CLASSES, plots=plots, design=tmp_path / "design.csv")
    columns = ("plant_count", "area_m2", "plants_per_m2", "cover_crop", "mapped_share")
    found = {
        row["plot"]: [float(row[name]) for name in columns] for row in rows(tmp_path / "out" / "plots.csv")
    }
    # The third plant's centre is in the west, but a quarter of its leaves cover the east.
    assert found == {"西": [3, 4, 0.75, 0.11, 1], "东": [1, 2, 0.5, 0.1, 0.5]}
    assert [row["plot"] for row in rows(tmp_path / "out" / "plants.csv")] == ["西", "西", "西", "东"]
    count = next(row for row in rows(tmp_path / "out" / "summary.csv") if row["trait"] == "plant_count")
    assert (count["mean"], count["se"], count["n"]) == ("2", "1", "2")
    assert len(features(tmp_path / "out" / "plot_results.geojson")) == 2


def test_plot_id_picks_the_field(field, tmp_path, rows):
    plots = write_plots(tmp_path / "p.geojson", [{"code": "a", "entry": 11.0}, {"code": "b", "entry": 12.0}])
    with pytest.raises(UsageError, match=r"code, entry.*--plot-id"):
        measure(field, tmp_path / "out", classes=CLASSES, plots=plots)
    measure(field, tmp_path / "out", classes=CLASSES, plots=plots, plot_id="entry")
    assert [row["plot"] for row in rows(tmp_path / "out" / "plots.csv")] == ["11", "12"]


@pytest.mark.parametrize(
    "text", ["", "[]", '{"type": "FeatureCollection", "features": [{"geometry": {"type": "Blob"}}]}']
)
def test_bad_plot_files_are_named(field, tmp_path, text):
    (tmp_path / "p.geojson").write_text(text)
    with pytest.raises(DataError, match=r"p\.geojson: not readable as plots"):
        measure(field, tmp_path / "out", classes=CLASSES, plots=tmp_path / "p.geojson")


def test_a_grid_from_four_corners(field, tmp_path, rows):
    corners = [TO_DEGREES.transform(EAST + x, NORTH - y) for x, y in ((0, 0), (4, 0), (4, 2), (0, 2))]
    swapped = " ".join(f"{lat},{lon}" for lon, lat in corners)
    with pytest.raises(DataError, match="longitude before latitude"):
        measure(field, tmp_path / "out", classes=CLASSES, grid="2x4", corners=swapped)
    measure(
        field, tmp_path / "out", classes=CLASSES, grid="2x4", corners=" ".join(f"{x},{y}" for x, y in corners)
    )
    counts = {row["plot"]: row["plant_count"] for row in rows(tmp_path / "out" / "plots.csv")}
    assert counts == dict(R1C1="1", R1C2="1", R1C3="0", R1C4="", R2C1="0", R2C2="1", R2C3="1", R2C4="")


def test_a_closed_row_leaves_every_plot_that_it_crosses_without_a_count(tmp_path, draw, rows):
    mask = np.zeros((200, 400), np.uint8)
    mask[30:70, 10:390] = 1
    for x in (50, 130, 300):
        draw.disc(mask, x, 150, 20)
    corners = f"{EAST},{NORTH} {EAST + 4},{NORTH} {EAST + 4},{NORTH - 2} {EAST},{NORTH - 2}"
    measure(draw.geotiff(tmp_path / "m.tif", mask, UTM), tmp_path / "out", grid="2x2", corners=corners)
    plots = rows(tmp_path / "out" / "plots.csv")
    assert [(row["plant_count"], row["uncountable"]) for row in plots] == [
        ("", "1"),
        ("", "1"),
        ("2", "0"),
        ("1", "0"),
    ]
    assert plots[0]["plant_cover"] == "0.38"


@pytest.mark.parametrize("margin", [0, 0.2])
def test_spray_map(field, tmp_path, rows, margin):
    measure(field, tmp_path / "out", classes=CLASSES, spray_map="weed", spray_buffer=100 * margin)
    free = 0.01 + 0.4 * margin + np.pi * margin**2
    at_the_edge = 0.01 + 0.3 * margin + np.pi * margin**2 / 2
    (image,) = rows(tmp_path / "out" / "images.csv")
    assert float(image["spray_share"]) == pytest.approx((free + at_the_edge) / 6, rel=0.01)
    zones = [
        shapely.geometry.shape(zone["geometry"]) for zone in features(tmp_path / "out" / "spray_map.geojson")
    ]
    areas = sorted(EARTH.geometry_area_perimeter(zone)[0] for zone in zones)
    assert areas == pytest.approx([at_the_edge, free], rel=0.015)


def test_real_closed_rows_give_cover_and_no_count(cli, public_data, tmp_path, rows):
    assert cli("predict", "green", public_data / "formats" / "ortho", "--out", tmp_path / "out").code == 0
    (image,) = rows(tmp_path / "out" / "images.csv")
    assert (image["plant_count"], image["uncountable"], image["median_plant_area_px"]) == ("", "1", "")
    assert 0.2 < float(image["plant_cover"]) < 0.45


def test_a_mosaic_with_no_plants_has_its_row_and_empty_maps(tmp_path, draw, rows):
    bare = draw.geotiff(tmp_path / "m.tif", np.zeros((200, 400), np.uint8), UTM)
    corners = f"{EAST},{NORTH} {EAST + 4},{NORTH} {EAST + 4},{NORTH - 2} {EAST},{NORTH - 2}"
    measure(bare, tmp_path / "out", classes=CLASSES, spray_map="weed", grid="1x2", corners=corners)
    assert [(row["plant_count"], row["spray_share"]) for row in rows(tmp_path / "out" / "images.csv")] == [
        ("0", "0")
    ]
    assert [row["plant_count"] for row in rows(tmp_path / "out" / "plots.csv")] == ["0", "0"]
    assert (
        features(tmp_path / "out" / "plants.geojson")
        == features(tmp_path / "out" / "spray_map.geojson")
        == []
    )
