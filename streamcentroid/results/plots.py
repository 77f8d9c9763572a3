"""The picture of a result: its figure after each pick, and the picks over the data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from streamcentroid.errors import printable
from streamcentroid.shards.blocks import Array, thinned

NAMED_GROUPS = 10
NUMBERED_PICKS = 30
PICK, BOUND, DATA, INHERITED = "#c8401e", "#1f5fa8", "#b4b9c0", "#1f5fa8"


@dataclass
class Captions:
    title: str
    figure: str
    bound: str
    is_logarithmic: bool  # the figure's axis


@dataclass
class Curve:
    label: str
    figures: Array  # after each pick
    bounds: Array


@dataclass
class Scene:
    """Points in the data's own coordinates."""

    sample: Array
    picks: Array
    groups: Array  # the index of each pick's curve
    inherited: Array
    axes: tuple[str, ...]
    is_map: bool


def _shown(text: object) -> str:
    text = printable(text)
    return text if len(text) <= 40 else text[:39] + "…"


def _color(index: int, count: int) -> str:
    return f"C{index}" if 1 < count <= NAMED_GROUPS else PICK


def _legend(axes: Axes, side: str, handles: list[Any], labels: list[str], ncols: int) -> None:
    """Under the plots, where it hides nothing."""
    place: Any = f"outside lower {side}"
    axes.figure.legend(handles, labels, loc=place, ncols=ncols, frameon=False, fontsize="small")


def _draw_curves(axes: Axes, curves: list[Curve], captions: Captions) -> None:
    figure, bound = captions.figure, captions.bound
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
    if captions.is_logarithmic and (figures > 0).any():
        axes.set_yscale("log", nonpositive="mask")
    else:
        axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="picks", ylabel=figure, title=f"{figure.split()[0].title()} after each pick")


def _project(scene: Scene) -> tuple[list[Array], tuple[str, ...]]:
    sets = [scene.sample, scene.picks, scene.inherited]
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


def _draw_scene(axes: Axes, scene: Scene, groups: int) -> None:
    (sample, picks, inherited), (across, up) = _project(scene)
    if len(sample):
        size = 10 if len(sample) < 3000 else 3
        axes.scatter(
            sample[:, 0], sample[:, 1], s=size, c=DATA, lw=0, label=f"{len(sample):,} sampled rows"
        )
    if len(inherited):
        axes.scatter(
            inherited[:, 0],
            inherited[:, 1],
            s=16,
            c=INHERITED,
            marker="x",
            lw=0.8,
            label="earlier centers",
        )
    colors = [_color(index, groups) for index in scene.groups]
    size, edge = (30, 0.5) if len(picks) <= 300 else (6, 0)
    axes.scatter(
        picks[:, 0], picks[:, 1], s=size, c=colors, edgecolors="white", lw=edge, label="picks"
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
    axes.set(xlabel=across, ylabel=up, title="The picks over the data")
    _legend(axes, "right", *axes.get_legend_handles_labels(), ncols=3)


def draw(path: Path, form: str, captions: Captions, curves: list[Curve], scene: Scene) -> None:
    settings: Any = {
        "text.parse_math": False,
        "text.usetex": False,
        "axes.formatter.use_mathtext": False,
    }
    with matplotlib.rc_context(settings | {"axes.spines.top": False, "axes.spines.right": False}):
        figure = Figure(figsize=(12, 4.8), layout="constrained")
        left, right = figure.subplots(1, 2, width_ratios=[2, 3])
        _draw_curves(left, curves, captions)
        if left.get_yscale() == "log":  # its usual labels are mathtext
            left.yaxis.set_major_formatter("{x:g}")
            left.yaxis.set_minor_formatter("")
        _draw_scene(right, scene, len(curves))
        figure.suptitle(printable(captions.title))
        figure.savefig(path, format=form, dpi=110)
