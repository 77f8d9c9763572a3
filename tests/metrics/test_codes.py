import os
import pickle
import platform
import re
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from llvmlite import ir

from streamcentroid.metrics.catalog import METRICS
from streamcentroid.metrics.codes import Quantiser
from streamcentroid.metrics.instructions import INSTRUCTIONS, available
from streamcentroid.metrics.packed import CompiledCodes, PackedCodes, pack, reproduces_blas

from awkward import SHAPES, WIDTHS  # isort: skip


def portable_vpdpbusd(builder, total, row, centers):
    """What the instruction means, in IR that any CPU runs."""
    for byte in range(4):
        left, right = (ir.Constant(total.type, [n] * total.type.count) for n in (24 - 8 * byte, 24))
        unsigned = builder.lshr(builder.shl(row, left), right)
        signed = builder.ashr(builder.shl(centers, left), right)
        total = builder.add(total, builder.mul(unsigned, signed))
    return total


VNNI = [each for each in INSTRUCTIONS if not each.in_halves]
STAND_INS = [
    each._replace(feature=f"like {each.feature}", add_products=portable_vpdpbusd) for each in VNNI
]
INSTRUCTIONS += STAND_INS
PATHS = {"blas": PackedCodes} | {
    each.feature: partial(CompiledCodes, instruction=each) for each in available() + STAND_INS
}
COMPILE = """
import numba, numpy as np
from streamcentroid.metrics import code_kernels, instructions
from streamcentroid.metrics.codes import Codes
from streamcentroid.metrics.packed import CompiledCodes
codes = Codes(np.zeros((1, 16), np.int8))
values, floats, centers, strip = CompiledCodes(codes, instructions.available()[0]).operands(codes)
kernel = numba.njit(_nrt=False)(code_kernels.fill_strip.py_func)
kernel.compile(tuple(map(numba.typeof, (values, floats, strip[5], centers, 0, 1, strip))))
print(kernel.inspect_asm(kernel.signatures[0]))
"""


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("shape", SHAPES)
def test_no_true_distance_is_outside_its_margin(rng, shape, metric):
    metric = METRICS[metric]
    for width in WIDTHS:
        x = SHAPES[shape](rng, 120, width)
        quantiser = Quantiser(metric, x[:50], compiled=True)
        codes, keys = quantiser.encode(x), metric.table(x, x[:70])
        assert np.array_equal(codes.data, Quantiser(metric, x[:50], False).encode(x).data)
        for make in PATHS.values():
            centers = make(codes[:70])
            errors = codes.errors[:, None].astype(float) + centers.codes.errors
            distances = np.sqrt(np.maximum(centers.squares(codes), 0), dtype=float)
            assert (abs(distances - np.sqrt(keys) / quantiser.unit) <= errors).all()


def test_the_margin_of_ordinary_rows_is_about_a_hundredth_of_their_length(rng):
    x = rng.normal(size=(500, 384)).astype(np.float32) + 50
    quantiser = Quantiser(METRICS["euclidean"], x, compiled=False)
    codes = quantiser.encode(x)
    lost = np.linalg.norm(quantiser.decode(codes) - x, axis=1)
    assert (lost <= codes.errors).all()
    assert codes.errors.mean() < min(1.1 * lost.mean(), 0.0125 * np.sqrt(384))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("count", "width"), [(1, 3), (17, 64), (130, 21), (33, 2051)])
def test_every_path_gives_the_plain_table_and_what_follows(rng, path, count, width):
    x = rng.choice([-1.0, 1.0], size=(40, width))[rng.integers(40, size=200)]  # peaks, and ties
    x[0] = 0
    codes = Quantiser(METRICS["euclidean"], x[:1], compiled=False).encode(x)
    centers, blas = PATHS[path](codes[-count:]), PackedCodes(codes[-count:])
    products = codes.values.astype(np.int64) @ centers.codes.values.T
    assert np.array_equal(centers.products(codes), products)
    squares, (labels, least) = blas.squares(codes), centers.nearest(codes)
    assert np.array_equal(labels, squares.argmin(axis=1))
    assert np.array_equal(least, squares.min(axis=1))


@pytest.mark.parametrize("path", PATHS)
def test_sums_of_sixteen_bits_hold_the_products_of_rows_that_are_hardest_on_them(rng, path):
    """Equal values, in just so many places that the peak and the length both bind."""
    x = np.zeros((260, 130))
    for row, count in zip(x, np.arange(260) // 2 + 1):
        row[:count] = rng.choice([-1, 1]) * rng.uniform(0.99, 1, count)
    codes = Quantiser(METRICS["euclidean"], np.zeros((1, 130)), compiled=True).encode(x)
    products = codes.values.astype(np.int64) @ codes.values.T
    assert np.array_equal(PATHS[path](codes).products(codes), products)
    assert abs(codes.values).max() == 90
    assert (codes.values[:, :64].astype(int) ** 2).sum(axis=1).max() > 0.95 * 2**16


def test_codes_and_packed_centers_survive_pickling(rng):
    x = rng.normal(size=(30, 9))
    codes = Quantiser(METRICS["euclidean"], x, compiled=False).encode(x)
    centers = pickle.loads(pickle.dumps(pack(codes, compiled=True)))
    assert centers.nearest(codes)[0].tolist() == list(range(30))


def test_the_probe_passes_a_true_instruction_and_fails_a_false_one():
    assert all(map(reproduces_blas, available() + STAND_INS))
    INSTRUCTIONS.append(STAND_INS[1]._replace(offset=0))
    assert not reproduces_blas(INSTRUCTIONS[-1])


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs LLVM's x86 target")
@pytest.mark.parametrize(
    ("cpu", "feature", "register", "count"),
    [("cascadelake", "avx512vnni", "zmm", 24), ("alderlake", "avxvnni", "ymm", 12)],
)
def test_a_tile_compiles_to_the_instruction_and_stays_in_registers(cpu, feature, register, count):
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": f"+avx2,+{feature}"}
    command = [sys.executable, "-c", COMPILE]
    text = subprocess.check_output(command, env=os.environ | target, text=True)
    loop = max(re.split(r"\n\.?LBB", text), key=lambda block: block.count("vpdpbusd"))
    assert len(set(re.findall(rf"vpdpbusd.*(%{register}\d+)\n", loop))) == count
    assert not re.search(rf"\(%rsp\), %{register}", loop)
