"""Results that releases wrote: format 1 by 0.1, and format 2 by 0.2.0. Never write them again."""

import json
import shutil

import numpy as np
import plain
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamcentroid as sc
from streamcentroid.algorithms.pool import row_hash

SAMPLES = plain.DATA.parent / "tests/samples"
STORED = [
    pytest.param(file.parent / name, expected, id=f"{file.parent.name}/{name}")
    for file in (SAMPLES / "format-1/expected.json", SAMPLES / "format-2/expected.json")
    for name, expected in json.loads(file.read_text()).items()
]


@pytest.mark.parametrize(("path", "expected"), STORED)
def test_a_released_result_opens_whole_and_verifies(path, expected):
    result = sc.open_result(path)
    assert plain.figures(result) == expected["report"] | {"passed_over": []}
    assert result.table.to_pydict() == expected["table"]
    if path.name == "assigned":  # whose centers were in memory, or have moved since
        result.origin.record["centers"]["inputs"] = []
        first_rows = pq.read_table(path.parent / "input.parquet")[:2]
        is_old = path.parent.name == "format-1"
        result.origin.centers = first_rows if is_old else path.parent / "kcenter.parquet"
    assert sc.verify(result, path.parent / "input.parquet").failures == []


@pytest.mark.parametrize("folder", [SAMPLES / "format-1", SAMPLES / "format-2"])
def test_released_picks_serve_as_centers(folder):
    first = sc.open_result(folder / "kcenter.parquet")
    assert sc.assign(folder / "input.parquet", folder / "kcenter.parquet").radius == first.radius
    assert sc.kcenter(folder / "input.parquet", 1, from_=first).picks == [first.witness]


def test_released_clusters_serve_as_centers():
    path = SAMPLES / "format-2/kmeans.parquet"
    found, stored = sc.assign(path.parent / "input.parquet", path), sc.open_result(path)
    assert [each.size for each in found.clusters] == [each.size for each in stored.clusters]


@pytest.mark.parametrize(("month", "failures"), [(1, 0), (2, 1)])
def test_format_1_held_a_padded_folder_key_as_a_number(tmp_path, month, failures):
    (tmp_path / "in" / "month=01").mkdir(parents=True)
    shutil.copy(SAMPLES / "format-1" / "input.parquet", tmp_path / "in" / "month=01")
    table = pq.read_table(SAMPLES / "format-1" / "kcenter.parquet")
    months = pa.array([month] * len(table))
    pq.write_table(table.add_column(0, "month", months), tmp_path / "picks.parquet")
    assert len(sc.verify(tmp_path / "picks.parquet", tmp_path / "in").failures) == failures


def test_a_format_1_result_that_made_numbers_of_padded_keys_verifies(tmp_path):
    for month in (1, 2, 10):
        rows = np.array([[month, 0.0], [month, 1], [month, 5]])
        plain.write(rows, tmp_path / f"month={month:02}/a.parquet")
    result = sc.open_result(SAMPLES / "format-1/padded.parquet")
    assert [group.key for group in result.groups] == [1, 2, 10]
    assert sc.verify(result, tmp_path).failures == []


def wide_rows():
    """Enough that --balance trains on codes."""
    return row_hash(np.arange(6000 * 384)).reshape(6000, 384).astype(np.int8)


def test_the_clusters_of_a_released_balanced_sample_are_found_again():
    assert sc.verify(SAMPLES / "format-2/balanced.parquet", wide_rows()).failures == []
