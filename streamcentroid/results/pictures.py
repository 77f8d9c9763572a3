"""What a verb wants drawn of its result. Nothing here needs matplotlib."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamcentroid.shards.blocks import Array

SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


class Curve(NamedTuple):
    label: str
    figures: Array  # after each pick
    bounds: Array


class Curves(NamedTuple):
    """A figure after each pick, beside its bound: a curve for each group."""

    curves: list[Curve]
    figure: str
    bound: str
    is_logarithmic: bool  # the figure's axis


class Bars(NamedTuple):
    """A histogram, or any other heights side by side."""

    title: str
    edges: Array  # one more than the heights
    heights: Array
    across: str
    up: str


def size_bars(title: str, sizes: Sequence[int], noun: str) -> Bars:
    edges = np.arange(len(sizes) + 1) + 0.5
    return Bars(title, edges, np.sort(sizes)[::-1], f"{noun}, largest first", "rows")


class Picture(NamedTuple):
    """A chart and, if the result's rows hold vectors, those rows over a sample of the data."""

    title: str
    chart: Curves | Bars
    counts: list[int] | None  # each group's rows in the result; None if they hold no vectors
    marks: str = "picks"  # what those rows are
    outliers: Sequence[int] = ()  # rows of the data, to be marked


class Scene(NamedTuple):
    """Points in the data's own coordinates."""

    sample: Array
    picks: Array
    groups: Array  # the index of each pick's curve
    inherited: Array
    outliers: Array
    axes: tuple[str, ...]
    is_map: bool
    color_by: str | None = None
    values: Sequence[Any] = ()  # of that column, for the sample
