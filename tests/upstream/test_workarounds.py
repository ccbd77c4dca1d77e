"""Each workaround gives the right result, and upstream's own models are untouched."""

import pickle
import sys
import textwrap
from importlib.metadata import version

import pytest
import torch
import torch.nn.functional as F

import mmseg_crops
from mmseg_crops import plugin  # noqa: F401
from mmseg_crops.core.errors import UsageError
from mmseg_crops.upstream import compiled_ops
from mmseg_crops.upstream.scripts import TOOLS

#: Records upstream's behaviour. Without the plugin it needs the bare minimum to be importable at all.
PROBE = """
import sys, types, importlib.machinery as m, importlib.util as u, torch
if sys.argv[1] == "plugin":
    import mmseg_crops.plugin
else:
    sys.meta_path[:] = [f for f in sys.meta_path if "mmseg_crops_import_hook" not in repr(f)]
    import mmcv, pkgutil
    mmcv.__version__, pkgutil.find_loader = "2.1.0", lambda name: None
if sys.argv[1] == "alone" and u.find_spec("mmcv._ext") is None:
    class Ops(types.ModuleType):
        def __getattr__(self, name):
            if name.startswith("__"): raise AttributeError(name)
    ops = sys.modules["mmcv._ext"] = Ops("mmcv._ext")
    ops.__spec__ = m.ModuleSpec("mmcv._ext", None)
import mmseg, pathlib
from mmseg.apis import init_model
from mmseg.registry import MODELS, DATASETS, TRANSFORMS
found = {"names": {n: c.__module__ for r in (MODELS, DATASETS, TRANSFORMS) for n, c in r.module_dict.items()}}
for name in sys.argv[3:]:
    torch.manual_seed(0)
    model = init_model(pathlib.Path(mmseg.__file__).parent / ".mim/configs" / name, device="cpu")
    with torch.no_grad():
        found[name] = model(torch.linspace(-2, 2, 3 * 64 * 64).view(1, 3, 64, 64))
assert ("mmseg_crops" in sys.modules) == (sys.argv[1] == "plugin")
torch.save(found, sys.argv[2])
"""
UPSTREAM_CONFIGS = [
    "pspnet/pspnet_r18-d8_4xb2-80k_cityscapes-512x1024.py",
    "emanet/emanet_r50-d8_4xb2-80k_cityscapes-512x1024.py",
    "swin/swin-tiny-patch4-window7-in1k-pre_upernet_8xb2-160k_ade20k-512x512.py",
]


def test_upstreams_models_and_names_are_the_same_with_the_plugin(python, tmp_path):
    for side in ("plugin", "alone"):
        python("-c", PROBE, side, tmp_path / side, *UPSTREAM_CONFIGS)
    ours, theirs = torch.load(tmp_path / "plugin"), torch.load(tmp_path / "alone")
    assert all(torch.equal(ours[name], theirs[name]) for name in UPSTREAM_CONFIGS)
    assert theirs["names"].items() < ours["names"].items()
    assert ours["names"]["CropEMAHead"].startswith("mmseg_crops.")


#: Without the installed import hook, as when the package is only on PYTHONPATH.
UNHOOKED = "import sys; sys.meta_path[:] = [f for f in sys.meta_path if 'import_hook' not in repr(f)]; "


@pytest.mark.parametrize("start", ["import mmseg.apis", UNHOOKED + "import mmseg_crops.plugin"])
def test_mmcv_2_2_and_a_python_without_find_loader_are_accepted(python, start):
    code = f"""{start}
import mmcv, pkgutil
from mmcv.utils.ext_loader import check_ops_exist
from mmengine.utils.dl_utils import mmcv_full_available
print(mmcv.__version__, check_ops_exist() == mmcv_full_available(), hasattr(pkgutil, "find_loader"))
"""
    assert python("-c", code).split()[:3] == [version("mmcv-lite"), "True", "False"]


def test_the_import_hook_loads_nothing_and_hides_no_other_refusal(python):
    assert python("-c", "import sys; print({'mmseg_crops', 'mmcv'} & set(sys.modules))").strip() == "set()"
    assert "MMCV==3.0.0" in python("-c", "import mmcv; mmcv.__version__ = '3.0.0'; import mmseg", code=1)


def test_a_compiled_op_explains_itself():
    from mmcv import ops

    if not isinstance(sys.modules[compiled_ops.NAME], compiled_ops._MissingOps):
        pytest.skip("the full mmcv is installed")
    with pytest.raises(UsageError, match="compiled op 'nms'"):
        ops.nms(torch.rand(2, 4), torch.rand(2), 0.5)


def test_class_weights_leave_ignored_pixels_out():
    from mmseg.models.losses import CrossEntropyLoss

    logits, target, weights = (
        torch.randn(2, 3, 4, 4),
        torch.tensor([0, 1, 2, 255]).repeat(2, 4, 1),
        [0.5, 2, 7],
    )
    loss = CrossEntropyLoss(class_weight=weights)(logits, target, ignore_index=255)
    torch.testing.assert_close(loss, F.cross_entropy(logits, target, torch.tensor(weights), ignore_index=255))


