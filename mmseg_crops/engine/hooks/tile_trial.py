"""The step after training: a model that saw only crops may do better in tiles than on whole photos."""

import copy
from pathlib import Path
from typing import Any

from mmengine.config import ConfigDict
from mmengine.dist import barrier, broadcast_object_list

from mmseg_crops.core.console import log
from mmseg_crops.core.output_folder import OutputFolder
from mmseg_crops.deploy.checkpoint.model_file import card_in, model_meta, weights_of
from mmseg_crops.deploy.checkpoint.pipeline import with_test_cfg, with_tiles
from mmseg_crops.engine import work_folder
from mmseg_crops.engine.hooks.run_history import quality
from mmseg_crops.engine.hooks.split_scores import SplitScores
from mmseg_crops.engine.model_checks import unwrap_model
from mmseg_crops.engine.run_card import crop_of
from mmseg_crops.inference.card import ModelCard
from mmseg_crops.models.tensor_file import read_tensor_file, write_tensor_file

#: Tiles cost about twice the time of a whole photo, so they must gain this much mIoU to be chosen.
TILES_MUST_GAIN = 0.003


def choose_tiles(
    runner: Any, folder: OutputFolder | None, recorded: dict[str, Any], best: dict[str, Any] | None
) -> tuple[dict[str, Any], SplitScores] | None:
    """Score ``model.pth`` in tiles. If they win, rewrite it and return its new scores.

    The choice becomes the ``test_cfg`` of the dumped config. ``recorded`` is what the model file says of the
    config, and ``best`` its scores so far. Only the main process has the ``folder``.
    """
    path, loop, crop = Path(runner.work_dir, work_folder.BEST), runner.train_loop, crop_of(runner.cfg)
    shared = [best]
    broadcast_object_list(shared)
    barrier()
    if not (best := shared[0]):
        return None
    content, won = read_tensor_file(path), None
    card = card_in(content, path)
    assert card is not None
    affordable = hasattr(loop, "plan") and loop.plan.tries_tiles(loop.clock)
    if crop and affordable and card.has_masks and card.window != crop:
        tiles = with_tiles(recorded["model"].get("test_cfg"), crop)
        summary, scores = _score(
            runner, content["state_dict"], with_test_cfg(card, tiles), tiles, best["images"]
        )
        if folder:
            log.info(
                "mIoU on val: %.4f so far, %.4f in tiles of %d×%d", best["mIoU"], summary["mIoU"], *crop[::-1]
            )
            if quality(summary) > quality(best) + TILES_MUST_GAIN:
                card = scores.counts.card if scores.counts else with_test_cfg(card, tiles)
                won = best | summary, scores
                model = recorded["model"] | {"test_cfg": tiles}
                folder.write(
                    path, write_tensor_file, content | {"meta": model_meta(recorded | {"model": model}, card)}
                )
    chosen = copy.deepcopy(runner.cfg)
    chosen.val_cfg.pop("try_tiles")
    chosen.model.test_cfg = with_tiles(chosen.model.get("test_cfg"), card.window, card.window_step)
    work_folder.dump_config(folder, chosen)
    return won


def _score(
    runner: Any, weights: dict[str, Any], card: ModelCard, test_cfg: dict[str, Any], photos: int
) -> tuple[dict[str, Any], SplitScores]:
    model, loop = unwrap_model(runner.model).eval(), runner.val_loop
    own_weights, own_cfg, scores = (
        weights_of(model),
        model.test_cfg,
        SplitScores(loop, "val", card, tune=True),
    )
    model.load_state_dict(weights)
    model.test_cfg = ConfigDict(test_cfg)
    with loop.on_part(photos):
        for batch in loop.dataloader:
            scores.add(loop.predict(batch))
        summary = scores.summary()
    model.load_state_dict(own_weights)
    model.test_cfg = own_cfg
    return summary, scores
