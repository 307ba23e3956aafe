"""Indices under // and %, and products over windows of few channels."""

import random

import numpy as np
import pytest
from accuracy import assert_close
from targets import TARGET, uses_tensor_cores

import raddle as rd
from raddle import bf16, f32

pytestmark = pytest.mark.filterwarnings("ignore::raddle.PerformanceWarning")


def draw(dtype, *shape):
    return np.random.default_rng(shape).normal(0.25, 1, shape).astype(dtype.numpy)


@rd.operator
def upsample(x, w, *, stride=2, pad=1, channels_last=False):
    n, c, o, r, s = rd.indices("n c o r s")
    y, z = (
        rd.index(name, size=(x.shape[axis] - 1) * stride + w.shape[axis] - 2 * pad)
        for name, axis in [("y", 2), ("z", 3)]
    )
    down, across = y + pad - r, z + pad - s
    hit = (down % stride == 0) & (across % stride == 0)
    term = x[n, c, down // stride, across // stride] * w[c, o, r, s]
    out = rd.relu(rd.sum((c, r, s), term, where=hit)).to(bf16)
    return out.axes(n, y, z, o) if channels_last else out.axes(n, o, y, z)


def upsample_by_loops(x, w, stride, pad):
    x, w = x.astype(float), w.astype(float)
    height, width = ((x.shape[a] - 1) * stride + 1 for a in (2, 3))
    out = np.zeros((len(x), w.shape[1], height + w.shape[2] - 1, width + w.shape[3] - 1))
    for r, s in np.ndindex(w.shape[2:]):
        taps = np.einsum("ncyz,co->noyz", x, w[:, :, r, s])
        out[:, :, r : r + height : stride, s : s + width : stride] += taps
    return np.maximum(out[:, :, pad : out.shape[2] - pad, pad : out.shape[3] - pad], 0)


@pytest.mark.parametrize("seed", range(6))
def test_a_transposed_convolution(seed):
    pick = random.Random(seed).choice
    stride, pad, last = pick([2, 2, 3]), pick([0, 1]), seed % 2 == 1
    x = draw(bf16, pick([1, 3]), pick([3, 16, 40]), pick([3, 5]), pick([9, 64]))
    w = draw(bf16, x.shape[1], pick([16, 24]), pick([2, 3, 4]), pick([3, 4, 5]))
    constants = {"stride": stride, "pad": pad, "channels_last": last}
    compiled = upsample.compile(x, w, target=TARGET, constants=constants)
    expected = upsample_by_loops(x, w, stride, pad)
    assert_close(compiled.simulate(x, w), np.moveaxis(expected, 1, 3) if last else expected, bf16)


def test_a_transposed_convolution_multiplies_no_gaps():
    x, w = draw(bf16, 16, 64, 4, 64), draw(bf16, 64, 64, 3, 3)
    compiled = upsample.compile(x, w, target=TARGET)
    counts = {}
    assert_close(compiled.simulate(x, w, counts=counts), upsample_by_loops(x, w, 2, 1), bf16)
    dense = 2 * w.size * 16 * 7 * 127
    assert 0 < sum(count.tensor_flops for count in counts.values()) < dense / 2


def test_a_tap_that_is_removed_never_matters():
    x, w = draw(bf16, 1, 16, 4, 32), draw(bf16, 16, 16, 3, 3)
    x[0, 2, 1, 7] = w[3, 5, 1, 1] = np.inf
    compiled = upsample.compile(x, w, target=TARGET)
    expected = upsample.reference(x, w)
    np.testing.assert_array_equal(np.isfinite(compiled.simulate(x, w)), np.isfinite(expected))


@rd.operator
def convolve(x, w, *, stride=1, pad=0):
    n, c, o, r, s = rd.indices("n c o r s")
    y, z = (
        rd.index(name, size=(x.shape[axis] + 2 * pad - w.shape[axis]) // stride + 1)
        for name, axis in [("y", 2), ("z", 3)]
    )
    term = x[n, c, y * stride + r - pad, z * stride + s - pad] * w[o, c, r, s]
    return rd.sum((c, r, s), term).to(bf16).axes(n, o, y, z)


@pytest.mark.parametrize("regions", ["best", "unfused"])
@pytest.mark.parametrize(
    ("channels", "taps", "stride", "pad"), [(3, 7, 2, 3), (8, 3, 1, 1), (3, 4, 4, 0), (1, 5, 1, 0)]
)
def test_few_channels_fill_the_tensor_cores(channels, taps, stride, pad, regions):
    x, w = draw(bf16, 2, channels, 9, 72), draw(bf16, 32, channels, taps, taps)
    shifts = {"stride": stride, "pad": pad}
    compiled = convolve.compile(
        bf16["N", *x.shape[1:]], w, target=TARGET, regions=regions, constants=shifts
    )
    assert_close(compiled.simulate(x, w), convolve.reference(x, w, constants=shifts), bf16)
    assert any(map(uses_tensor_cores, compiled.kernels))


@pytest.mark.parametrize("width", [256, 200])
def test_digits_of_a_result_need_no_kernel(width):
    @rd.operator
    def block_diagonal(x, w):
        m, k = rd.indices("m k")
        n = rd.index("n", size=width)
        return rd.sum(k, x[m, n // 64 * 32 + k] * w[n // 64, n % 64, k]).to(bf16).axes(m, n)

    x, w = draw(bf16, 300, 128), draw(bf16, 4, 64, 32)
    compiled = block_diagonal.compile(x, w, target=TARGET)
    assert_close(compiled.simulate(x, w), block_diagonal.reference(x, w), bf16)
    assert [uses_tensor_cores(kernel) for kernel in compiled.kernels] == [True]


def group_norm(channels_last):
    @rd.operator
    def norm(x):
        n, c, y, z = rd.indices("n c y z")
        r = rd.index("r", size=8)

        def read(c):
            return x[n, y, z, c] if channels_last else x[n, c, y, z]

        member = read(c // 8 * 8 + r)
        mean = rd.mean((r, y, z), member)
        out = (read(c) - mean) * rd.rsqrt(rd.mean((r, y, z), (member - mean) ** 2))
        return out.axes(n, y, z, c) if channels_last else out.axes(n, c, y, z)

    return norm


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_group_is_reduced_once(channels_last):
    shape = (12, 40, 36) if channels_last else (36, 12, 40)
    norm, x = group_norm(channels_last), draw(f32, 2, *shape)
    compiled = norm.compile(f32["N", *shape], target=TARGET, typical={"N": 1024})
    assert_close(compiled.simulate(x), norm.reference(x), f32)
    # Two passes for the statistics and one for the result are twice the bound.
    report = norm.compile(f32[64, 64, 64, 64], target=TARGET).report
    assert report["predicted_seconds"] < 5 * report["bound_seconds"]


def test_an_index_of_both_factors_is_not_their_last_axis():
    @rd.operator
    def triangle(a, b):
        i, j, k, c = rd.indices("i j k c")
        return rd.sum(k, a[i, k, c] * b[j, k, c]).to(bf16).axes(i, j, c)

    compiled = triangle.compile(*[bf16["N", "N", 64]] * 2, target=TARGET, typical={"N": 1024})
    a = draw(bf16, 24, 24, 64)
    assert_close(compiled.simulate(a, a[::-1]), triangle.reference(a, a[::-1]), bf16)
    assert compiled.report["predicted_seconds"] < 4 * compiled.report["bound_seconds"]


def test_a_tuple_merges_axes():
    @rd.operator
    def heads(x, w):
        t, h, g, e, k = rd.indices("t h g e k")
        return rd.sum(k, x[t, h, k] * w[h, g, e, k]).to(bf16).axes(t, (h, g, e))

    x, w = draw(bf16, 200, 3, 32), draw(bf16, 3, 2, 64, 32)
    expected = np.einsum("thk,hgek->thge", x.astype(float), w.astype(float)).reshape(200, -1)
    assert_close(heads.reference(x, w), expected, bf16)
    fixed = heads.compile(bf16["T", "H", 32], bf16["H", 2, 64, 32], target=TARGET)
    assert len(fixed.kernels) == 1
    free = heads.compile(bf16["T", "H", "K"], bf16["H", "G", "E", "K"], target=TARGET)
    for compiled in fixed, free:
        assert_close(compiled.simulate(x, w), expected, bf16)
