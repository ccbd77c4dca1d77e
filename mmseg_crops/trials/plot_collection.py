"""The plots of a trial, gathered from the images' records, each with its rows."""

from collections import Counter
from collections.abc import Mapping
from math import nan
from typing import Any

import numpy as np

from mmseg_crops.geo.indices import INDICES
from mmseg_crops.plants.classes import PlantClasses
from mmseg_crops.trials.design import Design, Labels, natural
from mmseg_crops.trials.measurement import Measurement
from mmseg_crops.trials.options import MeasureOptions
from mmseg_crops.trials.plots import Plot
from mmseg_crops.trials.spellings import fold

#: The columns that rows add to ``plants.csv``.
ROW_COLUMNS = ("plant_row", "missing_after", "double")
_LENGTHS = ("length", "spacing", "spacing_sd", "gap_length")
_OF_A_PLOT = ("plant_rows", "gaps", "missing_plants", "doubles")


class PlotCollection:
    """``attributes`` are the further columns of the plots on a map. With ``rows``, those are looked for."""

    def __init__(
        self,
        design: Design,
        classes: PlantClasses,
        options: MeasureOptions,
        attributes: Mapping[str, list[str]],
        rows: bool,
    ) -> None:
        self._design, self._classes, self._options = design, classes, options
        self._attributes, self._with_rows = attributes, rows
        self._without_mask = (*INDICES, *(("canopy_height_m", "canopy_height_p95_m") if options.dtm else ()))
        self._plots: dict[tuple[str, ...], Plot] = {}
        #: The plots again, made of their doubtful images.
        self._doubtful: dict[tuple[str, ...], Plot] = {}
        self._rows: list[dict[str, Any]] = []
        self._rows_a_plot = Counter[int]()

    def add(self, measured: Measurement, labels: Labels) -> list[Labels]:
        """Add an image to its plot, or a mosaic to all of its plots. Return each plant's labels.

        The record's plants get the columns of their rows.
        """
        by_plant = [labels] * len(measured.plants["x"])
        measured.plants.update({name: np.full(len(by_plant), nan) for name in ROW_COLUMNS * self._with_rows})
        on_ground = measured.on_ground()
        if not measured.plots:
            plot, countable = self._plot_of(measured, labels), measured.facts["plant_count"] is not None
            plot.add(measured.pixels, measured.pixel_m2, measured.plants, countable)
            if countable and any(measured.pixels):
                self._add_stand(plot, measured, np.arange(len(by_plant)), *on_ground)
        for mapped in measured.plots:
            own = self._design.labels(measured.name, labels.get("date"), mapped.labels)
            own = {name: text for name, text in own.items() if text and name != "mm_per_px"}
            extra: dict[str, Any] = {
                name: values[mapped.number] for name, values in self._attributes.items() if name not in own
            }
            extra |= {"image": measured.name, "mapped_share": mapped.mapped_share}
            plot = Plot(self._classes, own, self._design.plot_of(own), extra=extra, mapped=mapped)
            plot.note, plot.without_mask = mapped.note, self._without_mask
            self._plots[measured.name, str(len(self._plots))] = plot
            inside = {name: column[mapped.plants] for name, column in measured.plants.items()}
            plot.add(mapped.pixels, measured.pixel_m2, inside, mapped.countable)
            if mapped.countable and plot.images:
                self._add_stand(plot, measured, np.array(mapped.stand, int), *on_ground)
            for plant in mapped.plants:
                by_plant[plant] = own
        return by_plant

    def plots(self) -> list[Plot]:
        """Return the plots in order. One with only doubtful images has their numbers."""
        for key in self._doubtful.keys() & self._plots.keys():
            self._plots[key].left_out = self._doubtful[key].images
        plots = (self._doubtful | self._plots).values()
        return sorted(
            plots, key=lambda plot: [natural(plot.labels.get(name, "")) for name in ("plot", "date")]
        )

    def rows(self) -> list[dict[str, Any]]:
        """Return the lines of ``rows.csv``. A plot's seeds are shared among the usual number of rows."""
        if not (self._options.sown and self._rows):
            return self._rows
        sown = self._options.sown / self._rows_a_plot.most_common(1)[0][0]
        return [line | {"emergence": line["plants"] / sown} for line in self._rows]

    def _plot_of(self, measured: Measurement, labels: Labels) -> Plot:
        note = measured.facts["note"] if measured.facts.get("doubtful") else ""
        plots = self._doubtful if note and not self._options.keep_doubtful else self._plots
        if "plot" in labels:
            identity = self._design.plot_of(labels)
            key, extra = (*identity, labels.get("date", "")), {}
        else:
            identity = key = (measured.name,)
            extra = {"image": measured.name}
        plot = plots.setdefault(key, Plot(self._classes, labels, identity, extra=extra, note=note))
        plot.note = note and plot.note
        plot.labels = {
            name: text
            for name, text in plot.labels.items()
            if name == "plot" or fold(labels.get(name, "")) == fold(text)
        }
        return plot

    def _add_stand(
        self, plot: Plot, measured: Measurement, plants: np.ndarray, places: np.ndarray, unit: str
    ) -> None:
        if not self._with_rows:
            return
        from mmseg_crops.trials.analysis.rows import find_rows  # slow to import

        plants = plants[measured.plants["uncountable"][plants] == 0]
        figures = dict.fromkeys([*_OF_A_PLOT, f"plant_spacing_{unit}", f"row_distance_{unit}"], nan)
        if rows := find_rows(places[plants]):
            for name, column in rows.plants.items():
                measured.plants[name][plants] = column
            totals = (sum(line[name] for line in rows.lines) for name in _OF_A_PLOT[1:])
            figures = dict(zip(figures, (len(rows.lines), *totals, rows.spacing, rows.distance), strict=True))
            self._rows_a_plot[len(rows.lines)] += 1
            doubtful = bool(plot.note if plot.mapped else measured.facts.get("doubtful"))
            for line in rows.lines:
                named = {
                    f"{name}_{unit}" if name in _LENGTHS else name: value for name, value in line.items()
                }
                self._rows.append(
                    {"image": measured.name} | plot.labels | named | {"doubtful": int(doubtful)}
                )
        if sown := self._options.sown:
            whole = not plot.mapped or plot.mapped.mapped_share > 0.98
            figures["emergence"] = len(plants) / sown if whole else nan
        for name, value in figures.items():
            plot.stand.setdefault(name, []).append(value)
