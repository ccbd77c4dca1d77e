import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from mmseg_crops.data.synthetic import make_photo, make_sample
from mmseg_crops.imaging.masks import default_palette, write_mask


def paletted(ids, colours):
    image = Image.fromarray(ids)
    image.putpalette(np.array(colours, np.uint8).tobytes())
    return image


def disc(tone, smooth):
    canvas = np.zeros((48, 64, *np.shape(tone)), np.uint8)
    return cv2.circle(canvas, (30, 22), 15, tone, -1, cv2.LINE_AA if smooth else cv2.LINE_8)


def test_0_and_255_are_two_classes(folder):
    folder.pair("a", folder.ids(255))
    folder.pair("b", folder.ids(0))
    assert "255 = plant" in folder.prepare()
    assert folder.classes == ("background", "plant")
    assert np.array_equal(folder.result("a"), folder.ids(1))


def test_255_beside_other_ids_is_ignore_in_every_file(folder):
    folder.pair("a", folder.ids(255))
    folder.pair("b", folder.ids(1, 2, 255))
    assert "255 = ignore" in folder.prepare("--classes", "soil,crop,weed")
    assert np.array_equal(folder.result("a"), folder.ids(255))
    assert np.array_equal(folder.result("b"), folder.ids(1, 2, 255))


def test_one_speck_does_not_turn_all_plants_into_ignore(folder):
    speckled = folder.ids(255)
    speckled[40, 40] = 1
    folder.pair("a", speckled)
    assert "value 1 (1 pixels)" in folder.prepare(code=1)
    folder.prepare("--map", "1=background")
    assert np.array_equal(folder.result("a"), folder.ids(1))


def test_our_own_masks_are_never_guessed_at(folder):
    folder.photo("images/a.jpg")
    write_mask(folder.path("masks/a.png"), folder.ids(255), ["soil", "Leaf", "head"], default_palette(3))
    folder.prepare()
    assert folder.classes == ("soil", "Leaf", "head")
    assert np.array_equal(folder.result("a"), folder.ids(255))


@pytest.mark.parametrize("on", [1, 255])
def test_every_mode_gives_the_same_ids(folder, on):
    grey = folder.ids(on)
    masks = {
        "grey": grey,
        "rgb": np.dstack([grey] * 3),
        "rgba": np.dstack([grey] * 3 + [np.full_like(grey, 255)]),
        "layer": np.dstack([np.full_like(grey, on)] * 3 + [folder.ids(255)]),
        "bit": grey > 0,
        "deep": grey.astype(np.uint16),
        "stretched": grey * np.uint16(257),
        "palette": paletted(folder.ids(1), [(0, 0, 0), (255, 255, 255)]),
    }
    for stem, mask in masks.items():
        folder.pair(stem, mask)
    folder.prepare()
    assert [stem for stem in masks if not np.array_equal(folder.result(stem), folder.ids(1))] == []


def test_a_palette_is_read_by_index_and_its_colours_elsewhere_follow(folder):
    colours = [(9, 9, 90), (200, 10, 10), (10, 90, 10)]
    folder.pair("a", paletted(folder.ids(2, 1), colours))
    folder.pair("b", np.array(colours, np.uint8)[folder.ids(1, 2)])
    folder.prepare("--classes", "background,leaf,bulb")
    assert np.array_equal(folder.result("a"), folder.ids(2, 1))
    assert np.array_equal(folder.result("b"), folder.ids(1, 2))


def test_palettes_that_contradict_each_other_are_refused(folder):
    folder.pair("a", paletted(folder.ids(1, 2), [(0, 0, 0), (255, 0, 0), (0, 255, 0)]))
    folder.pair("b", paletted(folder.ids(1), [(0, 0, 0), (0, 255, 0)]))
    assert '--map "#00ff00=' in folder.prepare(code=1)
    folder.prepare("--classes", "background,crop,weed", "--map", "#00ff00=crop", "--map", "#FF0000=weed")
    assert np.array_equal(folder.result("a"), folder.ids(2, 1))
    assert np.array_equal(folder.result("b"), folder.ids(1))


def test_colours_are_not_dealt_to_classes_by_guess(folder):
    folder.pair("a", folder.ids((255, 0, 0), (0, 255, 0)))
    assert '--map "#00ff00=CLASS" --map "#ff0000=CLASS"' in folder.prepare(
        "--classes", "soil,crop,weed", code=1
    )
    folder.prepare()
    assert folder.classes == ("background", "green", "red")


