"""Groups whose keys take most of the memory."""

import re

import numpy as np
import plain
import pytest
from common import measured


@pytest.mark.parametrize("text", ["0" * 4000, "é" * 2000, b"0" * 4000], ids=["ascii", "é", "bytes"])
def test_the_refusal_keeps_to_the_budget_and_names_a_size_that_does(tmp_path, text):
    number = str if isinstance(text, str) else lambda n: b"%d" % n
    keys = [text + number(row % 9000) for row in range(12_000)]
    file = tmp_path / "a.parquet"
    plain.write(plain.table(np.ones((len(keys), 2)), key=keys), file, row_group_size=5000)
    words = "kcenter", file, "-k", 1, "--group-by", "key", "-o", tmp_path / "p.parquet"
    words += "--json", "--memory"
    refused, peak = measured(*words, "250MiB")
    assert (refused.returncode, "for 9,000 groups and" in refused.stderr) == (3, True)
    assert peak <= 250 << 20
    size = int(re.search(r"--memory (\d+)MiB", refused.stderr)[1])
    done, peak = measured(*words, f"{size}MiB")
    assert done.returncode == 0, done.stderr
    assert peak <= size << 20
