"""``demo``: the whole flow, offline, on generated photos and a generated field trial."""

from pathlib import Path
from typing import Any

from mmseg_crops.api.predict import predict
from mmseg_crops.api.prepare import prepare
from mmseg_crops.api.train import train
from mmseg_crops.core.console import log
from mmseg_crops.core.errors import UsageError
from mmseg_crops.core.files import write_text
from mmseg_crops.core.output_folder import OutputFolder, State, file_part
from mmseg_crops.data.synthetic import make_sample
from mmseg_crops.data.synthetic_trial import GeneratedTrial

_SHAPE = (288, 384)
_NOTE = "DEMO.txt"


def demo(out: str | Path = "demo", *, minutes: float = 1.0, overwrite: bool = False) -> Path:
    """Generate labelled photos, train on them for ``minutes``, measure new ones, and return the report.

    A small field trial is generated and measured too, in ``trial`` and ``trial_results``.
    """
    out = Path(out)
    labelled, field, data, run, results, trial, trial_results = parts = [
        out / n for n in ("labelled", "field", "data", "run", "results", "trial", "trial_results")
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
        "1/5 Generating kale-like photos. They are synthetic: they show the workflow, not field accuracy."
    )
    make_sample(labelled, 40, _SHAPE, seed=0)
    make_sample(field, 8, _SHAPE, seed=1)
    log.info("\n2/5 mmseg-crops prepare %s %s", labelled, data)
    prepare(labelled, data, overwrite=overwrite)
    flags = f"--data {data} --work-dir {run} --pretrained none --minutes {minutes:g}"
    log.info("\n3/5 mmseg-crops train fast %s", flags)
    small_crops = {"train_dataloader.dataset.pipeline.2.size": 128}
    train("fast", data, run, minutes=minutes, pretrained="none", overwrite=overwrite, cfg_options=small_crops)
    log.info("\n4/5 mmseg-crops predict %s %s --out %s", run, field / "images", results)
    predict(run, [field / "images"], results, overwrite=overwrite)
    _trial(trial, trial_results, overwrite)
    log.info(
        "\nOpen %s and %s. All their images are synthetic.",
        results / "report.html",
        trial_results / "report.html",
    )
    return results / "report.html"


def _trial(folder: Path, results: Path, overwrite: bool) -> None:
    trial = GeneratedTrial()
    surfaces = [folder / "heights" / f"{day}.tif" for day in trial.write(folder)["places"]]
    options: dict[str, Any] = dict(
        plots=folder / "plots.geojson", design=folder / "design.csv", sown=2 * trial.seeds_a_row
    )
    flags = " ".join(
        [*(f"--{name} {value}" for name, value in options.items()), *(f"--dsm {path}" for path in surfaces)]
    )
    log.info("\n5/5 mmseg-crops predict green %s --out %s %s", folder / "flights", results, flags)
    predict("green", folder / "flights", results, overwrite=overwrite, dsm=surfaces, **options)
