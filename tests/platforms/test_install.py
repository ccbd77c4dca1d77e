"""The Python version, the set-up, and what the package asks for."""

import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import requires
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from mmseg_crops.engine.config.reading import read_config, shipped_configs
from mmseg_crops.models import pretrained


@pytest.fixture
def version(repo):
    return (repo / ".python-version").read_text().strip()


def test_every_tool_has_the_one_python_version(repo, version):
    settings = tomllib.loads((repo / "pyproject.toml").read_text(encoding="utf-8"))
    assert re.fullmatch(r"3\.\d+", version)
    assert settings["project"]["requires-python"] == f">={version}"
    assert settings["tool"]["mypy"]["python_version"] == version
    assert settings["tool"]["ruff"]["target-version"] == "py" + version.replace(".", "")
    job = yaml.safe_load((repo / ".github/workflows/test.yml").read_text())["jobs"]["test"]
    assert {"python-version-file": ".python-version"} in [step.get("with") for step in job["steps"]]


@pytest.fixture
def make(repo, tmp_path):
    """Run `make setup` for a Python version, in a folder of its own."""
    if sys.platform == "win32" or not shutil.which("make"):
        pytest.skip("needs make and a POSIX shell")
    for name in ("Makefile", "pyproject.toml", "setup.py"):
        shutil.copy(repo / name, tmp_path)

    def run(version, *words):
        (tmp_path / ".python-version").write_text(f"{version}\n")
        done = subprocess.run(["make", "-s", "setup", *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode
        return done.stdout.splitlines()

    return run


@pytest.mark.parametrize("words", [[], [f"PYTHON={sys.executable}"]], ids=["missing", "another"])
def test_make_says_in_a_line_how_to_get_the_python(make, tmp_path, words):
    (line,) = make("3.99", *words)
    assert "uv python install 3.99" in line
    assert not (tmp_path / ".venv").exists()


def test_make_keeps_an_environment_of_another_python(make, tmp_path):
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/python").symlink_to(sys.executable)
    assert make("3.99") == [".venv is not of Python 3.99. Delete or rename it, and run make again."]
    assert (tmp_path / ".venv/bin/python").exists()


def test_every_library_has_a_lower_bound_and_test_tools_are_extras():
    wanted = [Requirement(line) for line in requires("mmseg_crops")]
    assert all(any(part.operator == ">=" for part in library.specifier) for library in wanted)
    needed = {library.name: library.specifier for library in wanted if library.marker is None}
    assert "scikit-image" not in needed
    assert "2024.6.0" not in needed["openvino"]
    assert "mmcv-lite" not in needed or "2.2.0" in needed["mmcv-lite"]


def test_the_install_page_names_what_cannot_install(repo):
    page = (repo / "docs/install.md").read_text(encoding="utf-8")
    assert all(words in page for words in ("Intel Mac", "No matching distribution found for onnxruntime"))


def test_hub_weights_are_asked_for_by_commit(monkeypatch):
    asked = []
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, revision: asked.append(revision))
    monkeypatch.setattr(
        "huggingface_hub.get_hf_file_metadata", lambda url, **_: asked.append(url.split("/")[-2])
    )
    monkeypatch.setattr(
        "huggingface_hub.hf_hub_download", lambda *_, revision: asked.append(revision) or "file"
    )
    names = {(read_config(config).model.get("init_cfg") or {}).get("name") for config in shipped_configs()}
    for name in names - {None}:
        pretrained.download(name)
    assert len(asked) == 3 * len(set(asked)) == 3 * 4
    assert all(re.fullmatch("[0-9a-f]{40}", revision) for revision in asked)
    pretrained.download("someone/weights@abc123")
    assert asked[-3:] == ["abc123"] * 3


def test_mim_finds_the_scripts_and_one_file_for_each_config(python):
    """It looks where the distribution's folder and its first top-level name lead."""
    code = """
from importlib.metadata import distribution
found = distribution("mmseg_crops")
print(found.locate_file(found.read_text("top_level.txt").splitlines()[0]))
"""
    root = Path(python("-I", "-c", code).strip())
    assert "--minutes" in python(root / ".mim/tools/train.py", "-h")
    names = [name for _, _, files in root.walk(follow_symlinks=True) for name in files]
    assert names.count("upernet_swin_cam_arm.py") == 1
