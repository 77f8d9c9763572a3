"""The picture of a result: its figure after each pick, and the picks over the data."""

from collections import Counter
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from streamcentroid.errors import printable
from streamcentroid.results.pictures import Bars, Curves, Picture, Scene
from streamcentroid.shards.blocks import Array, thinned

NAMED_GROUPS = 10
NUMBERED_PICKS = 30
PICK, BOUND, DATA, INHERITED, OUTLIER = "#c8401e", "#1f5fa8", "#b4b9c0", "#1f5fa8", "#222222"
SETTINGS: Any = {
    "text.parse_math": False,  # users' text stays text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def _shown(text: object) -> str:
    text = printable(text)
    return text if len(text) <= 40 else text[:39] + "…"


def _color(index: int, count: int) -> str:
    return f"C{index}" if 1 < count <= NAMED_GROUPS else PICK


def _legend(axes: Axes, side: str, handles: list[Any], labels: list[str], ncols: int) -> None:
    """Under the plots, where it hides nothing."""
    place: Any = f"outside lower {side}"
    legend = axes.figure.legend(
        handles, labels, loc=place, ncols=ncols, frameon=False, fontsize="small"
    )
    for handle in legend.legend_handles:
        if isinstance(handle, PathCollection):
            handle.set_sizes([24])


def _make_logarithmic(axes: Axes) -> None:
    """Label the powers of ten or, where few are in view, round numbers between them."""
    axes.set_yscale("log", nonpositive="mask")
    low, high = axes.get_ylim()
    if high < 10 * low:
        axes.yaxis.set_major_locator(MaxNLocator(6))
    elif high < 1000 * low:
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")  # its usual labels are mathtext
    axes.yaxis.set_minor_formatter("")


def _draw_curves(axes: Axes, chart: Curves) -> None:
    curves, figure, bound = chart.curves, chart.figure, chart.bound
    many, handles = len(curves) > NAMED_GROUPS, []
    for index, curve in enumerate(curves[thinned(len(curves), 500)]):
        counts = np.arange(1, len(curve.figures) + 1)
        color, marker = _color(index, len(curves)), "." if len(counts) <= 40 else ""
        style: dict[str, Any] = {"linewidth": 0.6, "alpha": 0.4} if many else {"marker": marker}
        (line,) = axes.plot(counts, curve.figures, color=color, **style)
        color = BOUND if color == PICK else color
        (dashes,) = axes.plot(counts, curve.bounds, "--", color=color, **style)
        handles.append(line)
    labels = [_shown(curve.label) for curve in curves] if len(curves) > 1 and not many else [figure]
    shown = [*handles[: len(labels)], dashes], [*labels, bound]
    _legend(axes, "left", *shown, ncols=6 if sum(map(len, labels)) <= 40 else 3)
    figures = np.concatenate([curve.figures for curve in curves])
    if chart.is_logarithmic and (figures > 0).any():
        _make_logarithmic(axes)
    else:
        axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="picks", ylabel=figure, title=f"{figure.split()[0].title()} after each pick")


def _draw_bars(axes: Axes, chart: Bars) -> None:
    axes.stairs(chart.heights, chart.edges, fill=True, color=BOUND)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel=chart.across, ylabel=chart.up, title=chart.title)


def _project(scene: Scene) -> tuple[list[Array], tuple[str, ...]]:
    sets = [scene.sample, scene.picks, scene.inherited, scene.outliers]
    width = scene.picks.shape[1]
    if scene.is_map:
        return [x[:, ::-1] for x in sets], ("longitude", "latitude")
    if width == 1:
        return [np.c_[x, np.zeros(len(x))] for x in sets], (_shown(scene.axes[0]), "")
    if width == 2:
        return sets, tuple(map(_shown, scene.axes))
    basis = (scene.sample if len(scene.sample) else scene.picks)[:2000]
    mean = basis.mean(axis=0)
    _, _, components = np.linalg.svd(np.r_[basis - mean, np.zeros((2, width))], full_matrices=False)
    names = ("first principal component", "second principal component")
    return [(x - mean) @ components[:2].T for x in sets], names


