"""Running unattended: on a cluster, past this machine's memory, and being killed."""

import os
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import inputs
import numpy as np
import pyarrow.parquet as pq
from inputs import Store
from measure import COMMAND, Table, call, command, passes, seconds, times
from scaling import HEADER, show

import streamcentroid as sc


def _figures(report: dict) -> dict:
    return {name: value for name, value in report.items() if name not in ("passes", "seconds")}


def cluster(store: Store) -> None:
    from distributed import LocalCluster

    folder = store.embeddings()
    header = "Job", "Two threads", "Two one-thread Dask workers", "Ratio", "Reports"
    table = Table("A cluster on this machine, 1M × 384", *header)
    local = {
        job: command(*job.split(), folder, "--threads", 2)
        for job in ("kcenter -k 1000", "centroid -m 1000")
    }
    environment = dict(os.environ)
    loopback = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, protocol="tcp://", **loopback) as dask:
        for job, here in local.items():
            there = command(*job.split(), folder, "--cluster", dask.scheduler_address, runs=5)
            cells = [f"{seconds(t.seconds)}, {t.peak:,.0f} MiB, {passes(t)}" for t in (here, there)]
            same = "same" if _figures(here.value) == _figures(there.value) else "DIFFER"
            table.row(f"`{job}`", *cells, times(there.seconds / here.seconds), same)
    os.environ.clear()
    os.environ.update(environment)


@contextmanager
def _huge_input(store: Store) -> Iterator[tuple[Path, str]]:
    with store.temporary("huge") as folder:

        def make(number: int) -> None:
            shard = inputs.table(inputs.embeddings(inputs.SHARD, 384, number))
            pq.write_table(shard, folder / f"part-{number:05}.parquet", use_dictionary=False)

        with ThreadPoolExecutor(2) as threads:
            list(threads.map(make, range(200)))
        size = sum(path.stat().st_size for path in folder.iterdir())
        yield folder, f"20M × 384, {size / 1e9:.1f} GB"


def huge(store: Store) -> None:
    import duckdb

    with _huge_input(store) as (folder, title):
        table = Table(title, *HEADER)
        for job in ("kcenter -k 1000", "centroid -m 1000"):
            output = folder / ".picks.parquet"
            show(table, f"`{job} -o`", command(*job.split(), folder, "-o", output, runs=1))
            checked = command("verify", output, runs=1)
            show(table, "`verify` of that", checked, "valid" if checked.value["valid"] else "FALSE")
        show(table, "`kmeans -k 1000`", command("kmeans", folder, "-k", 1000, runs=1))
        query = f"SELECT max(list_distance(embedding, ?::FLOAT[])) FROM '{folder}/part-*.parquet'"
        center = inputs.embeddings(1, 384)[0].tolist()
        step = call(lambda: duckdb.execute(query, [center]).fetchall(), 0)
        table.row("DuckDB, one of Gonzalez's 1,000 steps", seconds(step.seconds), 1, "", "")


def _contents(path: Path) -> object:
    if path.suffix == ".png":
        return path.read_bytes()
    result = sc.open_result(path)
    return _figures(result.report()), result.table


def kills(store: Store) -> None:
    header = (
        "Job",
        "Old output left",
        "New output left",
        "Anything else",
        "Same on rerun",
        "Most passes repeated",
    )
    table = Table("SIGKILL at 50 random moments", *header)
    rng = np.random.default_rng(7)
    with store.temporary("kills") as work:
        (folder := work / "in").mkdir()
        inputs.write(map(inputs.table, np.array_split(inputs.embeddings(240_000, 96), 6)), folder)
        for k in (50, 200):
            sc.kcenter(folder, k, output=work / f"{k}.parquet")
        for name, job, own, other in (
            ("k.parquet", f"kcenter {folder} --memory 256MiB", "-k 300", "-k 9"),
            ("c.arrow", f"centroid {folder} --schedule classic", "-m 4", "-m 1"),
            ("assigned", f"assign {folder} --centers", f"{work}/200.parquet", f"{work}/50.parquet"),
            ("p.png", f"plot {work}/200.parquet", "", f"{folder}/part-00000.parquet"),
        ):
            output, saved = work / name, work / "saved"
            words = [*job.split(), *own.split(), "-o", output]
            whole, new = command(*words, runs=1), _contents(output)
            command(*job.split(), *other.split(), "-o", output, runs=1)
            file = output / "assignments.parquet" if output.is_dir() else output
            saved.write_bytes(file.read_bytes())
            old, left, same, repeated = _contents(output), [], 0, 0
            while len(left) < 50:
                file.write_bytes(saved.read_bytes())
                with subprocess.Popen(
                    [COMMAND, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
                ) as run:
                    time.sleep(rng.uniform(0.1, whole.seconds))
                    run.kill()
                    done = run.stderr.read().count(b"pass ")
                if run.returncode == 0:
                    continue
                found = _contents(output)
                left.append("old" if found == old else "new" if found == new else "other")
                rerun = command(*words, runs=1)
                same += _contents(output) == new
                if left[-1] == "old":  # a run that had finished is simply run again
                    repeated = max(repeated, done + rerun.value["passes"] - whole.value["passes"])
            counts = [left.count(kind) for kind in ("old", "new", "other")]
            table.row(f"`{job.split()[0]}`", *counts, same, repeated)
