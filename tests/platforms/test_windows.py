"""Windows' faults, brought about on any system."""

import errno
import os
import sys
import sysconfig
from types import SimpleNamespace

import pytest

import mmseg_crops
from mmseg_crops.core import files


def test_training_needs_no_visual_studio(monkeypatch, toy_config, toy_data, tmp_path):
    import setuptools  # noqa: F401  (provides distutils)
    from distutils.compilers.errors import PlatformError

    def initialize():
        raise PlatformError("Microsoft Visual C++ 14.0 or greater is required.")

    setting = sysconfig.get_config_var
    monkeypatch.setattr(sysconfig, "get_config_var", lambda name: None if name == "CC" else setting(name))
    monkeypatch.setattr("distutils.ccompiler.new_compiler", lambda: SimpleNamespace(initialize=initialize))
    assert mmseg_crops.train(toy_config, toy_data, tmp_path, iters=1).exists()
    text = next(tmp_path.glob("*/*.log")).read_text(encoding="utf-8")
    assert "Visual C++ 14.0" in text
    assert sys.version.split()[0] in text


@pytest.fixture
def refuse(monkeypatch):
    """Have `os.replace` refuse while `held(target, earlier_refusals)` is true."""
    replace, refusals = os.replace, []
    monkeypatch.setattr(files, "time", SimpleNamespace(sleep=lambda _: None))

    def start(held):
        def guarded(source, target):
            if held(target, refusals.count(source)):
                refusals.append(source)
                raise PermissionError(
                    errno.EACCES, "Access is denied", os.fspath(source), None, os.fspath(target)
                )
            replace(source, target)

        monkeypatch.setattr(os, "replace", guarded)
        return refusals

    return start


def test_every_refused_rename_is_tried_again(refuse, toy_config, toy_data, tmp_path):
    refusals = refuse(lambda target, earlier: earlier < 2)
    data = mmseg_crops.prepare(toy_data.parent / "photos", tmp_path / "data", split="60,20,20")
    model = mmseg_crops.train(toy_config, data.root, tmp_path / "run", iters=1)
    result = mmseg_crops.predict(model, data.root / "img_dir/test", tmp_path / "out", backend="torch")
    assert result.segmented == len(data.samples("test"))
    assert len(refusals) > 2 * 28
    assert not list(tmp_path.rglob(".draft-*"))


def test_a_table_that_stays_open_in_excel_is_named_and_kept(cli, refuse, toy_data, tmp_path):
    command = ["measure", toy_data / "ann_dir/test", "--out", tmp_path, "--overwrite"]
    assert cli(*command).code == 0
    before, held = (tmp_path / "plants.csv").read_bytes(), ["plants.csv"]
    refuse(lambda target, _: target.name in held)
    result = cli(*command)
    assert result.code == 1
    assert f"{tmp_path / 'plants.csv'}: Access is denied. Close any program" in result.text
    assert not list(tmp_path.rglob(".draft-*"))
    held.clear()
    assert cli(*command).code == 0
    assert (tmp_path / "plants.csv").read_bytes() == before


def test_onnx_runtimes_windows_telemetry_is_off_before_its_first_session(python, toy_run, tmp_path):
    code = """if True:
        import sys, mmseg_crops, onnxruntime as runtime
        session = runtime.InferenceSession
        runtime.disable_telemetry_events = lambda: print("off")
        runtime.InferenceSession = lambda *args, **options: print("session") or session(*args, **options)
        mmseg_crops.export(*sys.argv[1:])
    """
    assert python("-c", code, toy_run, tmp_path / "model.onnx").split()[:2] == ["off", "session"]
