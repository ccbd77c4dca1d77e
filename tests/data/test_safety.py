import subprocess
import sys

import numpy as np
import pytest

KILLED_AT_RENAME = """
import os, sys
from mmseg_crops.api.prepare import prepare
rename, left = os.replace, [int(sys.argv[3])]
def replace(source, target):
    left[0] -= sys.argv[4] in str(source)
    return os._exit(9) if left[0] < 0 else rename(source, target)
os.replace = replace
prepare(sys.argv[1], sys.argv[2], scenes=False)
"""


def kill(folder, renames, inside):
    command = [sys.executable, "-c", KILLED_AT_RENAME, folder.src, folder.data, str(renames), inside]
    assert subprocess.run(command, check=False).returncode == 9


@pytest.fixture
def made(folder):
    for number in range(5):
        folder.labelme(str(number), folder.box("leaf"))
    folder.prepare()
    return folder


def test_a_kill_leaves_nothing_that_looks_finished(folder, cli):
    for number in range(5):
        folder.pair(str(number))
    kill(folder, 4, ".draft")
    assert not list(folder.data.rglob("dataset.json")) and cli("check", folder.data).code == 1
    folder.prepare()
    assert len(folder.splits) == 5 and list(folder.data.glob(".*")) == [folder.data / ".mmseg_crops"]


def test_a_kill_during_the_swap_loses_no_split(made):
    before = made.splits
    made.labelme("new", made.box("bulb"))
    kill(made, 1, ".ready")
    assert not (made.data / "dataset.json").exists()
    made.prepare("--seed", "5")
    assert before.items() < made.splits.items() and made.classes == ("background", "leaf", "bulb")


def test_another_source_needs_add_or_overwrite(made, new_folder):
    before, other = made.splits, new_folder()
    other.data = made.data
    other.labelme("0", other.box("bulb"), photo=False)
    other.photo("0.jpg", other.ground("another"))
    assert "--add" in other.prepare(code=2) and made.splits == before
    other.prepare("--add")
    assert before.items() < made.splits.items()
    assert made.result("0").max() == 1 and made.result("0_2").max() == 2
    other.photo("0.jpg", other.ground("a third"))
    other.prepare("--overwrite")
    assert list(made.splits) == ["0"] and made.classes == ("background", "bulb")


def test_a_corrected_typo_leaves_the_classes_with_overwrite(made):
    made.labelme("typo", made.box("laef"))
    made.prepare()
    before = made.splits
    made.prepare("--map", "laef=leaf", "--overwrite")
    assert made.classes == ("background", "leaf") and made.splits == before


def test_renumbering_and_edits_by_hand_are_not_lost_unasked(made):
    assert "--overwrite" in made.prepare("--classes", "background,bulb,leaf", code=2)
    mask = next(made.data.glob("ann_dir/train/*.png"))
    made.mask(mask, np.ones((48, 64), np.uint8))
    assert mask.name in made.prepare(code=2)
    assert made.result(mask.stem).all()


def test_other_files_and_inputs_are_left_alone(made, cli, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert cli("prepare", made.src, tmp_path).code == 2
    assert cli("prepare", made.src, tmp_path, "--overwrite").code == 0
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert cli("prepare", made.data, made.data, "--overwrite").code == 2
    assert cli("prepare", made.data / "img_dir", made.data, "--overwrite").code == 2


def test_a_data_set_inside_the_source_is_not_read(made):
    made.data = made.src / "out"
    made.prepare()
    assert "left out" not in made.prepare("--unlabelled", "background") and len(made.splits) == 5


@pytest.mark.parametrize(
    "flags",
    ["--split 70,20,20", "--split a", "--map leaf", "--group-by (", "--encoding klingon", "--priority x",
     "--classes a,A", "--format xml", "--mask-frame up", "--mm-per-px -1", "--unlabelled yes"],
)  # fmt: skip
def test_a_wrong_call_names_its_flag(made, flags):
    assert flags.split()[0] in made.prepare(*flags.split(), code=2)


def test_an_added_pre_label_never_replaces_a_checked_label(made, new_folder):
    before, guesses = made.splits, new_folder()
    guesses.data = made.data
    for stem in [*before, "new"]:
        guesses.labelme(stem, guesses.box("leaf", 0, 0, 3, 3), flags={"model_labelled": True})
    guesses.prepare("--add")
    assert made.splits == before | {"new": "train"}
    assert [made.result(stem).sum() for stem in [*before, "new"]] == [121] * 5 + [16]
