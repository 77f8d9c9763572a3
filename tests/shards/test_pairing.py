"""Vectors in one set of shards, and their other columns in another."""

import numpy as np
import plain
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clean import X, vectors

import streamcentroid as sc
from streamcentroid.shards.keys import key_together
from streamcentroid.shards.rows import Rows
from streamcentroid.shards.source import open_source


def clip_retrieval(folder, counts=(25, 0, 35), suffix=".parquet", **options):
    (folder / "img_emb").mkdir(parents=True)
    for number, rows in zip((8, 9, 10), np.split(np.arange(60), np.cumsum(counts)[:-1])):
        np.save(folder / f"img_emb/img_emb_{number:02}.npy", X[rows])
        table = pa.table({"url": [f"u{row}" for row in rows], "odd": rows % 2})
        table = table.append_column("boxes", pa.array([[1.0]] * len(rows)))
        plain.write(table, folder / f"metadata/metadata_{number}{suffix}", **options)
    return folder / "img_emb", folder / "metadata"


@pytest.mark.parametrize("seed", range(8))
def test_the_columns_reach_conditions_groups_and_rows(tmp_path, rng, shake, seed):
    shake()
    suffix, size = rng.choice([".parquet", ".arrow", ".arrows"]), int(rng.integers(1, 40))
    data, metadata = clip_retrieval(tmp_path, suffix=suffix, row_group_size=size)
    assert vectors(data, metadata=metadata, where="odd = 1") == X[1::2].tolist()
    assert vectors(tmp_path, "*", metadata=metadata) == X.tolist()
    source = open_source(data, metadata=metadata, group_by="odd", keep=["url"])
    keys, sizes = key_together(source, None, lambda *_: None)
    assert (keys.to_pylist(), sizes.tolist()) == ([0, 1], [30, 30])
    for chunk in source.chunks():
        assert chunk.groups.tolist() == (chunk.rows % 2).tolist()
        assert chunk.carried["url"].to_pylist() == [f"u{row}" for row in chunk.rows]
    whole, some = Rows(source.listing), np.sort(rng.choice(60, 9, replace=False))
    table = pa.concat_tables(whole.read(some, whole.schema, 2))
    assert table["vector"].to_pylist() == X[some].tolist()
    assert table["url"].to_pylist() == [f"u{row}" for row in some]


def test_datacomp(tmp_path):
    for name, rows in {"0a3f": X[:20], "b7e1": X[20:]}.items():
        np.savez(tmp_path / f"{name}.npz", l14_img=rows, l14_txt=-rows)
        table = pa.table({"score": rows[:, 0], "l14_txt": rows[:, 1]})
        plain.write(table, tmp_path / f"{name}.parquet")
    with pytest.raises(sc.InputError, match=f"pass --metadata {tmp_path}$"):
        vectors(tmp_path, "l14_img")
    found = vectors(tmp_path, "l14_img", metadata=tmp_path, where="metadata_l14_txt > 50")
    assert found == X[X[:, 1] > 50].tolist()


def test_the_option_is_offered(tmp_path):
    data, metadata = clip_retrieval(tmp_path)
    for source, where in ((data, "odd = 1"), (tmp_path, None)):
        with pytest.raises(sc.InputError, match=f"pass metadata='{metadata}'$"):
            sc.stats(source, where=where)


def test_the_tables_are_stamped(tmp_path):
    data, metadata = clip_retrieval(tmp_path)
    listing = open_source(data, metadata=metadata).listing
    plain.write(
        pq.read_table(metadata / "metadata_8.parquet")[::-1], metadata / "metadata_8.parquet"
    )
    assert open_source(data, metadata=metadata).listing.describe() != listing.describe()
    with pytest.raises(sc.TryAgainError, match=r"metadata_8\.parquet changed"):
        listing.check()


def test_shards_that_do_not_pair(tmp_path):
    data, metadata = clip_retrieval(tmp_path)
    np.save(data / "img_emb_10.npy", X)
    with pytest.raises(sc.InputError, match=r"10\.npy has 60 rows, .*10\.parquet has 35"):
        open_source(data, metadata=metadata)
    (metadata / "metadata_10.parquet").rename(metadata / "metadata_11.parquet")
    with pytest.raises(sc.InputError, match=r"10\.npy has no table"):
        open_source(data, metadata=metadata)
    assert vectors(data / "*08.npy", metadata=metadata) == X[:25].tolist()
    with pytest.raises(sc.UsageError, match="In memory"):
        open_source(X, metadata=metadata)
