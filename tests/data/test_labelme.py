import base64
import io

import numpy as np
import pytest
from PIL import Image, ImageDraw


def embedded(pixels, kind="PNG"):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind)
    return base64.b64encode(buffer.getvalue()).decode()


def square():
    mask = np.zeros((48, 64), np.uint8)
    mask[10:21, 10:21] = 1
    return mask


CORNERS = [[10, 10], [20, 10], [20, 20], [10, 20]]


@pytest.mark.parametrize(
    "shape",
    [
        {"points": CORNERS},
        {"points": CORNERS, "shape_type": None, "flags": None, "group_id": 0, "kie_linking": []},
        {"points": [[20, 20], [10, 10]], "shape_type": "rectangle"},
        {"points": [[10, 20], [20, 10]], "shape_type": "rectangle"},
        {"points": CORNERS, "shape_type": "rectangle"},
        {"points": CORNERS, "shape_type": "oriented_rectangle"},
        {"points": CORNERS, "shape_type": "rotation", "direction": 0},
        {"points": [[10, 10], [20, 20]], "shape_type": "mask", "mask": embedded(np.ones((11, 11), bool))},
    ],
)
def test_a_square_of_ten_covers_121_pixels(folder, shape):
    folder.labelme("a", {"label": "leaf"} | shape, flags=None, unknown=1)
    folder.prepare("--count", "none")
    assert np.array_equal(folder.result("a"), square())


def test_shapes_land_where_pillow_draws_them_on_a_whole_canvas(folder):
    rng = np.random.default_rng(0)
    expected = {}
    for number, kind in enumerate(["polygon", "circle", "line", "linestrip", "point"] * 8):
        count = {"polygon": 7, "linestrip": 4, "point": 1}.get(kind, 2)
        points = [tuple(p) for p in (rng.uniform(0, 60, 2) + rng.uniform(-16, 16, (count, 2))).tolist()]
        canvas = Image.new("L", (64, 48))
        pen, (x, y) = ImageDraw.Draw(canvas), points[0]
        if kind == "polygon":
            pen.polygon(points, fill=1, outline=1)
        elif kind in ("line", "linestrip"):
            pen.line(points, fill=1, width=10)
        else:
            r = 5 if kind == "point" else np.hypot(x - points[1][0], y - points[1][1])
            pen.ellipse([x - r, y - r, x + r, y + r], fill=1, outline=1)
        expected[f"{kind}{number}"] = np.asarray(canvas)
        folder.labelme(f"{kind}{number}", {"label": "leaf", "shape_type": kind, "points": points})
    folder.prepare("--no-scenes")
    assert [stem for stem in expected if not np.array_equal(folder.result(stem), expected[stem])] == []


def test_the_zeros_of_a_mask_shape_erase_nothing(folder):
    corner = {"label": "leaf", "shape_type": "mask", "points": [[-2, -2], [27, 27]]}
    folder.labelme(
        "a", folder.box("leaf"), corner | {"mask": embedded(np.pad(np.ones((4, 4), np.uint8), (0, 26)))}
    )
    folder.prepare()
    assert folder.result("a").sum() == 121 + 4


def test_a_two_point_polygon_is_skipped_by_number(folder):
    folder.labelme("a", folder.box("leaf"), {"label": "leaf", "points": [[1, 1], [9, 9]]})
    assert "a.json: shape 2 (leaf) is skipped" in folder.prepare()
    assert np.array_equal(folder.result("a"), square())


def test_photos_are_found_by_path_by_stem_or_embedded(folder):
    leaf = folder.box("leaf")
    folder.photo("../outside/far.jpg")
    folder.labelme("labels/path", leaf, photo=False, imagePath="..\\..\\outside\\far.jpg")
    folder.photo("photos/moved.JPG")
    folder.labelme("labels/moved", leaf, photo=False, imagePath="D:\\old\\moved.jpg")
    folder.labelme("renamed", leaf, imagePath="other.jpg")
    folder.labelme("other", leaf)
    folder.labelme(
        "inside", leaf, photo=False, imageData=embedded(folder.ground("i"), "JPEG"), imageHeight=None
    )
    folder.labelme("lost", leaf, photo=False)
    folder.labelme("resized", leaf, imageHeight=96, imageWidth=128)
    text = folder.prepare(code=1)
    assert "lost.json: its photo 'lost.jpg' was not found" in text and "its labels are 128×96" in text
    assert set(folder.splits) == {"far", "moved", "renamed", "other", "inside"}
    (inside,) = folder.data.glob("img_dir/*/inside.jpg")
    assert inside.read_bytes() == base64.b64decode(embedded(folder.ground("i"), "JPEG"))


