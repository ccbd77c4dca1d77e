"""From points, boxes or outlines through training to counts, by every interface."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import rasterio
from mmengine.config import Config

import mmseg_crops
from mmseg_crops.core.errors import UsageError
from mmseg_crops.data.dataset import DataSet
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.resolve import resolve
from mmseg_crops.imaging.centres import read_centres
from mmseg_crops.imaging.video import write_video
from mmseg_crops.pipelines.model_loading import Model

SMALL = {"train_dataloader.dataset.pipeline.2.size": 64}
GRID = rasterio.Affine(0.01, 0, 5e5, 0, -0.01, 44e5)


@pytest.fixture(scope="module")
def data(tmp_path_factory, dots):
    made = {}
    for kind in ("point", "box", "outline"):
        root = tmp_path_factory.mktemp(kind)
        dots.write(root / "source", kind, 10)
        count = "seedling" if kind == "outline" else None
        options = dict(
            count=count, split="60,20,20", scenes=False, mm_per_px=10 if kind == "outline" else None
        )
        made[kind] = mmseg_crops.prepare(root / "source", root / "data", **options).root
    return made


def trained(data):
    options = dict(iters=150, batch=4, pretrained="none", cfg_options=SMALL)
    model = mmseg_crops.train("fast", data, data.with_name("run"), **options)
    onnx = mmseg_crops.export(model, data.with_name("model.onnx"), data=data).path
    return SimpleNamespace(data=data, photos=data.with_name("source"), run=model.parent, onnx=onnx)


@pytest.fixture(scope="module")
def boxes(data):
    return trained(data["box"])


@pytest.fixture(scope="module")
def outlines(data):
    return trained(data["outline"])


@pytest.fixture(params=["boxes", "outlines"])
def either(request):
    return request.getfixturevalue(request.param)


def places_in(table):
    return np.array([(float(row["x"]), float(row["y"])) for row in table])


def assert_same_plants(found, true, within=2):
    distances = np.linalg.norm(found[:, None] - true, axis=2)
    assert len(found) == len(true) and distances.min(0).max() < within


def test_eval_scores_the_counts_as_the_run_did(either, cli, tmp_path):
    files = "--json", tmp_path / "a.json", "--report", tmp_path / "a.html"
    assert (
        cli("eval", either.onnx, "--data", either.data, "--split", "val", "--match-px", 3, *files).code == 0
    )
    scores, own = (json.loads(p.read_text()) for p in (tmp_path / "a.json", either.run / "metrics.json"))
    entry = scores["counts"]["seedling"]
    assert (entry["F1"], entry["MAE"], entry["match_px"]) == (1, 0, 3) and entry["width_error"] < 0.1
    assert entry["counted"] == own["counts"]["seedling"]["counted"] and "F1" in entry["intervals"]
    assert (
        scores["mIoU"] > 0.85
        if DataSet.open(either.data).has_masks
        else scores["mIoU"] is own["mIoU"] is None
    )
    assert (
        "labelled," in (tmp_path / "a.html").read_text() and "F1" in (either.run / "report.html").read_text()
    )


def test_the_scripts_score_counts_from_the_shipped_config(either, python, repo, tmp_path):
    script = repo / "tools/test.py", "fast", either.run / "model.pth", "--data", either.data
    python(*script, "--work-dir", tmp_path)
    assert json.loads((tmp_path / "test_metrics.json").read_text())["counts"]["seedling"]["F1"] == 1


def test_a_model_without_masks_gives_counts_and_sizes_but_no_cover(boxes, dots, rows, tmp_path):
    mmseg_crops.predict(
        boxes.onnx, boxes.photos / "3.png", tmp_path, name_pattern=r"(?P<plot>\d)", mm_per_px=5
    )
    (image,), plants, (plot,) = (rows(tmp_path / f"{name}.csv") for name in ("images", "plants", "plots"))
    assert_same_plants(places_in(plants), dots.photo(3)[1])
    assert (image["count_method"], image["plant_count"]) == ("centres", str(len(plants)))
    assert float(plot["mean_width_cm"]) == pytest.approx(6, rel=0.1) and plants[0]["class"] == "seedling"
    for row in (image, plot, *plants):
        assert not any(
            text for name, text in row.items() if "cover" in name or "area_px" in name or "area_cm" in name
        )
    with pytest.raises(UsageError, match="learnt no masks"):
        mmseg_crops.load(boxes.onnx).predict(dots.photo(3)[0])
    with pytest.raises(UsageError, match="--no-split"):
        mmseg_crops.predict(boxes.onnx, boxes.photos / "3.png", tmp_path / "other", split=False)


def test_measure_repeats_predict_and_takes_corrected_centres(either, rows, tmp_path):
    mmseg_crops.predict(either.onnx, either.photos / "3.png", tmp_path / "a")
    mmseg_crops.measure(tmp_path / "a", tmp_path / "b", photos=either.photos)
    plants = rows(tmp_path / "a/plants.csv")
    assert plants == rows(tmp_path / "b/plants.csv") and len(plants) > 10
    if DataSet.open(either.data).has_masks:
        assert np.median([float(row["area_px"]) for row in plants]) == pytest.approx(125, rel=0.15)

    path = tmp_path / "a/masks/3.centres.json"
    content = json.loads(path.read_text())
    path.write_text(json.dumps(content | {"plants": content["plants"][2:]}))
    mmseg_crops.predict(either.onnx, either.photos / "3.png", tmp_path / "a", overwrite=True)
    assert len(rows(tmp_path / "a/plants.csv")) == len(plants) - 2
    path.unlink()
    mmseg_crops.predict(either.onnx, either.photos / "3.png", tmp_path / "a")
    assert rows(tmp_path / "a/plants.csv") == plants


def test_shards_count_each_plant_once(boxes, dots, rows, tmp_path):
    for shard in ("1/2", "2/2", None):
        mmseg_crops.predict(boxes.onnx, boxes.photos, tmp_path, shard=shard)
    assert len(rows(tmp_path / "plants.csv")) == sum(len(dots.photo(seed)[1]) for seed in range(10))


def test_a_mosaic_gives_a_count_for_each_plot(either, dots, draw, rows, tmp_path):
    rgb, places = dots.photo(77, (480, 720))
    corners = " ".join("{},{}".format(*GRID @ corner) for corner in ((0, 0), (720, 0), (720, 480), (0, 480)))
    mosaic = draw.geotiff(tmp_path / "field.tif", rgb, GRID, "EPSG:32632")
    mmseg_crops.predict(either.onnx, mosaic, tmp_path / "out", grid="1x3", corners=corners)
    assert_same_plants(places_in(rows(tmp_path / "out/plants.csv")), places)
    counts = [int(row["plant_count"]) for row in rows(tmp_path / "out/plots.csv")]
    assert counts == np.bincount((places[:, 0] // 240).astype(int)).tolist()
    features = json.loads((tmp_path / "out/plants.geojson").read_text())["features"]
    assert len(features) == len(places) and features[0]["properties"]["class"] == "seedling"


@pytest.mark.parametrize("shape", [(360, 480), (72, 96)])
def test_a_larger_or_smaller_cut_of_the_same_flight_keeps_its_scale(boxes, dots, shape):
    rgb, places = dots.photo(5, shape)
    assert_same_plants(mmseg_crops.load(boxes.onnx).locate(rgb)[:, 1:3], places)


def test_each_frame_of_a_video_is_counted(boxes, dots, rows, tmp_path):
    frames = [dots.photo(seed) for seed in range(3)]
    write_video(tmp_path / "walk.mp4", (rgb for rgb, _ in frames), 5)
    for segmented in (1, 0):
        assert mmseg_crops.predict(boxes.onnx, tmp_path / "walk.mp4", tmp_path / "out").segmented == segmented
    assert [int(row["plant_count"]) for row in rows(tmp_path / "out/images.csv")] == [
        len(p) for _, p in frames
    ]


def test_int8_counts_the_same(either, tmp_path):
    exported = mmseg_crops.export(either.run, tmp_path / "a.onnx", int8=True, data=either.data, max_loss=3)
    assert exported.count_change == {"seedling": 0}


def test_pre_labels_come_back_as_the_same_plants_with_no_flag(either, dots, tmp_path):
    mmseg_crops.predict(either.onnx, either.photos / "3.png", tmp_path / "out", labelme=True)
    again = mmseg_crops.prepare(tmp_path / "out/labelme", tmp_path / "data")
    assert (again.counted, again.has_masks) == ((1,), DataSet.open(either.data).has_masks)
    assert_same_plants(read_centres(again.samples("train")[0].mask).plants[:, 1:3], dots.photo(3)[1])


def test_a_model_that_does_not_count_is_scored_by_its_components(data):
    scores = mmseg_crops.evaluate("green", data["point"])
    assert scores["mIoU"] is None and scores["counts"]["vegetation"]["F1"] == 1


@pytest.mark.parametrize("config", ["fast", "wucai/unet_mbc_ema", "kale/upernet_swin_cam_arm"])
@pytest.mark.parametrize("kind", ["point", "outline"])
def test_the_shipped_models_get_the_head_and_train(data, tmp_path, config, kind):
    options = dict(iters=2, batch=2, pretrained="none", cfg_options=SMALL | {"val_cfg.try_tiles": False})
    model = mmseg_crops.train(config, data[kind], tmp_path, **options)
    dumped = Config.fromfile(next(tmp_path.glob("*.py")))
    head = dumped.model["decode_head" if kind == "point" else "auxiliary_head"]
    assert (head.type, head.sizes) == ("CentreHead", kind == "outline") and "centre_head" not in dumped
    assert Model(model).card.counting.size == pytest.approx(22 if kind == "point" else 13, abs=2)


def test_an_upstream_config_counts_when_asked_and_is_refused_without_masks(data, tmp_path):
    config = tmp_path / "own.py"
    config.write_text("_base_ = 'mmseg::fastscnn/fast_scnn_8xb4-160k_cityscapes-512x1024.py'\n")
    with pytest.raises(UsageError, match=r"centre_head\.type=CentreHead"):
        resolve(config, RunOptions(data["point"], tmp_path / "run"))
    asked = {"centre_head.type": "CentreHead", "centre_head.sigma": 5}
    heads = resolve(
        config, RunOptions(data["outline"], tmp_path / "run", cfg_options=asked)
    ).model.auxiliary_head
    assert [head.type for head in heads] == ["FCNHead", "FCNHead", "CentreHead"] and heads[2].sigma == 5
    without = resolve(
        "fast", RunOptions(data["outline"], tmp_path / "run", iters=9, cfg_options={"centre_head": None})
    )
    assert "auxiliary_head" not in without.model


def test_a_run_starts_from_a_model_with_other_heads_and_resumes(boxes, outlines, toy_data, tmp_path):
    options = dict(iters=2, batch=2, cfg_options=SMALL)
    for name, start, target in (
        ("a", boxes, outlines.data),
        ("b", outlines, boxes.data),
        ("c", outlines, toy_data),
    ):
        model = mmseg_crops.train("fast", target, tmp_path / name, init=start.run, **options)
        assert bool(Model(model).card.counting) == (name != "c")
    shutil.copytree(boxes.run, tmp_path / "resumed")
    mmseg_crops.train(
        "fast", boxes.data, tmp_path / "resumed", resume=True, iters=153, batch=4, cfg_options=SMALL
    )
    assert json.loads((tmp_path / "resumed/metrics.json").read_text())["step"] == 153
