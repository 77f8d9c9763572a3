import os

import numpy as np

from streamcentroid.passes.scratch import ScratchFile


def test_a_read_that_the_system_cuts_short_is_finished(tmp_path, monkeypatch):
    file, values, preadv = ScratchFile(tmp_path), np.arange(100.0), os.preadv
    file.write(3, values)
    monkeypatch.setattr(os, "preadv", lambda number, into, at: preadv(number, [into[0][:64]], at))
    assert file.read(3, np.zeros(100)).tolist() == values.tolist()
