"""A function of the distance from row to column is computed once for each diagonal of a tile."""

import accuracy
import numpy as np
import pytest
from targets import TARGET

import raddle as rd
from raddle import bf16, f32

pytestmark = pytest.mark.filterwarnings("ignore::raddle.PerformanceWarning")

TYPICAL = {"H": 32, "S": 4096, "T": 4096, "R": 8191}


def bucket(ops, distance):
    far = ops.minimum(ops.abs(distance) // 8, 7)
    return ops.where(ops.abs(distance) < 8, ops.abs(distance), 8 + far)


# Each takes NumPy or the notation, then the positions, and a table's read.
BIASES = {
    "clipped": lambda ops, i, j, at: at(ops.minimum(ops.maximum(j - i, -20), 20) + 20),
    "buckets": lambda ops, i, j, at: at(bucket(ops, j - i) + ops.where(j > i, 16, 0)),
    "past_the_table": lambda ops, i, j, at: at(i + 7 - j),
    "logarithm": lambda ops, i, j, at: -ops.log(1.0 + ops.abs(i - j)) * at(3),
    "not_a_distance": lambda ops, i, j, at: at((j - 2 * i) % 41),
}


@pytest.mark.parametrize("name", BIASES)
def test_a_relative_bias(name):
    bias = BIASES[name]

    @rd.operator
    def attention(q, k, v, table):
        h, i, j, d, e = rd.indices("h i j d e")
        s = rd.sum(d, q[h, i, d] * k[h, j, d]) / 8 + bias(rd, i, j, lambda at: table[h, at])
        return rd.sum(j, rd.softmax(j, s) * v[h, j, e]).to(bf16).axes(h, i, e)

    keys = bf16["H", "T", 64]
    compiled = attention.compile(
        bf16["H", "S", 64], keys, keys, f32["H", "R"], target=TARGET, typical=TYPICAL
    )
    if TARGET == "sm_90a" and name != "not_a_distance":
        assert compiled.report["predicted_seconds"] < 2 * compiled.report["bound_seconds"]
    rng = np.random.default_rng(0)
    q, k, v = (accuracy.normal(rng, bf16, 1, length, 64) for length in (203, 411, 411))
    table = accuracy.normal(rng, f32, 1, 41)

    def read(at):
        return np.where((at >= 0) & (at < 41), table[0, np.clip(at, 0, 40)], 0)

    added = bias(np, np.arange(203)[:, None], np.arange(411)[None], read)
    expected = accuracy.attention(q, k, v, modify=lambda s: s + added.astype(s.dtype))
    accuracy.assert_accurate(compiled.simulate(q, k, v, table), *expected)


def test_a_toeplitz_factor():
    @rd.operator
    def convolve(x, taps):
        h, j, b = rd.indices("h j b")
        i = rd.index("i", size=x.shape[1])
        return rd.sum(j, taps[h, i - j] * x[h, j, b]).to(bf16).axes(h, i, b)

    types = bf16["H", "S", 128], bf16["H", "R"]
    compiled = convolve.compile(*types, target=TARGET, typical={"H": 32})
    rng = np.random.default_rng(0)
    x, taps = accuracy.normal(rng, bf16, 2, 301, 128), accuracy.normal(rng, bf16, 2, 250)
    distance = np.arange(301)[:, None] - np.arange(301)
    matrix = np.where((distance >= 0) & (distance < 250), np.float64(taps)[:, distance % 250], 0)
    exact = matrix @ np.float64(x)
    accuracy.assert_accurate(compiled.simulate(x, taps), exact, accuracy.product(matrix, x))
