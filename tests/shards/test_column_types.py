"""Vectors in every kind of column read as clean ones do."""

from decimal import Decimal

import numpy as np
import plain
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from clean import GOOD, PICKS, X, assert_reads_as_x, vectors

import streamcentroid as sc
from streamcentroid.shards import spans
from streamcentroid.shards.formats import ipc, ipc_buffers

SPARK = pa.struct(
    [
        ("type", pa.int8()),
        ("size", pa.int32()),
        ("indices", pa.list_(pa.int32())),
        ("values", pa.list_(pa.float64())),
    ]
)


def lists(element, kind=pa.list_):
    values = pa.array(X.ravel()).cast(element) if isinstance(element, pa.DataType) else element
    offsets = np.arange(61, dtype=np.int32) * 4
    if kind is pa.list_view:
        return pa.ListViewArray.from_arrays(offsets[:-1], [4] * 60, values)
    return pa.ListArray.from_arrays(offsets, values).cast(kind(values.type))


def spark(x):
    dense = [{"type": 1, "values": row} for row in x.tolist()]
    sparse = [
        {"type": 0, "size": len(r), "indices": r.nonzero()[0], "values": r[r != 0]} for r in x
    ]
    return pa.array([(dense, sparse)[i % 2][i] for i in range(len(x))], SPARK)


COLUMNS = {
    "list": lists(pa.float32()),
    "large_list": lists(pa.float64(), pa.large_list),
    "fixed_size_list": lists(pa.int16(), lambda kind: pa.list_(kind, 4)),
    "list_view": lists(pa.float32(), pa.list_view),
    "reversed_view": pa.LargeListViewArray.from_arrays(
        np.arange(60)[::-1] * 4, [4] * 60, pa.array(X[::-1].ravel())
    ),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(60, 2, 2)),
    "extension": pa.opaque(pa.list_(pa.int64()), "vector", "acme").wrap_array(lists(pa.int64())),
    "float16": lists(pa.array(X.ravel().astype(np.float16))),
    "uint8": lists(pa.uint8()),
    "uint64": lists(pa.uint64()),
    "decimal": lists(pa.decimal128(25, 3)),
    "dictionary": lists(pa.array(X.ravel()).dictionary_encode()),
    "spark": spark(X),
    "bigquery": pa.array([{"list": [{"element": v} for v in row]} for row in X.tolist()]),
    "unit_axis": pa.array(X[:, None].tolist(), pa.list_(pa.list_(pa.float32()), 1)),
}


@pytest.mark.parametrize("suffix", [".parquet", ".arrow", ".arrows", None])
@pytest.mark.parametrize("name", COLUMNS)
def test_column_types(tmp_path, monkeypatch, name, suffix):
    monkeypatch.setattr(ipc, "SMALL_BATCH", 0)
    table = pa.table({"id": range(60), "v": COLUMNS[name]})
    if suffix == ".parquet" and "view" in name:
        suffix = ".arrow"
    source = pa.concat_tables([table[:7], table[7:]])
    source = plain.shards(table, tmp_path / "in", suffix=suffix) if suffix else source
    assert_reads_as_x(source)
    for output in (tmp_path / "picks.parquet", tmp_path / "picks.arrow"):
        stored = sc.kcenter(source, 8, output=output).table
        assert stored["v"].to_pylist() == [COLUMNS[name][row].as_py() for row in PICKS]
        assert sc.verify(output, source).failures == []


def test_decimals_are_correctly_rounded():
    table = pa.table({"v": [[Decimal("0.7"), Decimal("3.1"), Decimal("1234.567")]]})
    assert sc.stats(table).centroid.tolist() == [0.7, 3.1, 1234.567]


def test_a_transposed_tensor_reads_in_its_logical_order():
    x = X.reshape(60, 2, 2).transpose(0, 2, 1)
    table = pa.table({"v": pa.FixedShapeTensorArray.from_numpy_ndarray(x)})
    assert sc.stats(table).centroid == pytest.approx(x.reshape(60, 4).mean(axis=0))


def test_sparse_spark_vectors_have_zeros():
    x = X * (X > 50)
    assert sc.kcenter(pa.table({"v": spark(x)}), 8).picks == plain.gonzalez(x, 8)[0]


