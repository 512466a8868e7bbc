"""A network, its score against the number of reticulations, and its fit to the site patterns, as figures."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from matplotlib.transforms import Affine2D

from phyloacc_gpu.common.arrays import Doubles
from phyloacc_gpu.networks.adequacy import Comparison
from phyloacc_gpu.networks.layout import levels, network_layout
from phyloacc_gpu.networks.major_tree import major_columns
from phyloacc_gpu.networks.network import NONE, Network

_INK, _GREY = "#222222", "#777777"
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#B8860B", "#56B4E9")
"""Told apart in the common kinds of colour blindness."""
_MOST_POINTS, _NOTABLE_Z = 4000, 4
_LONGEST_LABEL = 60
_VISIBLE_SHARE = 0.01
_POINTER = 20
"""In points."""
_POINTER_STYLE = {"arrowstyle": "-", "color": _GREY, "linewidth": 0.4, "shrinkA": 0, "shrinkB": 1}
_OUTLIER_STYLE: dict[str, Any] = {
    "size": 7,
    "color": _INK,
    "ha": "center",
    "va": "center",
    "arrowprops": _POINTER_STYLE,
}

Side = tuple[int, int]
_CORNERS = [(-1, 1), (-1, -1), (1, 1), (1, -1)]
_GAP = np.array([4.0, 1.5])
_GRID = np.array(list(itertools.product(np.linspace(-1, 1, 30), np.linspace(-1, 1, 10))))


def network_figure(network: Network, theta_known: bool = True, support: Doubles | None = None) -> Figure:
    """To scale and, where that hides some edges, beside it as a topology."""
    depths, rows = network_layout(network)
    scales = [depths.max() - depths]
    if network.lengths[network.parents != NONE].min() <= _VISIBLE_SHARE * depths.max():
        scales.append(levels(network))
    names_width = 0.3 + 0.1 * min(max(map(len, network.names)), 80)
    row_height = min(0.42, max(0.17, 6 / (rows.max() + 1)))
    width = 6.5 if len(scales) == 1 else 5
    figure, panels = _figure(width, row_height * (rows.max() + 1.4), len(scales), right=names_width, left=0.3)
    for axes, heights in zip(panels, scales, strict=True):
        _draw_network(axes, network, np.column_stack([heights, rows]), support)
    panels[0].set_xlabel("Height, in mutations per site")
    panels[0].set_title(_caption(network, theta_known, support is not None), loc="left", size=8, color=_GREY, y=1)
    for axes in panels[1:]:
        axes.set(xticks=[], xlabel="The same network, not to scale")
        axes.spines["bottom"].set_visible(False)
    return figure


def _draw_network(axes: Axes, network: Network, points: Doubles, support: Doubles | None) -> None:
    (heights, rows), columns = points.T, major_columns(network)
    axes.set(xlim=(1.05 * heights.max() or 1, 0), ylim=(rows.max() + 0.7, -0.7), yticks=[])
    axes.spines["left"].set_visible(False)

    def percent(node: int, column: int, form: str = "{:.0%}") -> str:
        return "" if support is None or np.isnan(support[node, column]) else form.format(support[node, column])

    colour_of = dict(zip(network.reticulations, itertools.cycle(_COLOURS)))
    tops = points[network.parents[np.arange(len(points)), columns]]
    elbows = np.stack([tops, np.column_stack([tops[:, 0], rows]), points], axis=1)[:-1]
    colours = [colour_of.get(node, _INK) for node in range(len(elbows))]
    axes.add_collection(LineCollection(list(elbows), colors=colours, linewidths=1.4, capstyle="round", clip_on=False))
    arrows = {node: _arrow(points[network.parents[node, 1 - columns[node]]], points[node]) for node in colour_of}
    labels = _Labels(axes, [*elbows, *arrows.values()])
    for name, point in zip(network.names, points, strict=False):
        labels.add(name, [point], [(1, 0)], size=10, color=_INK)

    for node, arrow in arrows.items():
        colour, minor = colour_of[node], 1 - columns[node]
        head = {"arrowstyle": "-|>", "color": colour, "linewidth": 1.2, "shrinkA": 0, "shrinkB": 2}
        axes.annotate("", arrow[-1], arrow[-2], arrowprops=head, annotation_clip=False)
        axes.plot(*arrow[:-1].T, color=colour, linewidth=1.2)
        axes.plot(*arrow[[0, -1]].T, "o", color=colour, markersize=3.5, clip_on=False)
        text = _probability(network.gammas[node, minor]) + percent(node, minor, " ({:.0%})")
        along = _along(arrow, np.array([0.5, 0.35, 0.65, 0.2, 0.8]))
        labels.add(text, along, [(-1, 0), (1, 0), *_CORNERS], size=8, color=colour, weight="bold")
        along = _along(elbows[node, 1:], np.array([1, 0.5, 0]))
        labels.add(_probability(network.gammas[node, 1 - minor]), along, [*_CORNERS, (-1, 0)], size=8, color=colour)
    for node in range(len(network.names), len(points) - 1):
        if node not in colour_of and (text := percent(node, 0)):
            labels.add(text, [points[node]], [*_CORNERS[:2], (1, 0), *_CORNERS[2:]], size=7, color=_GREY)


def _probability(gamma: float) -> str:
    return "<0.01" if gamma < 0.01 else ">0.99" if gamma > 0.99 else f"{gamma:.2f}"


def _arrow(start: Doubles, end: Doubles) -> Doubles:
    """Its corners. One that stays in its row makes a detour, or it would lie on the major edge."""
    return np.array([start, end] if start[1] != end[1] else [start, (start + end) / 2 + (0, 0.45), end])


def _along(line: Doubles, shares: Doubles) -> Doubles:
    return np.column_stack([np.interp(shares, np.linspace(0, 1, len(line)), values) for values in line.T])


class _Labels:
    """Puts each text at the first of its possible places that covers the least of the lines and earlier texts."""

    def __init__(self, axes: Axes, lines: Sequence[Doubles]) -> None:
        self.axes = axes
        self.in_points = axes.transData + Affine2D().scale(72 / axes.figure.dpi)
        self.names_start = self.in_points.transform((0, 0))[0]
        self.taken = self.in_points.transform(np.vstack([_along(line, np.linspace(0, 1, 200)) for line in lines]))

    def add(self, text: str, anchors: Iterable[Doubles], sides: Sequence[Side], size: float, **style: Any) -> None:
        half = np.array([0.33 * size * len(text), 0.45 * size])

        def centre(place: tuple[Doubles, Side]) -> Doubles:
            return self.in_points.transform(place[0]) + np.array(place[1]) * (half + _GAP)

        def harm(place: tuple[Doubles, Side]) -> tuple[bool, int]:
            (across, up), (taken_across, taken_up) = centre(place), self.taken.T
            covered = (np.abs(taken_across - across) < half[0]) & (np.abs(taken_up - up) < half[1])
            return across + half[0] > self.names_start, covered.sum()

        places = list(itertools.product(anchors, sides))
        anchor, side = min(places, key=harm) if len(places) > 1 else places[0]
        self.taken = np.vstack([self.taken, centre((anchor, side)) + _GRID * half])
        style |= {"ha": ("center", "left", "right")[side[0]], "va": ("center", "bottom", "top")[side[1]]}
        style |= {"textcoords": "offset points", "parse_math": False, "annotation_clip": False, "size": size}
        self.axes.annotate(text, (anchor[0], anchor[1]), (_GAP[0] * side[0], _GAP[1] * side[1]), **style)


def _caption(network: Network, theta_known: bool, has_support: bool) -> str:
    theta = f"Theta is {network.root_theta:.3g}" + " at the root" * bool(np.ptp(network.thetas))
    first = f"{theta}." if theta_known else "Theta is not determined, and so neither are the absolute heights."
    arrows = "Arrows are minor edges, and decimals are inheritance probabilities. " * bool(network.reticulations)
    return f"{first}\n{arrows}{'Percentages are bootstrap support.' * has_support}".strip()


def scores_figure(scores: Mapping[int, float]) -> Figure:
    counts = sorted(scores)
    gaps = [scores[count] - max(scores.values()) for count in counts]
    figure, (axes,) = _figure(4.2, 3.0, left=1.2)
    axes.plot(counts, gaps, "o-", color=_COLOURS[0], clip_on=False)
    for count, (earlier, gap) in zip(counts[1:], itertools.pairwise(gaps), strict=True):
        gain = f"{gap - earlier:+,.{0 if gap - earlier >= 100 else 1}f}"
        axes.annotate(gain, (count, gap), (2, 6), textcoords="offset points", ha="right", size=8, color=_INK)
    axes.margins(0.08, 0.1)
    axes.set(xlabel="Reticulations", ylabel="Log score, less the best", xticks=counts[:: len(counts) // 15 + 1])
    axes.yaxis.set_major_formatter("{x:,.8g}")
    axes.set_title(
        "Each point shows its gain. A test, not the gain, chooses the size.", loc="left", size=8, color=_GREY, y=1
    )
    return figure


def fit_figure(comparisons: Mapping[str, tuple[Comparison, list[str]]]) -> Figure:
    """A column for each comparison: its counts, and below them its residuals. The texts name its worst patterns."""
    figure, panels = _figure(3.3, 2.6, columns=len(comparisons), rows=2, foot=0.7)
    for index, (title, (comparison, names)) in enumerate(comparisons.items()):
        z = comparison.z.ravel()
        ranked = np.argsort(-np.abs(z), kind="stable")
        worst, others = ranked[: _MOST_POINTS // 4], ranked[_MOST_POINTS // 4 :]
        shown = np.append(worst, others[:: len(others) // _MOST_POINTS + 1])
        observed, expected = (np.maximum(counts.ravel()[shown], 0.1) for counts in comparison[:2])
        counts, residuals = panels[index], panels[len(comparisons) + index]
        limits = min(observed.min(), expected.min()) / 1.5, max(observed.max(), expected.max()) * 1.5
        counts.plot(limits, limits, color=_GREY, linewidth=0.8)
        residuals.margins(y=0.08)
        residuals.axhline(0, color=_GREY, linewidth=0.8)
        is_notable = np.abs(z[shown]) > _NOTABLE_Z
        for axes, values in ((counts, observed), (residuals, z[shown])):
            for chosen, colour in ((~is_notable, _COLOURS[0]), (is_notable, _COLOURS[1])):
                axes.plot(expected[chosen], values[chosen], ".", color=colour, markersize=5, alpha=0.6, mew=0)
            axes.set(xscale="log", xlim=limits, xlabel="Expected sites")
        outliers = list(enumerate(names[: is_notable.sum()], start=1))
        for number, _ in outliers:
            point, turn = (expected[number - 1], z[shown[number - 1]]), 2 * np.pi * number / len(outliers)
            offset = _POINTER * np.cos(turn), _POINTER * np.sin(turn) / 2  # in a fan, since outliers often coincide
            residuals.annotate(str(number), point, offset, textcoords="offset points", **_OUTLIER_STYLE)
        key = "\n".join(
            f"{number}  {name[:_LONGEST_LABEL]}{'...' * (len(name) > _LONGEST_LABEL)}" for number, name in outliers
        )
        residuals.text(0, -0.22, key, transform=residuals.transAxes, va="top", size=7, color=_INK, parse_math=False)
        counts.set(yscale="log", ylim=limits, ylabel="Observed sites")
        for axis in (counts.xaxis, counts.yaxis, residuals.xaxis):
            axis.set_minor_locator(NullLocator())
            axis.set_major_formatter("{x:,.9g}")  # powers of ten would load the slow typesetter
        residuals.set_ylabel("Difference, in standard errors")
        residuals.yaxis.set_major_locator(MaxNLocator(6))
        counts.set_title(title, loc="left", size=10, color=_INK, y=1)
        note = f"{np.sum(np.abs(z) > _NOTABLE_Z):,} of {len(z):,} are over {_NOTABLE_Z} standard errors off"
        residuals.set_title(note, loc="left", size=8, color=_GREY, y=1)
    return figure


def _figure(
    width: float,
    height: float,
    columns: int = 1,
    rows: int = 1,
    left: float = 0.9,
    right: float = 0.3,
    foot: float = 0.0,
) -> tuple[Figure, list[Axes]]:
    """Panels of the given size in inches, row by row. Fixed margins spare a layout pass."""
    across, down = left + width + right, 0.55 + height + 0.5
    figure = Figure(figsize=(columns * across, tall := rows * down + foot))
    panels = []
    for row, column in itertools.product(reversed(range(rows)), range(columns)):
        corner = (column + left / across) / columns, (foot + row * down + 0.55) / tall
        panels.append(figure.add_axes((*corner, width / across / columns, height / tall)))
        panels[-1].spines[["top", "right"]].set_visible(False)
        panels[-1].tick_params(labelsize=8)
        for axis in (panels[-1].xaxis, panels[-1].yaxis):
            axis.label.set_fontsize(9)
    return figure, panels
