"""A point, a box, an outline or an id for each plant, in every format."""

import json
import shutil

import numpy as np
import pytest
import rasterio
from PIL import Image

import mmseg_crops
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.imaging.photos import upright

POINTS = [[1, 15, 12, 0, 0], [1, 45, 30, 0, 0]]
BOXES = [[1, 15, 12, 10, 8], [1, 45, 30, 20, 12]]


def near(rows, slack=0.51):
    return pytest.approx(np.array(rows, float), abs=slack)


def shape(kind, points, label="maize", **more):
    return {"label": label, "shape_type": kind, "points": points, **more}


def point(x, y, **more):
    return shape("point", [[x, y]], **more)


def write_labelme(folder, sized):
    folder.labelme(
        "a",
        *(
            shape("rectangle", [[x + w / 2, y - h / 2], [x - w / 2, y + h / 2]]) if sized else point(x, y)
            for _, x, y, w, h in BOXES
        ),
    )


def write_coco(folder, sized, entries=None):
    folder.photo("a.jpg")
    entries = entries or [
        {"bbox": [x - w / 2, y - h / 2, w, h], "segmentation": []} if sized else {"keypoints": [x, y, 2]}
        for _, x, y, w, h in BOXES
    ]
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 64, "height": 48}],
        "categories": [{"id": 1, "name": "maize"}, {"id": 2, "name": "weed"}],
        "annotations": [{"id": n, "image_id": 1, "category_id": 1} | own for n, own in enumerate(entries)],
    }
    folder.path("labels.json").write_text(json.dumps(content))


def write_yolo(folder, sized):
    folder.photo("images/a.jpg")
    lines = [f"0 {x / 64} {y / 48} {w / 64 * sized} {h / 48 * sized}" for _, x, y, w, h in BOXES]
    folder.path("labels/a.txt").write_text("\n".join(lines))
    folder.path("data.yaml").write_text("names: [maize]")


def write_voc(folder, _):
    folder.photo("JPEGImages/a.jpg")
    sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    boxes = (sides.format(x - w / 2, y - h / 2, x + w / 2, y + h / 2) for _, x, y, w, h in BOXES)
    objects = "".join(f"<object><name>maize</name><bndbox>{box}</bndbox></object>" for box in boxes)
    size = "<size><width>64</width><height>48</height></size>"
    folder.path("Annotations/a.xml").write_text(f"<annotation>{size}{objects}</annotation>")


def write_csv(folder, _):
    folder.photo("a.jpg")
    folder.path("a.csv").write_text("label,x,y\nmaize,15,12\nmaize,45,30\n")


@pytest.mark.parametrize(
    ("write", "sized"),
    [
        *((write, sized) for write in (write_labelme, write_coco, write_yolo) for sized in (False, True)),
        (write_voc, True),
        (write_csv, False),
    ],
)
def test_points_and_boxes_are_counted_unasked_and_give_no_mask(folder, write, sized):
    write(folder, sized)
    folder.prepare()
    dataset = DataSet.open(folder.data)
    assert (dataset.classes, dataset.counted, dataset.has_masks) == (("background", "maize"), (1,), False)
    assert folder.plants("a") == near(BOXES if sized else POINTS)
    assert not folder.result("a").any()


def test_a_set_without_plants_keeps_format_1(folder):
    folder.labelme("a", folder.box("leaf"))
    folder.prepare()
    assert json.loads((folder.data / "dataset.json").read_text())["format"] == 1
    assert "plants" not in (folder.data / "photos.json").read_text() and folder.centres("a") is None


@pytest.mark.parametrize(
    ("keypoints", "settings", "x"),
    [
        ("0.55 0.5 2 0.68 0.6 2", "kpt_shape: [2, 3]", 0.55),
        ("0.55 0.5 0.68 0.6", "kpt_shape: [2, 2]", 0.55),
        ("0.55 0.5 2 0.68 0.6 1", "", 0.55),
        ("0.55 0.5 2", "", 0.55),
        ("0 0 0 0.68 0.6 2", "kpt_shape: [2, 3]", 0.6),
    ],
)
def test_yolo_keypoints_give_the_centre_and_are_never_filled(folder, keypoints, settings, x):
    folder.photo("images/a.jpg")
    folder.path("labels/a.txt").write_text(f"0 0.6 0.5 0.25 0.25 {keypoints}")
    folder.path("data.yaml").write_text(f"{settings}\nnames: [seedling]")
    folder.prepare()
    assert folder.plants("a") == near([[1, 64 * x, 24, 16, 12]]) and not folder.result("a").any()


