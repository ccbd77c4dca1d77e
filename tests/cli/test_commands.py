import csv
import re

from mmseg_crops import __version__
from mmseg_crops.cli import COMMANDS


def test_help_lists_every_command_and_loads_nothing_heavy(python):
    text = python("-X", "importtime", "-m", "mmseg_crops", "--help")
    assert all(re.search(rf"^  {name} ", text, re.M) for name in COMMANDS)
    assert not re.search(r"^  \w+ .*\.\.\.$", text, re.M)  # no summary is cut off
    imported = set(re.findall(r"\| +(\w+)$", text, re.M))
    assert "typer" in imported
    assert not imported & {"torch", "mmengine", "numpy", "cv2"}


def test_version(cli):
    assert cli("--version").text.split() == ["mmseg-crops", __version__]


def test_the_demo_ends_in_a_report_and_says_that_it_is_synthetic(cli, tmp_path):
    result = cli("demo", "--out", tmp_path, "--minutes", 0.05)
    assert result.code == 0
    assert "synthetic" in result.text
    assert "kale_007" in (tmp_path / "results/report.html").read_text(encoding="utf-8")
    with (tmp_path / "results/images.csv").open(encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == 8
    assert "treatment" in (tmp_path / "trial_results/anova.csv").read_text(encoding="utf-8")
    assert cli("demo", "--out", tmp_path).code == 2


def test_the_extending_page_works_as_written(python, repo, toy_data, tmp_path):
    page = (repo / "docs/extending.md").read_text(encoding="utf-8")
    for name, code in re.findall(r"```python\n# (\S+\.py)\n(.*?)```", page, re.S):
        (tmp_path / name).write_text(code.replace("path/to/mmseg_crops", repo.as_posix()))
    (tmp_path / "DATA").symlink_to(toy_data)
    train, score = (line.split()[1:] for line in re.findall(r"^mmseg-crops .*", page, re.M))
    # -P keeps the current folder off the module path, as the installed command does.
    command = ["-P", "-m", "mmseg_crops"]
    python(*command, *train[:-2], "--iters", 1, cwd=tmp_path)
    assert "--import my_blocks" in python(*command, *score[:-2], code=1, cwd=tmp_path)
    assert "mIoU" in python(*command, *score, "--backend", "torch", cwd=tmp_path)
