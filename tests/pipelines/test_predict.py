"""The ``predict`` command on folders. ``green`` stands in for a network wherever any model will do."""

import csv
import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmseg_crops.api.load import load
from mmseg_crops.api.predict import predict
from mmseg_crops.core.errors import DataError, UsageError
from mmseg_crops.imaging.masks import read_mask
from mmseg_crops.pipelines.inputs import find_inputs
from mmseg_crops.pipelines.predict_batch import PredictBatch

NAMES = ["a.png", "b.png", "c.jpg", "day2/a.png", "day2/田 1.png"]


def rows(out):
    with (out / "images.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row["image"]: row for row in csv.DictReader(file)}


def files(folder):
    return {
        p.relative_to(folder).as_posix(): p.read_bytes() for p in sorted(folder.rglob("*")) if p.is_file()
    }


def test_a_folder_gives_masks_overlays_tables_and_a_report(cli, disc_onnx, photos, toy, tmp_path):
    before, out = files(photos), tmp_path / "out"
    result = cli("predict", disc_onnx, photos, "--out", out, "--mm-per-px", 2)
    assert result.code == 0, result.text
    assert "Scale 1 (96×64 to 96×64), like the training photos" in result.text
    assert (read_mask(out / "masks/day2/田 1.png") == toy.discs(seed=4)[1]).mean() > 0.99
    assert {name: row["plant_count"] for name, row in rows(out).items()} == dict.fromkeys(NAMES, "2")
    assert all((out / name).is_file() for name in ("overlays/day2/a.jpg", "plants.csv", "report.html"))
    assert files(photos) == before


def test_green_finds_vegetation_and_nothing_in_bare_soil(toy):
    rgb, truth = toy.discs((600, 1100), radius=40)
    predictor = load("green")
    assert ((predictor.predict(rgb) == 1) == (truth == 1)).mean() > 0.98
    assert not predictor.predict(toy.discs((50, 50), radius=40)[0]).any()


def test_a_photos_mask_does_not_depend_on_its_company(disc_onnx, photos, tmp_path):
    together = predict(disc_onnx, photos, tmp_path / "all", only="masks").masks["b.png"]
    alone = predict(disc_onnx, photos / "b.png", tmp_path / "one", only="masks").masks["b.png"]
    assert together.read_bytes() == alone.read_bytes()
    assert sorted(path.name for path in (tmp_path / "one").glob("[!.]*")) == ["masks"]


def test_masks_are_upright_and_alpha_is_no_data(toy, tmp_path):
    rgb, truth = toy.discs()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(rgb)).save(tmp_path / "turned.png", exif=exif)
    Image.fromarray(np.dstack([rgb, np.broadcast_to(np.uint8(255) * (np.arange(96) < 50), (64, 96))])).save(
        tmp_path / "cut.png"
    )
    masks = predict(
        "green", [tmp_path / "turned.png", tmp_path / "cut.png"], tmp_path / "out", only="masks"
    ).masks
    assert ((read_mask(masks["turned.png"]) == 1) == (truth == 1)).mean() > 0.95
    assert ((read_mask(masks["cut.png"]) == 255) == (np.arange(96) >= 50)).all()