def test_names_beside_each_mask_decide(folder):
    for stem, names in (("a", "leaf\nbulb"), ("b", "bulb\nleaf")):
        folder.photo(f"{stem}_json/img.png")
        folder.photo(f"{stem}_json/label_viz.png")
        folder.mask(f"{stem}_json/label.png", paletted(folder.ids(1, 2), default_palette(3)))
        folder.path(f"{stem}_json/label_names.txt").write_text(f"_background_\n{names}\n")
    assert "left out" not in folder.prepare()
    assert folder.classes == ("background", "leaf", "bulb")
    assert np.array_equal(folder.result("a_json_img"), folder.ids(1, 2))
    assert np.array_equal(folder.result("b_json_img"), folder.ids(2, 1))


@pytest.mark.parametrize("tone", [255, (0, 255, 0), (128, 0, 0)])
def test_two_tone_masks_with_soft_edges_are_thresholded(folder, tone):
    folder.pair("smooth", disc(tone, smooth=True))
    folder.photo("images/lossy.jpg")
    folder.mask("masks/lossy.jpg", disc(tone, smooth=False), quality=70)
    assert "thresholded" in folder.prepare()
    assert len(folder.classes) == 2
    assert np.mean(folder.result("lossy") != disc(1, smooth=False)) < 0.01
    assert np.array_equal(folder.result("smooth"), disc(255, smooth=True) > 127)


@pytest.mark.parametrize("values", [(1, 2), (100, 255), ((255, 0, 0), (0, 255, 0))])
def test_a_jpeg_mask_of_more_tones_is_an_error(folder, values):
    folder.photo("images/a.jpg")
    folder.mask("masks/a.jpg", folder.ids(*values))
    assert "a.jpg: JPEG compression" in folder.prepare(code=1)


@pytest.mark.parametrize("flags", [(), ("--classes", "background,leaf,bulb")])
@pytest.mark.parametrize(("values", "stray"), [((1, 2), 38), ((1, 2), 256), ((1, 2), 257), ((255,), 38)])
def test_a_stray_value_is_named_and_never_wraps(folder, flags, values, stray):
    mask = folder.ids(*values, dtype=np.uint16)
    mask[40, 3:10] = stray
    folder.pair("a", mask)
    assert f"a.png: value {stray} (7 pixels)" in folder.prepare(*flags, code=1)
    assert not folder.data.exists()


def test_smoothed_colours_do_not_become_classes(folder):
    mask = folder.ids((255, 0, 0), (0, 255, 0))
    mask[24, 2:12] = (127, 0, 0)
    folder.pair("a", mask)
    assert "value #7f0000 (10 pixels)" in folder.prepare(code=1)


def test_untidy_names_are_all_paired(folder):
    pairs = {
        "a.JPG": "a_mask.png",
        "b.jpeg": "B.PNG",
        "c.png": "c.png",
        "x/d.jpg": "x/d.png",
        "y/d.jpg": "y/d.png",
    }
    pairs |= {"甘蓝 1.jpg": "甘蓝 1.png", "e.v2.jpg": "e.v2.jpg.png"}
    for number, (photo, mask) in enumerate(pairs.items()):
        folder.photo(f"images/{photo}")
        folder.mask(f"masks/{mask}", np.roll(folder.ids(1), number, 0))
    for junk in ("images/Thumbs.db", "images/._a.jpg", "masks/.DS_Store"):
        folder.path(junk).write_bytes(b"junk")
    folder.photo("images/lonely.jpg")
    folder.mask("masks/orphan.png", folder.ids(1))
    text = folder.prepare()
    assert "lonely.jpg" in text and "orphan.png" in text and "._a" not in text
    stems = ["a", "b", "c", "images_x_d", "images_y_d", "甘蓝 1", "e.v2"]
    assert set(folder.splits) == set(stems)
    for number, (stem, photo) in enumerate(zip(stems, pairs, strict=True)):
        assert np.array_equal(folder.result(stem), np.roll(folder.ids(1), number, 0))
        (copy,) = folder.data.glob(f"img_dir/*/{stem}.*")
        assert copy.read_bytes() == (folder.src / "images" / photo).read_bytes()


def test_a_mask_does_not_take_its_namesake_from_another_plot(folder):
    folder.pair("plot1/b")
    folder.pair("plot2/c")
    folder.photo("images/plot1/a.jpg")
    folder.mask("masks/plot2/a.png", folder.ids(1))
    folder.prepare()
    assert set(folder.splits) == {"b", "c"}


@pytest.mark.parametrize("mask", ["a_mask.png", "a.png", "../elsewhere/a.png"])
def test_masks_beside_the_photos_or_elsewhere(folder, mask):
    folder.photo("a.jpg")
    folder.mask(mask, folder.ids(1))
    folder.prepare(*(["--masks", folder.src.parent / "elsewhere"] if "/" in mask else []))
    assert list(folder.splits) == ["a"]