@pytest.mark.parametrize("column", [["f_0", "f_1", "f_2", "f_3"], "f_*", ["f_0", "f_[1-3]"]])
def test_scalar_columns(tmp_path, column):
    table = pa.table({"id": range(60), **{f"f_{j}": X[:, j] for j in range(4)}})
    plain.write(table[:30], tmp_path / "a.parquet")
    other = table[30:].select([4, 2, 0, 1, 3])
    plain.write(other.set_column(0, "f_3", other[0].cast(pa.float32())), tmp_path / "b.arrow")
    assert_reads_as_x(tmp_path, column=column)
    assert sc.stats(tmp_path, column=["f_3", "f_0"]).centroid == pytest.approx(X.mean(0)[[3, 0]])


def test_types_that_differ_between_shards_are_not_rounded(tmp_path):
    narrow = pa.array([[1.0, 2.0]], pa.list_(pa.float32(), 2))
    plain.write(pa.table({"v": narrow, "tag": [1], "note": ["a"]}), tmp_path / "a.parquet")
    plain.write(pa.table({"tag": ["x"], "v": [[1 + 2**-40, 2.0]]}), tmp_path / "b.parquet")
    assert sc.kcenter(tmp_path, 1).radius == 2**-40
    table = sc.kcenter(tmp_path, 2).table.select(["v", "tag", "note"]).to_pydict()
    assert table == {"v": [[1, 2], [1 + 2**-40, 2]], "tag": ["1", "x"], "note": ["a", None]}


@pytest.mark.parametrize("verb", [sc.kcenter, sc.centroid])
@pytest.mark.parametrize("name", ["list", "large_list", "fixed_size_list", "float16", "scalars"])
def test_picked_vectors_are_not_read_again(tmp_path, monkeypatch, verb, name):
    vectors = {"v": COLUMNS[name]} if name in COLUMNS else {f"v{j}": X[:, j] for j in range(4)}
    table = pa.table({"id": range(60), **vectors, "key": [0, 1, 2] * 20})
    folder = plain.shards(table, tmp_path)
    result = verb(folder, 4, column="v*", group_by="key")
    read, original = set(), spans.FileSpan.batches

    def noted(span, columns, *arguments, **options):
        read.update(columns)
        return original(span, columns, *arguments, **options)

    monkeypatch.setattr(spans.FileSpan, "batches", noted)
    assert result.table.select(table.column_names) == pq.read_table(folder).take(result.picks)
    assert str(result.table.schema.types[1]) == str(pq.read_table(folder).schema.types[1])
    assert read == {"id", "key"}


@pytest.mark.parametrize("seed", range(40))
def test_any_column_reads_as_its_python_lists_do(tmp_path, rng, shake, monkeypatch, seed):
    monkeypatch.setattr(ipc, "SMALL_BATCH", 0)
    monkeypatch.setattr(ipc, "SMALL_COLUMN", rng.choice([0, 0, 1000]))
    monkeypatch.setattr(ipc_buffers, "DECOMPRESSOR", 0)
    width, rows = int(rng.integers(1, 10)), []
    element = rng.choice([pa.float32(), pa.float64(), pa.int8(), pa.uint32(), pa.bool_()])
    kind = rng.choice([pa.list_(element), pa.large_list(element), pa.list_(element, width)])
    for fault in rng.choice(["", "null", "hole", "length"], 300, p=[0.85, 0.05, 0.05, 0.05]):
        length = width + (fault == "length" and not pa.types.is_fixed_size_list(kind))
        row = pa.array(rng.integers(3, size=length)).cast(element).to_pylist()
        rows.append(None if fault == "null" else [None, *row[1:]] if fault == "hole" else row)
    others = {"s": pa.array(map(str, range(300)), pa.string_view()), "n": pa.nulls(300)}
    others["d"] = pa.array(["a", "b", None] * 100).dictionary_encode()
    table = pa.table({**others, "v": pa.array(rows, kind), "text": [f"t{i}" for i in range(300)]})
    table = table[rng.integers(50) : -rng.integers(1, 50)]
    suffix = rng.choice([".arrow", ".arrows", ".parquet", ""])
    if suffix == ".parquet" and pa.types.is_fixed_size_list(kind):
        suffix = ".arrow"  # older pyarrow cannot read its null rows from Parquet
    size = int(rng.integers(20, 300))
    options = {"row_group_size": size, "compression": rng.choice([None, "lz4", "zstd"])}
    source = plain.shards(table, tmp_path, 2, suffix, **options) if suffix else table
    lists = table["v"].to_pylist()
    usable = [i for i, row in enumerate(lists) if row and len(row) == width and None not in row]
    result = sc.kcenter(source, 12, on_invalid="skip", **shake())
    picks = [usable[i] for i in plain.gonzalez([lists[i] for i in usable], 12)[0]]
    assert (result.picks, result.skipped) == (picks, len(lists) - len(usable))
    everything = table.to_pylist()
    assert result.table.select(table.column_names).to_pylist() == [everything[i] for i in picks]