def test_lines_that_may_be_keypoints_or_outlines_are_refused(folder):
    folder.photo("images/a.jpg")
    folder.path("labels/a.txt").write_text("0 0.6 0.6 0.2 0.2 0.6 0.6 0.68 0.6")
    assert "kpt_shape: [2, 2]" in folder.prepare(code=1) and not folder.data.exists()


def test_outlines_are_plants_only_with_count_and_a_group_is_one(folder):
    left, right = (folder.box("maize", x, 10, x + 8, 20) | {"group_id": 3} for x in (4, 20))
    folder.labelme("a", left, right, folder.box("maize", 40, 30, 50, 40), folder.box("weed", 40, 2, 50, 9))
    folder.prepare()
    assert folder.centres("a") is None
    mask = folder.result("a")
    folder.prepare("--count", "Maize")
    assert folder.plants("a") == near([[1, 16, 15, 25, 11], [1, 45, 35, 11, 11]], 0)
    folder.prepare()  # an update remembers the flag
    assert np.array_equal(folder.result("a"), mask) and len(folder.plants("a")) == 2
    assert "no such class. There are maize, weed" in folder.prepare("--count", "bean", code=2)


def test_a_keypoint_is_the_centre_and_an_outline_around_points_no_further_plant(folder):
    stem = point(12, 18, label="stem", group_id=1)
    row = folder.box("maize", 2, 30, 60, 44)
    clicks = [point(10, 36), point(30, 36), point(30, 36)]
    folder.labelme("a", folder.box("maize") | {"group_id": 1}, stem, row, *clicks)
    folder.prepare("--count", "maize")
    assert folder.classes == ("background", "maize")
    assert folder.plants("a") == near([[1, 10, 36, 0, 0], [1, 12, 18, 11, 11], [1, 30, 36, 0, 0]], 0)


def test_a_pre_label_stays_counted_when_an_outline_is_added(folder):
    guessed = folder.box("maize") | {"flags": {"mask_only": True}}
    folder.labelme("a", guessed, point(15, 12), folder.box("maize", 40, 25, 50, 35), point(45, 30))
    folder.prepare()
    assert folder.plants("a")[:, :3] == near([row[:3] for row in POINTS]) and folder.result("a").sum() == 242


def test_a_class_of_outlines_and_points_says_how_to_count_it(folder):
    folder.labelme("a", folder.box("maize"), point(45, 30))
    assert "--count maize" in folder.prepare() and folder.centres("a") is None


def test_a_table_in_another_encoding_is_named(folder):
    folder.photo("a.jpg")
    folder.path("a.csv").write_text("label,x,y\n玉米,15,12\n", encoding="gbk")
    assert "--encoding" in folder.prepare(code=1)
    folder.prepare("--encoding", "gbk")
    assert folder.classes == ("background", "玉米")


def test_coco_outlines_take_their_keypoint_if_it_was_placed(folder):
    square = [[10, 10, 20, 10, 20, 20, 10, 20]]
    far = [[value + 24 for value in square[0]]]
    entries = [
        {"segmentation": square, "keypoints": [12, 18, 2]},
        {"segmentation": far, "keypoints": [0, 0, 0]},
    ]
    write_coco(folder, True, [*entries, {"segmentation": far, "category_id": 2, "keypoints": [40, 40, 2]}])
    folder.prepare("--count", "maize")
    assert folder.plants("a") == near([[1, 12, 18, 10, 10], [1, 38.5, 38.5, 10, 10]], 0)


def test_a_photo_with_only_points_teaches_no_soil_where_others_have_outlines(folder, cli, tmp_path):
    folder.labelme("a", folder.box("maize"))
    folder.labelme("b", point(30, 30), folder.box("weed"))
    folder.prepare("--count", "maize")
    assert set(np.unique(folder.result("b"))) == {2, 255} and set(np.unique(folder.result("a"))) == {0, 1}
    assert (folder.centres("a").lacks_outlines, folder.centres("b").lacks_outlines) == (False, True)