def test_bad_photos_are_listed_and_the_rest_finish(cli, photos, tmp_path):
    whole = (photos / "c.jpg").read_bytes()
    (photos / "cut.jpg").write_bytes(whole[: len(whole) * 2 // 3])
    (photos / "phone.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    (photos / "._a.png").write_bytes(b"junk")
    result = cli("predict", "green", photos, "--out", tmp_path / "out")
    assert result.code == 1
    assert "2 of 7 inputs failed" in result.text
    assert "cut.jpg" in result.text
    assert "phone.HEIC" in result.text
    assert len(files(tmp_path / "out/masks")) == 5
    assert list(rows(tmp_path / "out")) == NAMES


def test_a_photo_that_is_cut_short_later_loses_its_mask(photos, tmp_path):
    mask = predict("green", photos, tmp_path / "out").masks["b.png"]
    (photos / "b.png").write_bytes((photos / "b.png").read_bytes()[:2000])
    with pytest.raises(DataError, match=r"b\.png"):
        predict("green", photos, tmp_path / "out")
    assert not mask.exists()
    assert "b.png" not in rows(tmp_path / "out")


def test_a_full_disk_stops_the_run_and_leaves_no_partial_mask(cli, photos, tmp_path, monkeypatch):
    def half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)
    result = cli("predict", "green", photos, "--out", tmp_path / "out", "--only", "masks")
    assert (result.code, files(tmp_path / "out")) == (1, {})
    assert "the disk is full" in result.text


def test_a_stopped_run_resumes(photos, tmp_path, monkeypatch):
    run = PredictBatch.run

    def stop_at_day2(self, job):
        if job.source.name.startswith("day2"):
            raise KeyboardInterrupt
        run(self, job)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(PredictBatch, "run", stop_at_day2)
        predict("green", photos, tmp_path / "out")
    (tmp_path / "out/masks/.draft-0123456789ab-all.png").touch()  # as after a kill
    assert predict("green", photos, tmp_path / "out").segmented == 2
    assert len(files(tmp_path / "out/masks")) == 5
    predict("green", photos, tmp_path / "fresh")
    assert rows(tmp_path / "out") == rows(tmp_path / "fresh")


def test_a_changed_photo_is_done_again_whatever_its_size_and_date(toy, tmp_path):
    photo, (rgb, _) = tmp_path / "a.bmp", toy.discs()
    Image.fromarray(rgb).save(photo)
    before = photo.stat()
    assert read_mask(predict("green", photo, tmp_path / "out").masks["a.bmp"]).any()
    Image.fromarray(rgb * 0).save(photo)
    os.utime(photo, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not read_mask(predict("green", photo, tmp_path / "out").masks["a.bmp"]).any()
    assert rows(tmp_path / "out")["a.bmp"]["plant_count"] == "0"


def test_moved_photos_keep_their_masks_and_a_deleted_mask_is_made_again(photos, tmp_path):
    predict("green", photos, tmp_path / "out", only="masks").masks["a.png"].unlink()
    copy = shutil.copytree(photos, tmp_path / "copy")
    assert predict("green", copy, tmp_path / "out", only="masks").segmented == 1


def test_new_measuring_options_reuse_the_masks(photos, tmp_path):
    predict("green", photos, tmp_path / "out", only="masks")
    assert predict("green", photos, tmp_path / "out").segmented == 0
    assert predict("green", photos, tmp_path / "out", mm_per_px=2).segmented == 0
    predict("green", photos, tmp_path / "fresh", mm_per_px=2)
    assert (tmp_path / "out/plants.csv").read_bytes() == (tmp_path / "fresh/plants.csv").read_bytes()


def test_other_results_are_neither_kept_nor_replaced_unasked(disc_onnx, photos, tmp_path):
    out = tmp_path / "out"
    predict("green", photos, out)
    before = files(out)
    with pytest.raises(UsageError, match=r"another model.*--overwrite"):
        predict(disc_onnx, photos, out)
    with pytest.raises(UsageError, match="another --scale"):
        predict("green", photos, out, scale=0.5)
    with pytest.raises(UsageError, match="under the name of"):
        predict("green", photos / "day2/a.png", out)
    assert files(out) == before
    predict(disc_onnx, photos / "b.png", out, overwrite=True)
    assert (list(files(out / "masks")), list(rows(out))) == (["b.png"], ["b.png"])
    assert read_mask(out / "masks/b.png").max() == 2


def test_a_persons_own_masks_folder_is_safe(cli, photos, tmp_path):
    (tmp_path / "out/masks").mkdir(parents=True)
    (tmp_path / "out/masks/a.png").write_bytes(b"drawn")
    assert cli("predict", "green", photos, "--out", tmp_path / "out").code == 2
    assert files(tmp_path / "out") == {"masks/a.png": b"drawn"}


def test_a_later_call_adds_to_the_tables(photos, tmp_path):
    predict("green", photos / "a.png", tmp_path / "out")
    predict("green", photos / "b.png", tmp_path / "out")
    assert sorted(rows(tmp_path / "out")) == ["a.png", "b.png"]


@pytest.mark.parametrize("first", [0, 1])
def test_shards_share_no_file_and_merge_to_the_same_tables(photos, tmp_path, first):
    written = []
    for index in range(first, first + 3):
        predict("green", photos, tmp_path / f"part{index}", shard=f"{index}/3")
        written += files(tmp_path / f"part{index}")
        shutil.copytree(tmp_path / f"part{index}", tmp_path / "merged", dirs_exist_ok=True)
    assert len(written) == len(set(written))
    assert predict("green", photos, tmp_path / "merged").segmented == 0
    predict("green", photos, tmp_path / "whole")
    for table in ("images.csv", "plants.csv"):
        assert (tmp_path / "merged" / table).read_bytes() == (tmp_path / "whole" / table).read_bytes()


def test_shards_that_overwrite_spare_each_others_work(photos, tmp_path):
    predict("green", photos, tmp_path / "out", scale=0.5)
    for shard in ("1/2", "2/2"):
        predict("green", photos, tmp_path / "out", shard=shard, overwrite=True)
    assert predict("green", photos, tmp_path / "out").segmented == 0
    assert {float(row["scale"]) for row in rows(tmp_path / "out").values()} == {1}


def test_results_are_never_read_as_photos(photos):
    for out in ("first", "first", "second"):
        assert list(predict("green", photos, photos / out).masks) == NAMES
    for inside in (photos / "first", photos / "first/masks"):
        with pytest.raises(UsageError, match="where the results go"):
            predict("green", inside, photos / "first")


def test_no_two_inputs_share_an_output_name(tmp_path):
    for name in ("x/a.jpg", "x/a.png", "x/A.JPEG", "x/a.jpg.png", "x/b.v2.jpg", "y/a.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    sources = find_inputs([tmp_path / "x", tmp_path / "y", tmp_path / "x/a.jpg"], tmp_path / "out")
    assert [s.stem for s in sources] == ["x/A.JPEG", "x/a.jpg", "x/a.jpg~2", "x/a.png", "x/b.v2", "y/a"]
    sources = find_inputs([tmp_path / "x/a.jpg", tmp_path / "y/a.jpg"], tmp_path / "out")
    assert [s.name for s in sources] == ["x/a.jpg", "y/a.jpg"]


@pytest.mark.parametrize(
    "flags",
    ["--shard 3/2", "--shard 1", "--shard 0/0", "--scale 0", "--scale nan", "--scale 1e9", "--only plants",
     "--backend onnx", "--precision int8", "--plant-classes tree"],
)  # fmt: skip
def test_a_wrong_call_is_refused_before_any_work(cli, photos, tmp_path, flags):
    result = cli("predict", "green", photos, "--out", tmp_path / "out", *flags.split())
    assert result.code == 2
    assert flags.split()[0] in result.text
    assert not (tmp_path / "out").exists()