def test_bad_files_are_listed_and_the_rest_finish(folder):
    for stem in ("good", "cut"):
        folder.pair(stem)
    folder.pair("small", folder.ids(1, shape=(24, 32)))
    folder.path("images/camera.NEF").write_bytes(b"\0\0\0\x18ftypheic")
    folder.path("images/cut.jpg").write_bytes(folder.path("images/cut.jpg").read_bytes()[:-900])
    text = folder.prepare(code=1)
    assert "camera.NEF: NEF photos cannot be read. Convert" in text and "cut.jpg: not a readable" in text
    assert "small.png: its labels are 32×24" in text and "small.jpg is 64×48" in text
    assert list(folder.splits) == ["good"]


def test_unlabelled_photos_can_be_declared_background(folder):
    folder.pair("a")
    folder.photo("images/soil.jpg")
    folder.prepare("--unlabelled", "background")
    assert not folder.result("soil").any() and folder.result("a").any()


def test_transparent_pixels_are_ignored(folder):
    folder.photo("images/a.png", np.dstack([folder.ground("a"), 255 - folder.ids(0, 255)]))
    folder.mask("masks/a.png", folder.ids(1))
    folder.prepare()
    assert np.array_equal(folder.result("a"), folder.ids(1, 255))


@pytest.mark.parametrize("turn", range(2, 9))
def test_masks_fit_the_photo_as_shown_or_the_error_names_the_flag(new_folder, turn):
    rgb, stored = make_photo((96, 128), np.random.default_rng(3))
    marked = Image.fromarray(stored)
    marked.getexif()[0x0112] = turn
    shown = np.asarray(ImageOps.exif_transpose(marked))
    for mask, flags in ((shown, ()), (stored, ("--mask-frame", "stored"))):
        folder = new_folder()
        folder.photo("images/a.jpg", rgb, turn)
        folder.mask("masks/a.png", mask)
        if flags:
            assert "--mask-frame stored" in folder.prepare(code=1)
            assert not folder.data.exists()
        folder.prepare(*flags)
        assert np.array_equal(folder.result("a"), shown)


def test_voc_keeps_its_lists_names_and_void(folder):
    for stem, split in (("a", "train"), ("b", "val"), ("c", "test")):
        folder.photo(f"JPEGImages/{stem}.jpg")
        folder.mask(
            f"SegmentationClass/{stem}.png", folder.ids((61, 245, 61), (250, 50, 83), (224, 224, 192))
        )
        folder.mask(f"SegmentationObject/{stem}.png", folder.ids(1, 2))
        folder.path(f"ImageSets/Segmentation/{split}.txt").write_text(f"{stem}\r\n")
    labelmap = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nweed:250,50,83::\ncrop:61,245,61::\n"
    folder.path("labelmap.txt").write_text(labelmap)
    assert "Pascal VOC" in folder.prepare()
    assert folder.splits == {"a": "train", "b": "val", "c": "test"}
    assert folder.classes == ("background", "weed", "crop")
    assert np.array_equal(folder.result("a"), folder.ids(2, 1, 255))


def test_generated_samples_repeat_and_prepare(folder, tmp_path):
    for place in (folder.src, tmp_path):
        make_sample(place, 6, (64, 96), seed=1)
    assert (tmp_path / "images/kale_005.jpg").read_bytes() == (
        folder.src / "images/kale_005.jpg"
    ).read_bytes()
    assert "Warning" not in folder.prepare()
    assert folder.classes == ("background", "leaf", "bulb")
    assert set(folder.splits.values()) == {"train", "val", "test"}


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("img_dir/{}/a{}.jpg", "ann_dir/{}/a{}.png"),
        ("images/{}/a{}.jpg", "annotations/{}/a{}.png"),
        ("{}_images/img_{}.jpg", "{}_masks/mask_{}.png"),
        ("{}/a{}.jpg", "{}label/a{}.png"),
        ("{}/a{}.jpg", "{}/a{}_mask.png"),
    ],
)
def test_the_usual_layouts_keep_their_splits(folder, photo, mask):
    for number, split in enumerate(("train", "validation", "test")):
        folder.photo(photo.format(split, number))
        folder.mask(mask.format(split, number), folder.ids(1))
    folder.prepare()
    assert {stem[-1]: split for stem, split in folder.splits.items()} == {
        "0": "train",
        "1": "val",
        "2": "test",
    }


def test_roboflows_list_names_the_ids(folder):
    folder.photo("a.jpg")
    folder.mask("a_mask.png", folder.ids(2, 1))
    folder.path("_classes.csv").write_text("Pixel Value, Class\n0, soil\n1, weed\n2, crop\n")
    folder.prepare()
    assert folder.classes == ("soil", "weed", "crop")
    assert np.array_equal(folder.result("a"), folder.ids(2, 1))