@pytest.mark.parametrize(
    "text",
    [
        " ,Label,X,Y\n1,a.jpg,15.000,12.000\n2,a.jpg:0002,45.000,30.000\n3,b.jpg,,\n",
        "image,x,y\na.jpg,15,12\na.jpg,45,30\nb.jpg,,\n",
        "\ufeffFilename;X;Y\r\nC:\\photos\\a.jpg;15,0;12\r\nA;45;30,0\r\nb;;\r\n\r\n",
        "y\tx\tphoto\tscore\n12\t15\ta\t1\n30\t45\ta\t1\n\t\tb\t\n",
    ],
)
def test_one_table_for_all_photos_as_people_save_it(folder, text):
    for name in ("a.jpg", "b.jpg", "unlabelled.jpg"):
        folder.photo(name)
    folder.path("points.csv").write_bytes(text.encode())
    folder.prepare("--count", "maize")
    assert folder.classes == ("background", "maize") and set(folder.splits) == {"a", "b"}
    assert folder.plants("a") == near(POINTS, 0) and not len(folder.plants("b"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n0.2,0.3\n", "not as fractions"),
        ("x,y\n500123.5,440012\n", "outside the photo"),
        ("x,y\n15,5,12,5\n", "line 2 has more cells"),
        ("x,y\n15,twelve\n", "line 2: '15', 'twelve' is no x and y"),
        ('x,y\n15,12\n"1,020",7\n', "may mark thousands"),
        ("15,12\n45,30\n", "has no columns x and y"),
    ],
)
def test_a_bad_table_costs_only_its_photo(folder, text, cause):
    write_csv(folder, False)
    folder.photo("b.jpg")
    folder.path("b.csv").write_text(text)
    printed = " ".join(folder.prepare(code=1).split())
    assert "b.csv" in printed and cause in printed and list(folder.splits) == ["a"]


@pytest.mark.parametrize("kind", ["8 bits", "16 bits", "colours"])
def test_each_id_of_a_mask_is_a_plant(folder, kind):
    values = {
        "8 bits": (1, 255, 1),
        "16 bits": (257, 60000, 257),
        "colours": ((9, 0, 0), (0, 9, 0), (9, 0, 0)),
    }
    folder.pair("a", ids := folder.ids(*values[kind], dtype=np.uint16 if kind == "16 bits" else np.uint8))
    folder.prepare("--instances", "beet")
    assert folder.classes == ("background", "beet")
    assert sorted(folder.plants("a").tolist()) == [[1, 18.5, 13.5, 10, 20], [1, 18.5, 13.5, 34, 20]]
    assert np.array_equal(folder.result("a"), ids.reshape(48, 64, -1).any(2))


def test_a_mask_may_hold_thousands_of_ids(folder):
    folder.pair("a", np.arange(48 * 64, dtype=np.uint16).reshape(48, 64))
    folder.prepare("--instances", "beet")
    assert len(folder.plants("a")) == 48 * 64 - 1


def test_instances_beside_class_masks_count_one_class(folder):
    folder.photo("train/images/a.png")
    folder.mask("train/semantics/a.png", folder.ids(1, 2, 3, dtype=np.uint16))
    folder.mask("train/plant_instances/a.png", folder.ids(301, 302, 303, dtype=np.uint16))
    folder.mask("train/leaf_instances/a.png", folder.ids(7, 7, 7, dtype=np.uint16))
    folder.prepare("--instances", "crop")
    assert folder.plants("a") == near([[1, 6.5, 13.5, 10, 20], [1, 30.5, 13.5, 10, 20]], 0)
    assert np.array_equal(folder.result("a"), folder.ids(1, 2, 1))


def test_class_masks_cannot_be_counted(folder):
    folder.pair("a")
    assert "--instances plant" in folder.prepare("--count", "plant", code=2)


@pytest.mark.parametrize("turn", range(2, 9))
def test_points_on_the_stored_pixels_turn_with_the_photo(folder, turn):
    folder.photo("a.jpg", turn=turn)
    folder.labelme("a", shape("rectangle", [[10, 8], [20, 12]]), photo=False)
    folder.prepare("--mask-frame", "stored")
    marked = np.zeros((48, 64), bool)
    marked[10, 15] = True
    ((y, x),) = np.argwhere(upright(marked, turn))
    assert folder.plants("a") == near([[1, x, y, *((4, 10) if turn >= 5 else (10, 4))]], 0)


