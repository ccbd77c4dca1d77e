"""No command deletes or replaces a file that a person wrote or changed."""

import csv
import random
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mmseg_crops
from mmseg_crops.core import files, output_folder
from mmseg_crops.core.errors import CropsError, DataError, UsageError
from mmseg_crops.data.synthetic import make_sample
from mmseg_crops.imaging.video import write_video

STORED = Path(__file__).parents[1] / "stored" / "format_1"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def field(path, plants=3):
    rgb = np.full((60, 200, 3), (130, 100, 80), np.uint8)
    for plant in range(plants):
        rgb[20:40, 15 + 45 * plant :][:, :20] = 40, 130, 30
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(rgb).save(path)
    return rgb


def mine(path, text="mine"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file() and ".mmseg_crops" not in path.parts)
    return {path: path.read_bytes() for path in paths}


def counts(out="out"):
    with Path(out, "images.csv").open(encoding="utf-8-sig") as file:
        return {row["image"]: int(row["plant_count"]) for row in csv.DictReader(file)}


def erase_first_plant(path, mode="P"):
    with Image.open(path) as mask:
        mask.paste(0, (0, 0, 50, 60))
        if mode in ("1", "L"):
            mask = Image.fromarray(np.asarray(mask) * np.uint8(255 if mode == "1" else 1))
        mask.convert(mode).save(path)
    return Path(path).read_bytes()


def test_a_users_tables_stay_and_one_in_the_way_stops_the_run_before_any_work():
    field("photos/p1.png")
    for name in ("plots.csv", "summary.csv", "plants.geojson", "masks/notes.txt", "overlays/p1.jpg"):
        mine(f"out/{name}")
    before = contents("out")
    for overwrite in (False, True):
        with pytest.raises(UsageError, match=r"plots\.csv: is not on record") as refusal:
            mmseg_crops.predict("green", "photos", "out", name_pattern=r"(?P<plot>\d)", overwrite=overwrite)
        assert "--overwrite" not in str(refusal.value) and contents("out") == before
    mmseg_crops.predict("green", "photos", "out", overwrite=True)
    assert before.items() <= contents("out").items() and counts() == {"p1.png": 3}


@pytest.mark.parametrize("overwrite", [False, True])
def test_drawn_masks_are_not_predicted_over(overwrite):
    make_sample("made", 2, (64, 64))
    shutil.copytree("made", "set", ignore=shutil.ignore_patterns(".*"))
    field("a.png")
    mmseg_crops.predict("green", "a.png", "set")
    before = contents("set")
    with pytest.raises(UsageError, match=r"kale_000\.png"):
        mmseg_crops.predict("green", "set/images", "set", overwrite=overwrite)
    assert contents("set") == before


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA", "L", "1"])
def test_a_corrected_mask_is_kept_and_measured_again(mode):
    field("photos/a.png"), field("photos/b.png"), field("later/c.png", 1)
    mmseg_crops.predict("green", "photos", "out")
    corrected = erase_first_plant("out/masks/a.png", mode)
    mmseg_crops.predict("green", "later", "out")
    assert counts() == {"a.png": 2, "b.png": 3, "c.png": 1}
    assert mmseg_crops.predict("green", "photos", "out", scale=2, overwrite=True).segmented == 1
    assert counts() == {"a.png": 2, "b.png": 3} and Path("out/masks/a.png").read_bytes() == corrected


def test_a_correction_that_no_longer_fits_is_named():
    field("a.png")
    mmseg_crops.predict("green", "a.png", "out")
    Image.new("RGB", (200, 60), "#123456").save("out/masks/a.png")
    with pytest.raises(DataError, match=r"#123456 .* vegetation #00c800"):
        mmseg_crops.predict("green", "a.png", "out")
    with pytest.raises(UsageError, match="has been changed"):
        mmseg_crops.predict("seedling", "a.png", "out", overwrite=True)  # other classes
    field("a.png", 2)
    with pytest.raises(UsageError, match="has been changed"):
        mmseg_crops.predict("green", "a.png", "out", overwrite=True)


def test_a_corrected_frame_of_a_video_is_kept_and_measured_again():
    write_video(Path("a.mp4"), [field("a.png")] * 3, 10)
    mmseg_crops.predict("green", "a.mp4", "out")
    erase_first_plant("out/masks/a.mp4/000001.png")
    for overwrite in (False, True):
        mmseg_crops.predict("green", "a.mp4", "out", overwrite=overwrite)
        assert list(counts().values()) == [3, 2, 3]