def test_real_writers_give_the_same_picks(tmp_path, rng):
    import datasets
    import duckdb
    import pandas as pd
    import polars as pl

    x = rng.standard_normal((3000, 96)).astype(np.float32)
    frame = pd.DataFrame({"v": list(x), "kind": pd.Categorical(["a", "b"] * 1500)})
    frame.index = rng.permutation(3000)
    polars = pl.DataFrame({"v": x, "kind": ["a", "b"] * 1500})
    table = plain.table(x, kind=["a", "b"] * 1500)
    frame.to_parquet(tmp_path / "pandas.parquet")
    frame.to_feather(tmp_path / "pandas.feather")
    polars.write_parquet(tmp_path / "polars.parquet")
    polars.write_ipc(tmp_path / "polars.arrow")
    polars.cast({"kind": pl.Categorical}).write_ipc_stream(tmp_path / "polars.arrows")
    duckdb.from_arrow(table).write_parquet(str(tmp_path / "duckdb.parquet"))
    datasets.Dataset(table).save_to_disk(tmp_path / "hf", num_shards=2)
    loaded = datasets.load_from_disk(tmp_path / "hf")
    loaded.map(lambda row: {"extra": 1}).save_to_disk(tmp_path / "mapped")
    assert list((tmp_path / "hf").glob("cache-*.arrow"))
    expected = plain.gonzalez(x, 20)[0]
    odd = [2 * row + 1 for row in plain.gonzalez(x[1::2], 20)[0]]
    for source in (*tmp_path.iterdir(), frame, polars):
        result = sc.kcenter(source, 20, output=tmp_path / ".picks.parquet")
        assert result.picks == expected
        assert result.table["kind"].to_pylist() == ["ab"[row % 2] for row in expected]
        assert sc.kcenter(source, 20, where="kind = b").picks == odd
        assert sc.kcenter(source, 20, group_by="kind").groups[1].picks == odd


def test_a_pandas_index_is_a_column_but_never_a_coordinate():
    import pandas as pd

    frame = pd.DataFrame(X, columns=list("abcd"))
    assert_reads_as_x(frame.set_index(np.arange(60) ** 2), column="*")
    assert sc.stats(frame.rename_axis("id"), column="?", where="id < 7").rows == 7
    assert_reads_as_x(pd.Series(list(X), name="v"))


def test_the_filter_comes_before_the_length():
    table = pa.table({"v": [[1.0]] * 99 + [[1.0, 2.0]] * 2, "model": ["a"] * 99 + ["b"] * 2})
    assert sc.stats(table, where="model = b").centroid.tolist() == [1, 2]


def test_a_hugging_face_dataset_and_an_arrow_column_in_memory():
    import datasets

    backwards = datasets.Dataset.from_dict({"v": X[::-1].tolist()})
    assert_reads_as_x(backwards.select(range(59, -1, -1)))
    assert_reads_as_x(pa.chunked_array([COLUMNS["list"]]))


def test_views_inside_other_columns_reach_the_result(tmp_path):
    others = {
        "map": pa.array([[("k", str(i))] for i in range(60)], pa.map_(*[pa.string_view()] * 2)),
        "json": pa.json_(pa.string_view()).wrap_array(pa.array(["{}"] * 60, pa.string_view())),
    }
    path = plain.write(plain.table(X, **others), tmp_path / "a.arrow")
    table = sc.kcenter(path, 8, output=tmp_path / "picks.parquet").table
    assert table["map"].to_pylist() == [[("k", str(row))] for row in PICKS]
    assert table["json"].to_pylist() == ["{}"] * 8
    assert sc.verify(tmp_path / "picks.parquet").valid