def test_add_keeps_old_plants_and_refuses_to_invent_empty_ones(folder, new_folder, cli):
    write_labelme(folder, False)
    folder.prepare()
    more = new_folder()
    more.data = folder.data
    more.labelme("b", more.box("maize"))
    assert "--count maize" in more.prepare("--add", code=2)
    more.prepare("--add", "--count", "maize")
    assert folder.plants("a") == near(POINTS) and folder.centres("a").lacks_outlines
    assert DataSet.open(folder.data).has_masks

    outlined = new_folder()
    outlined.labelme("c", outlined.box("maize"))
    outlined.prepare()
    folder.data = outlined.data
    assert "no plants of maize to count" in " ".join(folder.prepare("--add", code=2).split())


def test_a_prepared_set_is_a_source_too(folder, cli, tmp_path):
    write_labelme(folder, True)
    folder.prepare()
    folder.src, folder.data = folder.data, tmp_path / "again"
    folder.prepare()
    assert folder.plants("a") == near(BOXES) and not DataSet.open(folder.data).has_masks


def test_check_draws_the_plants_and_misses_their_file(folder, cli, tmp_path):
    for stem in "abc":
        folder.labelme(f"{dict(a='train', b='val', c='test')[stem]}/{stem}", point(32, 24))
    folder.prepare()
    assert cli("check", folder.data, "--sheet", tmp_path / "sheet.jpg").code == 0
    sheet = np.asarray(Image.open(tmp_path / "sheet.jpg")).astype(int)
    assert sheet[28 + 22 : 28 + 27, 2 + 30 : 2 + 35].min(2).max() > 200  # the white rim of the dot
    (folder.data / "ann_dir/val/b.centres.json").unlink()
    checked = cli("check", folder.data)
    assert checked.code == 1 and "b.centres.json" in checked.text


def test_centres_that_were_edited_in_the_set_are_never_replaced(folder):
    write_labelme(folder, False)
    folder.prepare()
    path = folder.data / "ann_dir/train/a.centres.json"
    path.write_text(edited := path.read_text().replace("45.0", "44.0"))
    assert "a.centres.json" in folder.prepare("--overwrite", code=2) and path.read_text() == edited


@pytest.mark.parametrize("kind", ["json", "csv", "geojson"])
@pytest.mark.parametrize("mm_per_px", [None, 20])
def test_tiles_carry_a_mosaics_points(folder, draw, tmp_path, kind, mm_per_px):
    grid = rasterio.Affine(0.01, 0, 5e5, 0, -0.01, 44e5)
    mosaic = draw.geotiff(tmp_path / "field.tif", folder.ground("field", (256, 384)), grid)
    places = [(20, 30), (127.4, 64), (127.6, 200), (300, 250)]
    points = [{"type": "Point", "coordinates": grid @ (x + 0.5, y + 0.5)} for x, y in places]
    content = {
        "json": json.dumps({"shapes": [point(*place) for place in places]}),
        "csv": "x,y\n" + "".join(f"{x},{y}\n" for x, y in places),
        "geojson": json.dumps({"type": "FeatureCollection", "features": [{"geometry": p} for p in points]}),
    }
    (labels := mosaic.with_suffix(f".{kind}")).write_text(content[kind])
    shutil.rmtree(folder.src)
    mmseg_crops.tiles(
        mosaic, folder.src, size=64, mm_per_px=mm_per_px, labels=labels if kind == "geojson" else None
    )
    folder.prepare("--no-scenes")
    found = [
        (np.add(plant[1:3], [int(stem[-6:]), int(stem[-14:-8])]) + 0.5) * (mm_per_px or 10) / 10 - 0.5
        for stem in folder.splits
        for plant in folder.plants(stem)
    ]
    assert len(folder.splits) == (3 if mm_per_px else 4) and np.array(sorted(map(tuple, found))) == near(
        places, 0.02
    )


def test_an_outline_across_tiles_is_in_both_masks_and_counts_once(folder, draw, tmp_path):
    mosaic = draw.geotiff(
        tmp_path / "field.tif", folder.ground("field", (64, 128)), rasterio.Affine.scale(0.01)
    )
    mosaic.with_suffix(".json").write_text(json.dumps({"shapes": [folder.box("maize", 50, 10, 70, 20)]}))
    mmseg_crops.tiles(mosaic, folder.src, size=64)
    folder.prepare("--count", "maize", "--no-scenes")
    assert sorted((len(folder.plants(s)), folder.result(s).sum()) for s in folder.splits) == [
        (0, 77),
        (1, 154),
    ]