def test_prepare_and_check_replace_nobodys_files(toy_data):
    for name in ("img_dir/train/only_copy.jpg", "dataset.json"):
        mine(path := f"theirs_{Path(name).stem}/{name}")
        with pytest.raises(UsageError, match="never replaced"):
            mmseg_crops.prepare(toy_data.parent / "photos", Path(path).parts[0], overwrite=True)
        assert list(contents(Path(path).parts[0]).values()) == [b"mine"]
    mine("photo.jpg")
    with pytest.raises(UsageError, match="never replaced"):
        mmseg_crops.check(toy_data, sheet="photo.jpg")
    assert Path("photo.jpg").read_text() == "mine"


def test_training_keeps_a_finished_model_and_a_users_config(toy_config, toy_data):
    mine("run/toy.py")
    mmseg_crops.train(toy_config, toy_data, "run", iters=1)
    assert Path("run/toy.py").read_text() == "mine" and "max_iters=1" in Path("run/toy_as_run.py").read_text()
    for name in ("last.pth", "report.html"):
        Path("run", name).unlink()
    with pytest.raises(UsageError, match=r"no last\.pth"):
        mmseg_crops.train(toy_config, toy_data, "run", iters=1, resume=True)
    mine("run/model.pth", "copied here from another run")
    with pytest.raises(UsageError, match=r"model\.pth: has been changed"):
        mmseg_crops.train(toy_config, toy_data, "run", iters=1, overwrite=True)


def test_scoring_does_not_save_its_masks_over_labels(python, repo, toy_run, toy_data):
    shutil.copytree(toy_data / "ann_dir/test", "labels")
    before, flags = contents("labels"), ["--work-dir", "scored", "--out", "labels"]
    text = python(repo / "tools/test.py", toy_run / "toy.py", toy_run / "model.pth", *flags, code=2)
    assert "never replaced" in text and contents("labels") == before


def test_the_demo_leaves_a_real_project_alone():
    field("a.png")
    mmseg_crops.predict("green", "a.png", "results")
    before = contents(".")
    with pytest.raises(UsageError, match="results exists"):
        mmseg_crops.demo(".", overwrite=True)
    assert contents(".") == before


def test_a_stopped_measure_runs_again(monkeypatch, toy_data):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("mmseg_crops.report.prediction.write_page", lambda *_, **__: 1 / 0)
        mmseg_crops.measure(toy_data, "out")
    assert Path("out/images.csv").exists()
    assert mmseg_crops.measure(toy_data, "out").images == 14


def test_a_limit_on_file_size_is_explained(python, toy_data):
    pytest.importorskip("resource")
    code = "import resource as r, mmseg_crops.cli as c; r.setrlimit(r.RLIMIT_FSIZE, (999, 999)); c.main()"
    text = python("-B", "-c", code, "prepare", toy_data.parent / "photos", "data", code=1)
    assert "data: a file is too large" in text and "Traceback" not in text and not Path("data").exists()


def test_nothing_in_the_folders_of_a_release_is_lost():
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    Image.new("L", Image.open("results/masks/kale_002.png").size).save("results/masks/kale_002.png")
    before, masks = contents("."), contents("results/masks")
    terms = dict(precision="f32", mm_per_px=2, overwrite=True)
    mmseg_crops.predict("model.onnx", "data/img_dir/test", "results", **terms)
    assert counts("results")["kale_002.jpg"] == 0 < counts("results")["kale_004.jpg"]
    with pytest.raises(UsageError, match="whether its masks were corrected"):
        mmseg_crops.predict("green", "data/img_dir/test", "results", overwrite=True)
    mmseg_crops.train("run/tiny.py", work_dir="run", iters=122, resume=True)
    make_sample("more", 2, (64, 64), seed=5)
    mmseg_crops.prepare("more", "data", add=True)
    assert contents("results/masks") == masks
    assert set(before.values()) <= set(contents(".").values())


class Stop(BaseException):
    pass


