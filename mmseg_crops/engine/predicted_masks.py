"""The masks that a metric saves in its ``output_dir``. Upstream's would write over any file of that name."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mmengine.dist import get_dist_info

from mmseg_crops.core.folder_lock import shard_part
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.datasets.labelled_photos import samples_in


@contextmanager
def saving_through_drafts(loop: Any) -> Iterator[None]:
    """Have the metrics of a val or test loop write drafts, which take their places when it ends."""
    saving = [m for m in loop.evaluator.metrics if getattr(m, "output_dir", None)] if loop else []
    roots = [Path(metric.output_dir) for metric in saving]
    with ExitStack() as stack:
        places = {}
        for root in set(roots):
            folder = stack.enter_context(OutputFolder(root, shard_part(*get_dist_info())))
            folder.require_free(root / f"{s.photo.stem}.png" for s in samples_in(loop.dataloader.dataset))
            places[root] = folder, stack.enter_context(folder.scratch())
        for metric, root in zip(saving, roots, strict=True):
            stack.callback(setattr, metric, "output_dir", metric.output_dir)
            metric.output_dir = str(places[root][1])
        yield
        for root, (folder, scratch) in places.items():
            for draft in sorted(scratch.iterdir()):
                folder.move_in(draft, root / draft.name)