def test_columns(tmp_path, refused):
    table = pa.table({"id": [1, 2, 3], "embedding": GOOD, "other one": GOOD})
    table = table.append_column("text", [["[1, 2]"] * 3]).append_column("raw", [[b"ab"] * 3])
    plain.write(table, tmp_path / "in/a.parquet")
    refused("in", says=["a.parquet", "-c embedding", "-c 'other one'"])
    refused("in", "-c", "embeding", says=["a.parquet", 'Did you mean "embedding"'])
    refused("in", "-c", "text", says=["string", ".map(lambda"])
    refused("in", "-c", "raw", says=["binary", "np.frombuffer", "hamming"])
    refused("in", "-c", "embedding", "--metric", "hamming", says=["np.packbits"])
    refused("in", "-c", "id", "--metric", "haversine", says=["latitude and longitude"])
    refused("in", "-c", "id", "--group-by", "embedding", says=["Cannot group by"])
    refused("in", "-c", "id", "--where", "di = 3", says=['no column "di"'])
    plain.write(table.select(["id"]), tmp_path / "in/b.parquet")
    refused("in", "-c", "embedding", says=['b.parquet has no column "embedding"'])
    refused("in/b.parquet", says=["no column of vectors", "-c", '"id"'])


def test_side_columns_that_a_result_cannot_hold(tmp_path, run, refused, reads):
    import pyarrow.compute as pc

    spans = pa.array([pa.MonthDayNano([1, 2, 3])] * 3)
    table = pa.table({"v": GOOD, "span": spans, "runs": pc.run_end_encode(pa.array([7, 7, 8]))})
    plain.write(table, tmp_path / "a.arrow")
    refused("a.arrow", says=['"span"', ".arrow"])
    assert sum(reads) <= 6
    refused("a.arrow", "--group-by", "span", says=["Cannot group by"])
    run("kcenter", "a.arrow", "-k", 2, "-o", "p.arrow")
    assert sc.open_result("p.arrow").table["runs"].to_pylist() == [7, 8]
    with pytest.raises(sc.InputError, match="two columns"):
        _ = sc.kcenter(table.rename_columns(["v", "x", "x"]), 2).table


def test_an_id_is_never_rounded(tmp_path, refused):
    plain.write(pa.table({"v": GOOD[:1], "id": [2**60 + 1]}), tmp_path / "in/a.parquet")
    plain.write(pa.table({"v": GOOD[1:2], "id": [1.5]}), tmp_path / "in/b.parquet")
    refused("in", says=['"id"', "one type"])


def test_a_pattern_matches_no_named_index_and_none_of_our_columns(tmp_path):
    import pandas as pd

    frame = pd.DataFrame(X, columns=list("abcd"), index=pd.Index(np.arange(60) ** 2, name="id"))
    frame.to_parquet(tmp_path / "a.parquet")
    assert_reads_as_x(frame, column="*")
    assert_reads_as_x(tmp_path / "a.parquet", column="*")
    sc.kcenter(frame.reset_index(drop=True), 8, column="*", output=tmp_path / "picks.parquet")
    assert vectors(tmp_path / "picks.parquet", "*") == X[PICKS].tolist()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([[[1, 2]], [[1, 2], [3, 4]], [], None, [None], [[5, 6]]], "is not one list"),
        (
            [
                {"list": [{"element": 1}, {"element": 2}]},
                {"list": [{"element": 1}, None]},
                None,
                {"list": None},
                {"list": [{"element": 5}, {"element": 6}]},
            ],
            "has a null element",
        ),
    ],
)
def test_bad_rows_inside_wrappers(rows, cause):
    table = pa.table({"v": [rows[0], *rows]})[1:]
    assert vectors(table, "v", skip_invalid=True) == [[1, 2], [5, 6]]
    with pytest.raises(sc.InputError, match=f'Row 1: "v" {cause}'):
        vectors(table, "v")


@pytest.mark.parametrize("suffix", [".parquet", ".arrow", None])
@pytest.mark.parametrize("column", ["a.v", ["a.b.x0", "a.b.x[1-3]"]])
def test_fields_of_structs(tmp_path, column, suffix):
    rows = [
        {"v": row, "n": i % 2, "b": {f"x{j}": value for j, value in enumerate(row)}}
        for i, row in enumerate(X.tolist())
    ]
    table = pa.table({"a": [*rows, None]})
    source = plain.shards(table, tmp_path / "in", suffix=suffix) if suffix else table
    result = assert_reads_as_x(source, column=column, on_invalid="skip")
    assert result.table["a"].to_pylist() == [rows[row] for row in PICKS]
    assert sc.assign(source, result, on_invalid="skip").radius == result.radius
    assert vectors(source, "a.v", where="a.n = 1") == X[1::2].tolist()
    for asked in ((), ("a",)):
        with pytest.raises(sc.InputError, match=r"-c a\.v"):
            vectors(source, *asked)