class Session:
    """A person who runs commands into one folder, stops them, and edits what is there."""

    NAMES = (
        "plots.csv images.csv report.html plants.geojson masks/p1.png masks/p2.png overlays/p1.jpg "
        "labelme/p1.json labelme/p2.png img_dir/train/p1.png ann_dir/val/p2.png dataset.json model.pth "
        "metrics.json toy.py contact_sheet.jpg scores.json marker.png records/a.record notes.txt"
    )
    #: The folder's own bookkeeping moves to a backup if it is edited. All else stays where it is.
    MOVABLE = ("dataset.json", "photos.json", ".record", ".progress", "last.pth")

    def __init__(self, seed, patch, toy_config, toy_data):
        self.rng, self.patch, self.config, self.data = random.Random(seed), patch, toy_config, toy_data
        self.own, self.finished = {}, 0
        for plants in (1, 2, 3):
            field(f"photos/p{plants}.png", plants)

    def edit(self):
        there = sorted(
            path for path in contents("out") if not any(p.startswith((".d", ".r")) for p in path.parts)
        )
        masks, roll = [path for path in there if path.parent.name == "masks"], self.rng.random()
        if roll < 0.3 and masks:
            Image.new("L", (200, 60)).save(
                path := self.rng.choice(masks), "PNG", dpi=(self.rng.random(),) * 2
            )
        elif roll < 0.55 and there:
            (path := self.rng.choice(there)).write_bytes(path.read_bytes() + b"\n")
        elif roll < 0.8:
            mine(path := Path("out", self.rng.choice(self.NAMES.split())), str(roll))
        else:  # as a message asks, or by changing a photo
            for path in list(self.own) if roll < 0.95 else ():
                path.unlink(missing_ok=True), self.own.pop(path)
            field("photos/p1.png", self.rng.randint(1, 4))
            return
        self.own[path] = path.read_bytes()

    def command(self):
        def maybe(**options):
            return {name: value for name, value in options.items() if self.rng.random() < 0.4}

        force, plots = dict(overwrite=self.rng.random() < 0.7), r"(?P<plot>\d)"
        inputs, source = self.rng.choice(["photos", "photos/p1.png"]), self.data.parent / "photos"
        flags = maybe(scale=0.5, labelme=True, name_pattern=plots) | self.rng.choice(
            [{}, {}, {"only": "masks"}, {"shard": "1/2"}]
        )
        going_on = self.rng.choice([force, {"resume": True}])
        commands = {
            lambda: mmseg_crops.predict("green", inputs, "out", **force, **flags): 10,
            lambda: mmseg_crops.measure(
                self.data / "ann_dir/test", "out", **force, **maybe(name_pattern=plots)
            ): 3,
            lambda: mmseg_crops.prepare(source, "out", scenes=False, **force, **maybe(add=True)): 3,
            lambda: mmseg_crops.train(self.config, self.data, "out", iters=1, **going_on): 1,
            lambda: mmseg_crops.check("out", scenes=False): 1,
            lambda: mmseg_crops.evaluate(
                "green", self.data, json="out/scores.json", report="out/report.html"
            ): 1,
            lambda: mmseg_crops.marker("out/marker.png", **force): 0.3,
        }
        left = self.rng.randrange(12) if self.rng.random() < 0.3 else None

        def rename(source, target):
            nonlocal left
            if left == 0:
                raise Stop
            left = left and left - 1
            files.rename(source, target)

        with self.patch.context() as patch, suppress(CropsError, Stop):
            patch.setattr(output_folder, "rename", rename)
            self.rng.choices(list(commands), commands.values())[0]()
            self.finished += 1

    def check(self):
        now = contents("out")
        for path, content in list(self.own.items()):
            if now.get(path) != content:
                assert any(part.endswith(self.MOVABLE) for part in path.parts), f"{path} is lost"
                moved = [at for at in now if at.parts[1].startswith("backup-") and now[at] == content]
                assert moved, f"{path} is lost"
                self.own[moved[0]] = self.own.pop(path)


@pytest.mark.parametrize("seed", range(12))
def test_no_sequence_of_commands_stops_and_edits_loses_a_file(monkeypatch, toy_config, toy_data, seed):
    session = Session(seed, monkeypatch, toy_config, toy_data)
    for _ in range(60):
        session.edit() if session.rng.random() < 0.4 else session.command()
        session.check()
    assert session.finished >= 5  # so refusals alone do not pass