def test_an_embedded_photo_beats_a_namesake_that_shows_something_else(folder):
    folder.photo("elsewhere/a.jpg")
    folder.labelme("a", folder.box("leaf"), photo=False, imageData=embedded(folder.ground("labelled")))
    folder.prepare()
    assert np.array_equal(Image.open(folder.data / "img_dir/train/a.png"), folder.ground("labelled"))


@pytest.mark.parametrize(("encoding", "known"), [("utf-8", 1), ("utf-8-sig", 1), ("gbk", 0), ("utf-16", 0)])
def test_other_encodings_than_utf8_must_be_named(folder, encoding, known):
    folder.labelme("a", folder.box("叶球"), encoding=encoding)
    if not known:
        assert "--encoding" in folder.prepare(code=1)
    folder.prepare(*([] if known else ["--encoding", encoding]))
    assert folder.classes == ("background", "叶球")


def test_file_order_wins_but_nothing_vanishes(folder):
    folder.labelme("a", folder.box("head"), folder.box("leaf", 5, 5, 30, 30))
    folder.labelme("b", folder.box("head"), folder.box("leaf", 15, 5, 30, 30))
    assert "a.json: later shapes would hide shape 1" in folder.prepare()
    assert np.array_equal(folder.result("a") == 1, square()) and (folder.result("b") == 1).sum() == 55
    folder.prepare("--priority", "head")
    assert np.array_equal(folder.result("b") == 1, square())
    folder.prepare("--priority", "leaf,head")
    assert not (folder.result("a") == 1).any()


def test_holes_ignore_and_a_hole_that_is_filled_again(folder):
    leaf, hole = folder.box("leaf", 0, 0, 40, 40), folder.box("_background_")
    folder.labelme("a", leaf, hole, folder.box("__ignore__", 50, 0, 59, 9))
    folder.labelme("b", leaf, hole, folder.box("head", 9, 9, 21, 21))
    folder.prepare("--classes", "leaf,head")
    assert folder.classes == ("background", "leaf", "head")
    assert [(folder.result("a") == value).sum() for value in (1, 255)] == [41 * 41 - 121, 100]
    assert (folder.result("b") == 2).sum() == 169


def test_case_and_spaces_fold_and_numbers_are_asked_about(folder):
    folder.labelme(
        "a", folder.box("Leaf"), folder.box("leaf ", 30, 10, 40, 20), folder.box("leaf-2", 45, 10, 55, 20)
    )
    assert '--map "leaf-2=leaf"' in folder.prepare(code=1)
    folder.prepare("--map", "leaf-*=leaf")
    assert folder.classes == ("background", "leaf") and folder.result("a").sum() == 3 * 121


def test_a_label_outside_the_classes_is_not_dropped_silently(folder):
    folder.labelme("a", folder.box("leaf"), folder.box("laef"))
    assert "laef" in folder.prepare("--classes", "background,leaf", code=1)


def test_a_broken_file_does_not_make_its_photo_background(folder):
    folder.labelme("a", folder.box("leaf"))
    folder.photo("b.jpg")
    folder.path("b.json").write_text('{"shapes": [')
    assert "b.json: not valid JSON" in folder.prepare("--unlabelled", "background", code=1)
    assert list(folder.splits) == ["a"]


def test_the_image_path_does_not_choose_where_files_go(folder):
    folder.labelme(
        "a",
        folder.box("../x"),
        photo=False,
        imagePath="../../../x.jpg",
        imageData=embedded(folder.ground("a")),
    )
    folder.prepare()
    written = list(folder.src.parent.parent.rglob("x.*"))
    assert not written and list(folder.splits) == ["a"]


def test_labels_in_other_scripts_are_not_taken_for_garbled(folder):
    folder.labelme(
        "a", *(folder.box(label, 20 * n, 0, 20 * n + 9, 9) for n, label in enumerate(["Лист", "épi", "球"]))
    )
    folder.prepare()
    assert folder.classes == ("background", "épi", "лист", "球")
