"""`plot`: what is drawn, read back from the figure."""

import sys

import numpy as np
import plain
import pyarrow as pa
import pytest

import streamcentroid as sc
from streamcentroid.results import plots
from streamcentroid.results.pictures import Curve, Curves, Picture


def test_a_plot_shows_users_text_as_text(run, tmp_path):
    table = pa.table(
        {"$x_1$": [1.0, 2, 3, 4], "y": [1.0, 5, 2, 0], "k": ["$\\bad{$", "_low\x1b"] * 2}
    )
    plain.write(table, tmp_path / "a.parquet")
    shown = run(
        "kcenter",
        "a.parquet",
        "-c",
        "$x_1$",
        "-c",
        "y",
        "-k",
        1,
        "--group-by",
        "k",
        "-o",
        "p.arrow",
    )
    assert "_low\\x1b" in shown
    run("plot", "p.arrow", "-o", "p.svg")
    picture = (tmp_path / "p.svg").read_text()
    assert all(text in picture for text in ("$x_1$", "$\\bad{$", "_low\\x1b"))


def test_plot_says_how_to_get_matplotlib(run, data, monkeypatch):
    run("kcenter", "in", "-k", 2, "-o", "p.parquet")
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "streamcentroid.results.plots", raising=False)
    monkeypatch.delattr("streamcentroid.results.plots", raising=False)
    assert "pip install matplotlib" in run("plot", "p.parquet", "-o", "p.png", status=2)


def test_the_curve_and_the_points_are_the_results(rng):
    x = rng.random((200, 2))
    result = sc.kcenter(x, 6, from_=x[:2] + 3)
    chart, scene = sc.plot(result).axes
    radii = [plain.gonzalez(x, k, centers=x[:2] + 3)[1] for k in range(1, 7)]
    assert [line.get_ydata().tolist() for line in chart.lines] == [radii, [r / 2 for r in radii]]
    sample, given, picks = (dots.get_offsets().tolist() for dots in scene.collections)
    assert (sorted(sample), given, picks) == (
        sorted(x.tolist()),
        (x[:2] + 3).tolist(),
        x[result.picks].tolist(),
    )


def test_a_map_has_longitude_across():
    x = np.array([[10.0, 100], [20, 110], [30, 150]])
    scene = sc.plot(sc.kcenter(x, 2, metric="haversine")).axes[1]
    assert scene.collections[-1].get_offsets().tolist() == [[100, 10], [150, 30]]


def test_rows_are_colored_by_a_column(rng):
    x = rng.random((60, 2))
    result = sc.centroid(plain.table(x, kind=["a", "_b", None] * 20, n=range(60)), 3)
    figure = sc.plot(result, color_by="kind")
    drawn = {dots.get_label(): dots.get_offsets().tolist() for dots in figure.axes[1].collections}
    assert [sorted(drawn[name]) for name in ("a", "_b", "null")] == [
        sorted(x[i::3].tolist()) for i in range(3)
    ]
    assert "_b" in [text.get_text() for text in figure.legends[1].texts]
    dots = sc.plot(result, color_by="n").axes[1].collections[0]
    assert x[dots.get_array().astype(int)].tolist() == dots.get_offsets().tolist()


@pytest.mark.parametrize(
    ("name", "start"), [("p.png", b"\x89PNG"), ("p.pdf", b"%PDF"), ("p.JPEG", b"\xff\xd8")]
)
def test_a_picture_is_written_even_if_the_data_is_gone(run, tmp_path, name, start):
    sc.kcenter(np.eye(4), 2, output=tmp_path / "p.parquet")
    assert run("plot", "p.parquet", "-o", name, "--json")["rows"] == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_outliers_are_marked(rng):
    x = np.r_[rng.random((50, 2)), [[9, 9], [-7, 3]]]
    scene = sc.plot(sc.kcenter(x, 2, outliers=2)).axes[1]
    drawn = {dots.get_label(): dots.get_offsets().tolist() for dots in scene.collections}
    assert sorted(drawn["outliers"]) == [[-7, 3], [9, 9]]


@pytest.mark.parametrize(("low", "high"), [(0.31, 0.33), (0.2, 0.9), (0.15, 8), (1e-9, 5)])
def test_a_logarithmic_axis_has_several_labels(low, high):
    curve = Curve("", np.array([high, low]), np.array([high, low]))
    axes = plots.draw(Picture("", Curves([curve], "error", "bound", True), None), None).axes[0]
    bottom, top = axes.get_ylim()
    labels = [t.get_text() for t in axes.get_yticklabels() if bottom <= t.get_position()[1] <= top]
    assert 3 <= len(set(labels)) == len(labels) <= 10
