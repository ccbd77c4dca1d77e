"""Results that may be wrong are marked, and left out of means."""

import re
import shlex
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

import mmseg_crops
from mmseg_crops.data.synthetic import make_photo
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.imaging.photos import read_photo
from mmseg_crops.imaging.video import write_video
from mmseg_crops.inference.decoding import Decoder
from mmseg_crops.inference.predictor import Predictor
from mmseg_crops.inference.views import ArrayView

GREY_BLUE = (122, 143, 150)


def canopy(toy, seed=0):
    """Half of it is leaves that ``green`` misses."""
    rgb, _ = toy.discs((128, 192), seed)
    rgb[:64] = GREY_BLUE
    return rgb


def test_a_trained_model_knows_its_photos_from_others_in_both_its_files(toy_run, tmp_path):
    exported = mmseg_crops.export(toy_run, tmp_path / "model.onnx").path
    own = [make_photo((96, 128), np.random.default_rng(seed))[0] for seed in range(100, 110)]
    for model in (mmseg_crops.load(toy_run, backend="torch"), mmseg_crops.load(exported)):
        assert [model.doubt(rgb) for rgb in own] == [""] * 10
        assert model.doubt((0.8 * own[0]).astype(np.uint8)) == ""
        assert "colours" in model.doubt(own[0][..., ::-1])
        assert "sharpness" in model.doubt(cv2.GaussianBlur(own[0], (0, 0), 3))


def test_a_model_that_is_sure_of_a_wrong_mask_is_doubted(toy):
    class AllLeaf(toy.Backend):
        def __call__(self, tiles):
            return super().__call__(tiles) + np.float32([0, 999, 0])[:, None, None]

    rgb = toy.discs((96, 128), 20)[0]
    for card in (toy.card((96, 128)), replace(toy.card((96, 128)), seen=toy.seen((96, 128)))):
        found = Predictor(AllLeaf(), card).segment(ArrayView(rgb))
        assert found.confidence > 0.95 and "mask" in found.doubt.note
        assert not Predictor(toy.Backend(), card).doubt(rgb)


def test_tiles_leave_the_same_doubt_as_the_whole_and_no_data_leaves_none(toy):
    rgb, valid = toy.discs((500, 700))[0], np.ones((500, 700), bool)
    rgb[:100], valid[:100] = 0, False
    maps = []
    for window in ((512, 704), (96, 128)):
        card = replace(toy.card((500, 700), window=window), seen=toy.seen((96, 128)))
        decoder = Decoder(card, (500, 700), (500, 700))
        list(Predictor(toy.Backend(), card).stream(ArrayView(rgb, valid), (500, 700), decoder))
        doubt, by_cell = decoder.doubt()
        assert (
            not doubt.note
            and np.isnan(by_cell.cells[:4, :, 0]).all()
            and np.isfinite(by_cell.cells[4:]).all()
        )
        maps.append(by_cell.cells)
    np.testing.assert_allclose(*maps, atol=0.25)


@pytest.fixture
def trial(toy, tmp_path, monkeypatch):
    """Plot 1 has a sound and a doubtful photo, plot 2 a sound one, and plot 3 a doubtful one."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my photos").mkdir()
    for name in ("1_a", "1_b", "2_a", "3_b"):
        rgb = canopy(toy) if name.endswith("b") else toy.discs((128, 192))[0]
        Image.fromarray(rgb).save(f"my photos/{name}.png")
    (tmp_path / "design.csv").write_text("plot,treatment\n1,N\n2,N\n3,N\n")
    options = dict(design="design.csv", name_pattern=r"(?P<plot>\d)_")
    return lambda **more: mmseg_crops.predict("green", "my photos", "out", **options | more)


def test_a_doubtful_photo_stays_out_of_means_and_totals_unless_it_is_kept(trial, rows, tmp_path):
    def state():
        plots = [
            (row["images"], row["left_out"], row["doubtful"]) for row in rows(tmp_path / "out/plots.csv")
        ]
        (line,) = (row for row in rows(tmp_path / "out/summary.csv") if row["trait"] == "plant_cover")
        return plots, line["n"], line["left_out"]

    found, images = trial().findings, rows(tmp_path / "out/images.csv")
    assert [(row["doubtful"], bool(row["note"])) for row in images] == [("0", False), ("1", True)] * 2
    assert state() == ([("1", "1", "0"), ("1", "0", "0"), ("1", "0", "1")], "2", "1")
    assert found.plants == 2 * int(images[0]["plant_count"])
    assert trial(keep_doubtful=True).findings.plants == sum(int(row["plant_count"]) for row in images)
    assert state() == ([("2", "0", "0"), ("1", "0", "0"), ("1", "0", "1")], "3", "0")


def test_the_report_starts_with_the_doubtful_photos_and_a_command_that_runs(trial, cli, tmp_path):
    page = trial().findings.report.read_text(encoding="utf-8")
    assert (
        page.index("1_b.png") < page.index('class="totals"') < page.index("1_a.png")
        and str(tmp_path) not in page
    )
    command = re.search("<pre>mmseg-crops (.*)", page)[1].replace("&#39;", "'")
    assert cli(*shlex.split(command)).code == 0
    assert sorted(path.stem for path in tmp_path.glob("to_label/labelme/*.json")) == ["1_b", "3_b"]


def test_a_corrected_mask_is_no_longer_doubtful(trial, rows, tmp_path):
    mask = read_mask(path := trial().masks["3_b.png"]).copy()
    mask[:64] = 1
    Image.fromarray(mask).save(path)
    trial()
    assert [row["doubtful"] for row in rows(tmp_path / "out/images.csv")] == ["0", "1", "0", "0"]


def test_each_frame_of_a_video_is_judged(toy, rows, tmp_path):
    write_video(tmp_path / "a.mp4", [toy.discs((128, 192))[0], canopy(toy)], 5)
    mmseg_crops.predict("green", tmp_path / "a.mp4", tmp_path / "out")
    assert [row["doubtful"] for row in rows(tmp_path / "out/images.csv")] == ["0", "1"]


def test_seedling_doubts_wheat_and_not_its_own_photos_nor_many_of_them_in_one(public_data):
    model = mmseg_crops.load("seedling")
    own, wheat = (
        [read_photo(path) for path in sorted(public_data.glob(f"{name}/val/images/*"))[:16]]
        for name in ("cwf788", "wheat")
    )
    assert not any(map(model.doubt, own)) and sum(bool(model.doubt(rgb)) for rgb in wheat) >= 14
    wider = np.vstack([np.hstack(own[row : row + 4]) for row in range(0, 16, 4)])
    found = model.segment(ArrayView(wider))
    assert found.choice.working == wider.shape[:2] and not found.doubt.note
    assert model.doubt(cv2.resize(wider, (512, 384), interpolation=cv2.INTER_AREA))
