"""The table and the stacked bars of the studies that count how often the true network is found."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.validation.networks._trials import Cells, share, share_first
from phyloacc_gpu.networks.search.result import TIE

_COLOURS = {"First": "#0072B2", "Second to fifth": "#E69F00", "Not in the top five": "#CCCCCC"}
_GAP = 0.7


def accuracy_table(
    cells: Cells, heading: str | None, paper: Mapping[tuple[int, str], str]
) -> list[dict[str, str | int | float]]:
    """Where the true network is not first, it is beaten or tied unless the search is at fault."""
    return [
        {
            "sites": f"{sites:,}",
            **({heading: setting} if heading else {}),
            "data sets": len(cell),
            "first": sum(each.is_first for each in cell),
            "top five": sum(each.is_listed for each in cell),
            "chosen": sum(each.is_chosen for each in cell),
            "beaten": sum(not each.is_first and each.lead >= TIE for each in cell),
            "tied": sum(not each.is_first and abs(each.lead) < TIE for each in cell),
            "missed": sum(each.is_missed for each in cell),
            "median CPU s": float(np.median([each.seconds for each in cell])),
            "the paper": paper.get((sites, setting), ""),
        }
        for (sites, setting), cell in cells.items()
    ]


def accuracy_figure(cells: Cells, label: str) -> Figure:
    figure = Figure((7, 3.2), layout="constrained")
    draw_accuracy(figure.subplots(), cells, label)
    return figure


def draw_accuracy(axes: Axes, cells: Cells, label: str) -> None:
    sizes, group = np.unique([sites for sites, _ in cells], return_inverse=True)
    places = np.arange(len(cells)) + _GAP * group
    first = np.array([share_first(cell) for cell in cells.values()])
    listed = np.array([share(each.is_listed for each in cell) for cell in cells.values()])
    levels = np.array([np.zeros(len(cells)), first, listed, np.ones(len(cells))])
    for (name, colour), bottom, top in zip(_COLOURS.items(), levels, levels[1:], strict=False):
        axes.bar(places, top - bottom, bottom=bottom, color=colour, label=name)
    axes.set_xticks(places, [setting for _, setting in cells])
    below = axes.secondary_xaxis("bottom")
    below.set_xticks(np.bincount(group, places) / np.bincount(group), [f"{sites:,} sites" for sites in sizes])
    below.tick_params(length=0, pad=20 if label else 7)
    below.set_xlabel(label)
    axes.set(ylim=(0, 1), ylabel="Data sets, by the true network's place")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False)
