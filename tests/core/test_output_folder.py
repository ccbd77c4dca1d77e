"""The owner of an output folder, by itself."""

import pytest

from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.files import write_text
from mmseg_crops.core.folder_lock import shard_part
from mmseg_crops.core.output_folder import HIDDEN, OutputFolder, State, file_part, output_file


def write(root, name, text, **options):
    with OutputFolder(root, **options) as folder:
        folder.write(root / name, write_text, text)
    return root / name


def test_only_a_file_as_we_left_it_is_replaced_or_deleted(tmp_path):
    ours, changed, restored = (write(tmp_path, f"sub/{name}", "first") for name in "abc")
    write(tmp_path, "sub/c", "second")
    changed.write_text("FIRST")
    restored.write_text("first")  # the user has put an earlier result back
    (foreign := tmp_path / "sub/d").write_text("mine")
    (link := tmp_path / "sub/e").symlink_to(ours)
    with OutputFolder(tmp_path) as folder:
        states = [folder.state(path) for path in (ours, changed, restored, foreign, link, tmp_path / "f")]
        assert [state.name for state in states] == [
            "OURS",
            "CHANGED",
            "CHANGED",
            "FOREIGN",
            "FOREIGN",
            "ABSENT",
        ]
        for path in (changed, restored, foreign, link):
            with pytest.raises(UsageError, match="never replaced"):
                folder.write(path, write_text, "new")
        folder.remove(tmp_path / "sub")
    assert sorted(path.name for path in (tmp_path / "sub").iterdir()) == list("bcde")
    assert [path.read_text() for path in (changed, restored, foreign)] == ["FIRST", "first", "mine"]


def test_a_file_that_is_edited_while_its_successor_is_written_stays(tmp_path):
    path = write(tmp_path, "a", "first")
    with OutputFolder(tmp_path) as folder, pytest.raises(UsageError), folder.writing(path) as draft:
        draft.write_text("second")
        path.write_text("edited")
    assert path.read_text() == "edited"


def test_an_adopted_file_moves_to_a_backup(tmp_path):
    (path := tmp_path / "a").write_text("old")
    with OutputFolder(tmp_path) as folder:
        folder.adopt([path])
    write(tmp_path, "a", "new")
    write(tmp_path, "a", "newer")
    assert [file.read_text() for file in tmp_path.glob("backup-*/*")] == ["old"]


@pytest.mark.parametrize(
    ("first", "second", "allowed"),
    [
        ("all", "all", False),
        ("all", shard_part(0, 2), False),
        (shard_part(0, 2), "all", False),
        (shard_part(0, 2), shard_part(0, 2), False),
        (shard_part(0, 2), shard_part(1, 3), False),
        (shard_part(0, 2), shard_part(1, 2), True),
        ("all", "file-0", True),
    ],
)
def test_commands_whose_files_overlap_take_turns(tmp_path, first, second, allowed):
    with OutputFolder(tmp_path, first) as folder, folder.writing(tmp_path / "a") as draft:
        draft.write_text("first")
        if allowed:
            write(tmp_path, "b", "second", part=second)
        else:
            with pytest.raises(UsageError, match="another command is writing"):
                OutputFolder(tmp_path, second)
    assert (tmp_path / "a").read_text() == "first"
    write(tmp_path, "c", "later", part=second)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_kill_around_the_rename_leaves_a_whole_file_that_is_ours(python, tmp_path, moment):
    path = write(tmp_path, "sub/a", "first")
    code = f"""if True:
        import os, sys, pathlib
        from mmseg_crops.core.output_folder import OutputFolder
        replace, root = os.replace, pathlib.Path(sys.argv[1])
        os.replace = lambda *paths: ({moment == "after"} and replace(*paths), os._exit(9))
        with OutputFolder(root) as folder, folder.scratch(), folder.writing(root / "sub/a") as draft:
            draft.write_text("second")
    """
    python("-c", code, tmp_path, code=9)
    (mine := tmp_path / ".draft-of-my-paper").write_text("mine")
    with OutputFolder(tmp_path) as folder:
        assert folder.state(path) is State.OURS
    assert path.read_text() == {"before": "first", "after": "second"}[moment]
    assert list(tmp_path.rglob(".draft-*")) == [mine]


def test_a_command_that_writes_one_file_owns_no_other(tmp_path):
    others = write(tmp_path, "metrics.json", "of a training run")
    with pytest.raises(UsageError), output_file(others, "scores"):
        pass
    for text in ("first", "second"):
        with output_file(tmp_path / "scores.json", "scores") as draft:
            draft.write_text(text)
    assert [path.read_text() for path in (others, tmp_path / "scores.json")] == [
        "of a training run",
        "second",
    ]


def test_a_damaged_manifest_loses_nothing_and_an_unused_folder_goes(tmp_path):
    path = write(tmp_path, "a", "first")
    (tmp_path / HIDDEN / "all.jsonl").write_bytes(b'\xff\n[1]\n{"a": 2}\n["../b", "0"]\n["a", "12')
    with OutputFolder(tmp_path) as folder:
        assert folder.state(path) is State.FOREIGN
    with OutputFolder(tmp_path / "new/deeper", file_part(path, "scores")):
        pass
    assert not (tmp_path / "new").exists()
