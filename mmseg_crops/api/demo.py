"""``demo``: the whole flow, offline, on generated photos."""

from pathlib import Path

from mmseg_crops.api.predict import predict
from mmseg_crops.api.prepare import prepare
from mmseg_crops.api.train import train
from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.files import write_text
from mmseg_crops.core.output_folder import OutputFolder, State, file_part
from mmseg_crops.data.synthetic import make_sample

_SHAPE = (288, 384)
_NOTE = "DEMO.txt"


def demo(out: str | Path = "demo", *, minutes: float = 1.0, overwrite: bool = False) -> Path:
    """Generate labelled photos, train on them for ``minutes``, measure new ones, and return the report."""
    out = Path(out)
    labelled, field, data, run, results = parts = [
        out / n for n in ("labelled", "field", "data", "run", "results")
    ]
    with OutputFolder(out, file_part(note := out / _NOTE, "demo")) as folder:
        if taken := [part for part in parts if part.exists()]:
            if folder.state(note) is not State.OURS:  # a real run's model and results are ours too
                raise UsageError(
                    f"{taken[0]} exists, and is not on record as a demo's. Choose another --out."
                )
            if not overwrite:
                raise UsageError(f"{out} holds a demo. Replace it with --overwrite, or choose another --out.")
        names = ", ".join(part.name for part in parts)
        folder.write(
            note, write_text, f"`mmseg-crops demo` made these folders from synthetic photos: {names}.\n"
        )

    log.info(
        "1/4 Generating kale-like photos. They are synthetic: they show the workflow, not field accuracy."
    )
    make_sample(labelled, 40, _SHAPE, seed=0)
    make_sample(field, 8, _SHAPE, seed=1)
    log.info("\n2/4 mmseg-crops prepare %s %s", labelled, data)
    prepare(labelled, data, overwrite=overwrite)
    flags = f"--data {data} --work-dir {run} --pretrained none --minutes {minutes:g}"
    log.info("\n3/4 mmseg-crops train fast %s", flags)
    small_crops = {"train_dataloader.dataset.pipeline.2.size": 128}
    train("fast", data, run, minutes=minutes, pretrained="none", overwrite=overwrite, cfg_options=small_crops)
    log.info("\n4/4 mmseg-crops predict %s %s --out %s", run, field / "images", results)
    predict(run, [field / "images"], results, overwrite=overwrite)
    log.info("\nOpen %s. Its photos are synthetic.", results / "report.html")
    return results / "report.html"
