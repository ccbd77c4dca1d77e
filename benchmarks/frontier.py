"""Draws docs/frontier.png, accuracy against CPU time, from the records of peers, scores and predict_speed."""

import json
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter
from recording import RESULTS

NAMES = {"smp_unet": "smp U-Net", "lraspp": "LR-ASPP"}
#: Each set's score, and its models that were trained for a number of steps, by the name of their record.
SETS = {
    "cwf788": ("plant IoU", {"wucai": "wucai paper's model", "seedling": "seedling"}),
    "peanut": ("mIoU", {"kale": "kale paper's model"}),
}
MARKERS = {"fast-large": "D", "seedling": "^", "LR-ASPP": "s"}
COLOURS = {"ours": "#1b7837", "peers": "#555555", "papers": "#762a83"}


def recorded(name):
    return json.loads((RESULTS / f"{name}.json").read_text(encoding="utf-8"))["figures"]


def points(data, score, others):
    for model, run in recorded(f"peers_{data}").items():
        label = f"{NAMES.get(model, model)}, {run['minutes']:g} min"
        yield label, "peers" if model in NAMES else "ours", run["ms_a_photo"], run[score], run["interval"]
    for name, title in others.items():
        run, kind = recorded(f"scores_{name}"), "papers" if "paper" in title else "ours"
        label = f"{title}, {run['steps']:,} steps"
        ms = recorded(f"predict_speed_{name}")["predict"]["ms_a_photo"]
        yield label, kind, ms, run[score], run[f"{score} interval"]


if __name__ == "__main__":
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for axis, (data, (score, others)) in zip(figure.subplots(1, 2), SETS.items(), strict=True):
        for label, kind, ms, value, (low, high) in points(data, score, others):
            marker = MARKERS.get(label.split(",")[0], "o")
            bar = [[value - low], [high - value]]
            axis.errorbar(ms, value, bar, fmt=marker, color=COLOURS[kind], elinewidth=0.7, label=label)
        axis.set(title=data, xscale="log", xlabel="ms a photo on two cores, f32", ylabel=f"{score} on test")
        axis.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axis.grid(alpha=0.2, which="both")
        axis.legend(fontsize=8, loc="lower right")
    figure.savefig(Path(__file__).parents[1] / "docs/frontier.png", dpi=110)
