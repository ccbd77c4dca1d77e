"""Loader workers, however they are started."""

import multiprocessing
import sys

import pytest
from torch.utils.data import DataLoader

from mmseg_crops.datasets import CropDataset
from mmseg_crops.engine import CropRunner
from mmseg_crops.engine.config.options import RunOptions
from mmseg_crops.engine.config.resolve import resolve


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("method", ["spawn"] if sys.platform == "win32" else ["fork", "forkserver", "spawn"])
def test_workers_fill_the_one_photo_cache(toy_data, method):
    dataset = CropDataset(toy_data)
    assert not any(dataset.cache.filled)
    loader = DataLoader(dataset, len(dataset), num_workers=1, collate_fn=len, multiprocessing_context=method)
    assert list(loader) == [len(dataset)]
    assert all(dataset.cache.filled)
    assert (dataset.cache[0] == CropDataset(toy_data).cache[0]).all()


def test_a_spawned_worker_opens_upstreams_data_set(toy_data):
    """Nothing that it is sent names the plugin."""
    from mmseg.datasets import BaseSegDataset

    prefix = dict(img_path="img_dir/val", seg_map_path="ann_dir/val")
    dataset = BaseSegDataset(data_root=str(toy_data), data_prefix=prefix, metainfo=dict(classes=("a", "b")))
    loader = DataLoader(dataset, 99, num_workers=1, collate_fn=len, multiprocessing_context="spawn")
    assert list(loader) == [len(list((toy_data / "img_dir/val").iterdir()))]


@pytest.mark.skipif(sys.platform == "win32", reason="has no fork")
def test_training_forks_its_workers_so_that_they_import_nothing(toy_config, toy_data, tmp_path):
    multiprocessing.set_start_method(None, force=True)
    CropRunner.from_resolved(resolve(toy_config, RunOptions(toy_data, tmp_path, iters=1)))
    assert multiprocessing.get_start_method() == "fork"