def test_upstreams_checkpoints_load_safely(tmp_path):
    from mmengine.logging import MessageHub
    from mmengine.runner.checkpoint import _load_checkpoint

    hub = MessageHub("checkpoint")
    hub.update_scalar("train/loss", 0.25)
    torch.save({"message_hub": hub.state_dict()}, tmp_path / "iter_1.pth")
    loaded = _load_checkpoint(str(tmp_path / "iter_1.pth"))
    assert loaded["message_hub"]["log_scalars"]["train/loss"].statistics("mean") == 0.25


def test_getattr_reaches_nothing_else(tmp_path):
    from mmengine.logging import HistoryBuffer

    class Reach:
        def __reduce__(self):
            return getattr, (HistoryBuffer, "__init__")

    torch.save(Reach(), tmp_path / "file.pth")
    with pytest.raises(pickle.UnpicklingError, match="no checkpoint needs"):
        torch.load(tmp_path / "file.pth")


@pytest.mark.parametrize(
    "bases",
    [
        "'mmseg::_base_/models/fcn_unet_s5-d16.py'",
        "'mmseg::unet/unet-s5-d16_fcn_4xb4-40k_drive-64x64.py'",
    ],
)
def test_a_config_on_upstreams_bases_trains_on_our_data(toy_data, tmp_path, bases):
    text = f"""
        _base_ = {bases}
        model = dict(
            backbone=dict(base_channels=2), decode_head=dict(in_channels=2),
            auxiliary_head=dict(in_channels=4)
        )
    """
    (tmp_path / "mine.py").write_text(textwrap.dedent(text))
    model = mmseg_crops.train(tmp_path / "mine.py", toy_data, tmp_path / "run", iters=2)
    assert mmseg_crops.load(model, backend="torch").classes == ("background", "leaf", "bulb")


def test_upstreams_scripts_train_and_test_the_dumped_config(python, toy_run, toy_data, tmp_path):
    """As on another machine: the work folder's config alone, with the data somewhere else."""
    text = (toy_run / "toy.py").read_text(encoding="utf-8")
    (tmp_path / "elsewhere").symlink_to(toy_data)
    text = text.replace(repr(str(toy_data)), "'elsewhere'")
    assert str(toy_run.parent) not in text
    (tmp_path / "toy.py").write_text(text, encoding="utf-8")
    python(TOOLS / "train.py", "toy.py", cwd=tmp_path, OMP_NUM_THREADS=str(torch.get_num_threads()))
    ours, theirs = (
        torch.load(run / "model.pth")["state_dict"] for run in (toy_run, tmp_path / "work_dirs/toy")
    )
    assert all(torch.equal(ours[key], theirs[key]) for key in ours)
    expected = mmseg_crops.evaluate(toy_run, toy_data, backend="torch")["mIoU"]
    assert f"mIoU: {expected:.3f}"[:-1] in python(
        TOOLS / "test.py", "toy.py", toy_run / "model.pth", cwd=tmp_path
    )


def test_a_plain_runner_trains_a_shipped_config(toy_config, toy_data, tmp_path):
    from mmengine import Config
    from mmengine.runner import Runner

    cfg = Config.fromfile(toy_config)
    options = {f"{split}_dataloader.dataset.data_root": str(toy_data) for split in ("train", "val")}
    options |= {"work_dir": str(tmp_path), "train_cfg.max_iters": 1, "model.decode_head.num_classes": 3}
    cfg.merge_from_dict(options)
    Runner.from_cfg(cfg).train()
    assert mmseg_crops.load(tmp_path, backend="torch").card.scale.working_shape == (512, 512)


def test_upstreams_inference_works_on_our_checkpoints(toy_run, toy_data):
    from mmseg.apis import inference_model, init_model

    from mmseg_crops.imaging.photos import read_photo

    photo = next((toy_data / "img_dir/test").iterdir())
    model = init_model(toy_run / "toy.py", str(toy_run / "model.pth"), device="cpu")
    theirs = inference_model(model, str(photo)).pred_sem_seg.data[0].numpy()
    assert model.dataset_meta["classes"] == ("background", "leaf", "bulb")
    assert (theirs == mmseg_crops.load(toy_run, backend="torch").predict(read_photo(photo))).mean() > 0.99
    assert theirs.any()


def test_building_a_data_set_collects_no_garbage(toy_data, monkeypatch):
    from mmseg_crops.datasets import CropDataset

    monkeypatch.setattr("gc.collect", lambda: pytest.fail("collected"))
    assert CropDataset(toy_data).data_list == []  # freed all the same


def test_the_inferencer_needs_only_the_weights(python, toy_run, toy_data):
    code = """
import sys
from mmseg.apis import MMSegInferencer
print("classes", sorted({*MMSegInferencer(weights=sys.argv[1])(sys.argv[2])["predictions"].ravel().tolist()}))
"""
    photo = min((toy_data / "img_dir/test").iterdir())
    assert "classes [0, 1" in python("-c", code, toy_run / "model.pth", photo)
