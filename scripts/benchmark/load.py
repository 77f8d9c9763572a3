"""Print the seconds that a new process takes to load a folder, once its imports are done."""

import sys
import time
from pathlib import Path

import inputs
import pyarrow.dataset
import pyarrow.parquet as pq

folder = Path(sys.argv[1])
pyarrow.array([0]).to_numpy()  # imports pandas
began = time.perf_counter()
inputs.load(folder)
if "text" in pq.read_schema(next(folder.iterdir())).names:
    pq.read_table(folder, columns=["text"])
print(time.perf_counter() - began)