def _draw_sample(axes: Axes, points: Array, scene: Scene) -> None:
    """In grey; on a scale for many numbers; or in a color for each of the commonest values."""
    style: dict[str, Any] = {"s": 10 if len(points) < 3000 else 3, "lw": 0}
    texts = np.array([_shown("null" if value is None else value) for value in scene.values])
    counts = Counter(texts.tolist())
    if len(counts) > NAMED_GROUPS and all(isinstance(v, int | float | None) for v in scene.values):
        dots = axes.scatter(points[:, 0], points[:, 1], c=np.array(scene.values, float), **style)
        axes.figure.colorbar(dots, ax=axes, label=_shown(scene.color_by))
        return
    named = sorted(text for text, _ in counts.most_common(NAMED_GROUPS))
    others = points[~np.isin(texts, named)] if named else points
    if len(others):
        label = "others" if named else f"{len(points):,} sampled rows"
        axes.scatter(others[:, 0], others[:, 1], c=DATA, label=label, **style)
    for index, text in enumerate(named):
        own = points[texts == text]
        axes.scatter(own[:, 0], own[:, 1], c=f"C{index}", label=text, **style)


def _draw_scene(axes: Axes, scene: Scene, groups: int, marks: str) -> None:
    (sample, picks, inherited, outliers), (across, up) = _project(scene)
    if len(sample):
        _draw_sample(axes, sample, scene)
    if len(inherited):
        style: dict[str, Any] = {"c": INHERITED, "marker": "x", "label": "earlier centers"}
        axes.scatter(inherited[:, 0], inherited[:, 1], s=16, lw=0.8, **style)
    if len(outliers):
        style = {"c": "none", "edgecolors": OUTLIER, "label": "outliers"}
        axes.scatter(outliers[:, 0], outliers[:, 1], s=40, lw=0.8, **style)
    colors = ["black" if scene.color_by else _color(index, groups) for index in scene.groups]
    size, edge = (30, 0.5) if len(picks) <= 300 else (6, 0)
    axes.scatter(
        picks[:, 0], picks[:, 1], s=size, c=colors, edgecolors="white", lw=edge, label=marks
    )
    if len(picks) <= NUMBERED_PICKS and groups == 1 and not len(inherited):
        for number, point in enumerate(picks):
            axes.annotate(str(number), point, (3, 3), textcoords="offset points", fontsize="small")
    if scene.is_map:  # a degree of longitude is shorter away from the equator
        latitudes = np.r_[sample[:, 1], picks[:, 1]]
        middle = np.radians((latitudes.min() + latitudes.max()) / 2)
        axes.set_aspect(1 / max(0.2, np.cos(middle)))
    elif scene.picks.shape[1] == 1:
        axes.set_yticks([])
    else:
        axes.set_aspect("equal", "datalim")
    axes.set(xlabel=across, ylabel=up, title=f"The {marks} over the data")
    if scene.color_by:
        axes.set_title(f"{axes.get_title()}, by {_shown(scene.color_by)}")
    drawn = [dots for dots in axes.collections if not str(dots.get_label()).startswith("_child")]
    _legend(axes, "right", drawn, [str(dots.get_label()) for dots in drawn], ncols=4)


def draw(picture: Picture, scene: Scene | None) -> Figure:
    with matplotlib.rc_context(SETTINGS):
        figure = Figure(figsize=(12 if scene else 7, 4.8), layout="constrained")
        if scene:
            left, right = figure.subplots(1, 2, width_ratios=[2, 3])
        else:
            left = figure.subplots()
        if isinstance(picture.chart, Curves):
            _draw_curves(left, picture.chart)
        else:
            _draw_bars(left, picture.chart)
        if scene:
            _draw_scene(right, scene, len(picture.counts or ()), picture.marks)
        figure.suptitle(printable(picture.title))
        return figure


def save(figure: Figure, path: Path) -> None:
    with matplotlib.rc_context(SETTINGS):
        figure.savefig(path, format=path.name.rpartition(".")[2].lower(), dpi=110)
