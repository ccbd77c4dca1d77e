"""The commands that lead from doubtful results to a model of the user's own."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from mmseg_crops.data.dataset import spread
from mmseg_crops.pipelines.result_store import ResultEntry

_TO_LABEL = 10


def labelling_advice(model: str, doubtful: Sequence[ResultEntry], bands: Sequence[str]) -> list[str]:
    """Return commands and comments. The photos to label are spread over all, since neighbours are alike."""
    photos, mosaics = (
        [entry.source for entry in doubtful if entry.kind == kind] for kind in ("photo", "mosaic")
    )
    if photos:
        lines, chosen = [], [_shown(photos[index]) for index in spread(len(photos), _TO_LABEL)]
    elif mosaics:
        flags = ["--count", str(_TO_LABEL), *(["--bands", ",".join(bands)] if bands else [])]
        lines, chosen = [_command("tiles", _shown(mosaics[0]), "tiles", *flags)], ["tiles"]
    else:
        return []
    return [
        *lines,
        _command(
            "predict", _shown(model) if os.sep in model else model, *chosen, "--labelme", "--out", "to_label"
        ),
        "# Correct to_label/labelme in LabelMe, and untick model_labelled on each photo.",
        _command("prepare", "to_label/labelme", "my_data"),
        _command("train", "fast", "--data", "my_data", "--work-dir", "my_model"),
    ]


def _shown(path: str) -> str:
    """A report is passed on, so it names no more of the user's folders than it must."""
    with suppress(ValueError):  # on another drive
        path = os.path.relpath(path)
    return f"./{path}" if path.startswith("-") else path


def _command(*words: str) -> str:
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["mmseg-crops", *words])
