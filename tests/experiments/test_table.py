import csv

import numpy as np
import pytest
from PIL import Image

import mmseg_crops
from mmseg_crops.data.synthetic import make_sample
from mmseg_crops.experiments.formats import latex, markdown
from mmseg_crops.experiments.papers import PAPERS
from mmseg_crops.experiments.rows import Result, score_rows


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    make_sample(folder / "photos", 6, (72, 72))
    return mmseg_crops.prepare(folder / "photos", folder / "data", split="50,20,30").root


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["config"]: row for row in csv.DictReader(file)}


def colours(path):
    return set(
        map(tuple, np.unique(np.asarray(Image.open(path).convert("RGB")).reshape(-1, 3), axis=0).tolist())
    )


def test_the_kale_table_end_to_end(cli, data, tmp_path):
    call = ["table", "kale", "--data", data, "--out", tmp_path, "--iters", 2, "--from-scratch"]
    assert "multiple of 32" in cli(*call, "--crop", 100).text
    done = cli(*call, "--size", 64, 64, "--crop", 64)
    assert done.code == 0
    assert done.text.count("at 64×64, in batches of 4 crops of 64×64") == 9
    assert "--size, --crop or model" in cli(*call).text
    assert len(rows(tmp_path / "complexity.csv")) == 9
    assert rows(tmp_path / "ablation.csv")["upernet_swin_cam"]["against"] == "upernet_swin"
    assert r"upernet\_swin\_cam\_arm" in (tmp_path / "comparison.tex").read_text()


def test_the_wucai_table_end_to_end_then_resumed_with_another_model(cli, data, toy_config, tmp_path):
    call = ["table", "wucai", "--data", data, "--out", tmp_path, "--iters", 2, "--size", 64, 64]
    assert cli(*call).text.count("seed 0") == 7
    scored = mmseg_crops.evaluate(tmp_path / "runs/segnet/seed0", data, backend="torch")
    assert float(rows(tmp_path / "comparison.csv")["segnet"]["mIoU"]) == pytest.approx(
        scored["mIoU"], abs=1e-3
    )

    again = cli(*call, "--also", toy_config, "--optimisers")
    assert again.text.count("seed 0") == 1 + 2
    assert "in batches of 4" in again.text  # the table's batch, not the extra config's own
    assert list(rows(tmp_path / "comparison.csv"))[-1] == "toy"
    assert {(128, 0, 0), (0, 128, 0)} <= colours(tmp_path / "predictions.png")  # the labels of leaf and bulb
    assert {(31, 119, 180), (255, 127, 14), (44, 160, 44)} <= colours(
        tmp_path / "optimisers.png"
    )  # three curves
    assert "other data, --iters, --size, --crop or model" in cli(*call, "--iters", 3).text


def result(ious):
    """Photos whose plant IoU is the given percentage."""
    return Result(np.array([[[[900, 0], [100 - iou, iou]] for iou in ious]]), 0, 0, 0)


def test_pairing_shows_a_small_steady_gain_but_not_a_lucky_scene():
    base = np.arange(40, 80)
    results = {
        "unet": result(base),
        "steady": result(base + 1),
        "lucky": result([*(base[:4] + 20), *base[4:]]),
    }
    bases = {"unet": None, "steady": "unet", "lucky": "unet"}
    plain, steady, lucky = score_rows(PAPERS["wucai"], bases, results, [str(i // 4) for i in range(40)])
    assert plain["plant IoU"] == pytest.approx(0.595)
    scene_means = base.reshape(10, 4).mean(1) / 100
    assert np.ptp(plain["plant IoU interval"]) == pytest.approx(
        2 * 1.96 * scene_means.std() / 10**0.5, rel=0.1
    )
    assert steady["paired interval"] == pytest.approx((0.01, 0.01))
    assert (steady["verdict"], lucky["verdict"]) == ("better", "cannot tell")
    assert lucky["difference"] > steady["difference"]


def test_names_stay_text():
    table = [{"config": "a|b_<c>%", "IoU": 0.5}]
    assert r"| a\|b_\<c\>% | 0.500 |" in markdown(table, "")
    assert r"a\textbar{}b\_\textless{}c\textgreater{}\% & 0.500 \\" in latex(table, "")
