"""The flags that ``measure`` and ``predict`` share: one for each field of ``MeasureOptions``."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from mmseg_crops.trials.options import MeasureOptions

# field: type, placeholder, help
_FLAGS: dict[str, tuple[Any, str | None, str]] = {
    "plant_classes": (str | None, "A,B", "Classes of a plant. Default: all but background and weeds."),
    "head_class": (str | None, "CLASS", "Class of a plant's head, or 'none'. Default: by its name."),
    "plant_size": (float | None, "PX", "Typical plant's equivalent diameter. Default: estimated."),
    "split": (bool, None, "Tell touching plants apart, by their centres or heads."),
    "mm_per_px": (float | None, "X", "Ground size of a pixel."),
    "marker": (float | None, "MM", "Take each photo's scale from a printed marker of this side length."),
    "design": (Path | None, "FILE", "CSV or .xlsx: treatments, dates or mm_per_px, by plot or image."),
    "name_pattern": (str | None, "REGEX", "Read (?P<plot>...) and (?P<date>...) from file names."),
    "date_format": (str | None, "FORMAT", "How dates are written, such as %d/%m/%Y, where it is unclear."),
    "similar_labels": (str | None, "same|different", "What labels such as AA and aa are."),
    "encoding": (str | None, "NAME", "Text encoding of the design file or the Shapefile."),
    "plots": (Path | None, "FILE", "Plot outlines on an orthomosaic: GeoJSON, Shapefile or GeoPackage."),
    "plot_id": (str | None, "FIELD", "The field of --plots that names a plot."),
    "grid": (str | None, "ROWSxCOLUMNS", "Divide the area between --corners into plots."),
    "corners": (str | None, '"X,Y X,Y X,Y X,Y"', "The grid's corners in order, first along row 1."),
    "plot_margin": (float, "CM", "Trim this much off every side of each plot."),
    "bands": (str | None, "A,B,C", "A mosaic's bands in order, such as blue,green,red,rededge,nir."),
    "dsm": (list[Path] | None, "FILE", "Surface model, for heights. Repeat it for each mosaic."),
    "dtm": (Path | None, "FILE", "Terrain model. Default: the soil that the mask shows."),
    "sown": (float | None, "N", "Seeds sown in each plot, for the emergence."),
    "treatment": (str | None, "A,B", "Columns of --design or --plots to compare. Default: 'treatment'."),
    "keep_doubtful": (bool, None, "Keep what predict marks as doubtful in the means and totals."),
    "spray_map": (str | None, "CLASS", "Write polygons around this class of an orthomosaic."),
    "spray_buffer": (float, "CM", "Margin of the spray map."),
}  # fmt: skip


def with_measure_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the shared flags in place of the command's ``**options``, which then receives them."""
    signature = inspect.signature(command)
    own = [
        parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD
    ]
    shared = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=getattr(MeasureOptions, name),
            annotation=Annotated[kind, typer.Option(metavar=placeholder, help=text)],
        )
        for name, (kind, placeholder, text) in _FLAGS.items()
    ]
    command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in own + shared}
    return command
