"""Data on which a refactored sum, or a factor in f16 or fp8, could differ from the formula.

Q and K are 0 unless a test says otherwise, so attention gives the mean of the visible rows of V.
Every test runs on an NVIDIA and an AMD target.
"""

import functools

import accuracy
import numpy as np
import pytest
from targets import TARGET, uses_tensor_cores

import raddle as rd
from raddle import bf16, f16, f32, i8, i32, i64

inf, nan = np.inf, np.nan
LARGEST_I64 = 2**63 - 1


@pytest.fixture(params=["sm_90a", "gfx942"] if TARGET == "sm_90a" else [TARGET])
def target(request):
    return request.param


@functools.cache
def build(op, target, *types, **typical):
    return op.compile(*types, target=target, typical=typical)


def rows(dtype, values, width=64):
    """Row j is all values[j]."""
    column = np.asarray(values, np.float32)[:, None]
    return np.repeat(column, width, 1).astype(dtype.numpy)


def full(dtype, value, *shape):
    return np.full(shape, value, np.float32).astype(dtype.numpy)


def check(result, expected, rtol=2**-10):
    result = np.asarray(result, np.float64)
    np.testing.assert_allclose(result, np.broadcast_to(expected, result.shape), rtol=rtol)


def check_rows(result, values, rtol=2**-10):
    check(result, np.asarray(values)[:, None], rtol)


def fp8(target):
    return rd.f8e4m3fnuz if target == "gfx942" else rd.f8e4m3


def attend(q, k, value, where=lambda i, j: None, **options):
    i, j, d, e = rd.indices("i j d e")
    s = rd.sum(d, q[i, d] * k[j, d]) / 8
    return rd.sum(j, rd.softmax(j, s, where=where(i, j)) * value(j, e), **options).axes(i, e)


# Removed terms


@rd.operator
def causal(q, k, v):
    return attend(q, k, lambda j, e: v[j, e], lambda i, j: j <= i)


def test_an_infinity_in_a_later_token(target):
    compiled = build(causal, target, *[f16["S", 64]] * 3)
    zeros = full(f16, 0, 2, 64)
    check_rows(compiled.simulate(zeros, zeros, rows(f16, [1, inf])), [1, inf])

    q, k, v = accuracy.normal(np.random.default_rng(0), f16, 3, 90, 64)
    reference, plain = accuracy.attention(q, k, v, accuracy.causal(90, 90))
    v[70, 3], v[80, 40] = nan, -inf
    result = compiled.simulate(q, k, v)
    check(result[70:, 3], nan)
    check(result[80:, 40], -inf)
    result[70:, 3], result[80:, 40] = plain[70:, 3], plain[80:, 40]
    accuracy.assert_accurate(result, reference, plain)


@rd.operator
def packed(q, k, v, document):
    return attend(q, k, lambda j, e: v[j, e], lambda i, j: document[i] == document[j])


def test_an_infinity_in_another_document(target):
    types = (*[f16["S", 64]] * 3, i32["S"])
    zeros, v = full(f16, 0, 8, 64), full(f16, 1, 8, 64)
    v[7, 0] = inf
    arguments = (zeros, zeros, v, np.int32([0] * 4 + [1] * 4))
    check(build(packed, target, *types).simulate(*arguments)[:4], 1)

    gradient = rd.vjp(packed).compile(*types, f16["S", 64], target=target)
    cotangent = rows(f16, [1] * 7 + [nan])
    dq, dk, dv = gradient.simulate(*arguments, cotangent)
    check(dq[:4], 0)
    check(dk[:4], 0)
    check(dv[:4], 1)
    check(dv[4:], nan)


def test_the_gradient_of_a_lookup_that_misses(target):
    @rd.operator
    def embed(table, ids):
        b, t, d = rd.indices("b t d")
        return table[ids[b, t], d].to(f16).axes(b, t, d)

    gradient = rd.vjp(embed).compile(f16["V", 64], i32["B", "T"], f16["B", "T", 64], target=target)
    table, cotangent = full(f16, 0, 3, 64), rows(f16, [1, nan])[None]
    check_rows(gradient.simulate(table, np.int32([[0, -1]]), cotangent)[0], [1, 0, 0])
    check_rows(gradient.simulate(table, np.int32([[0, 2]]), cotangent)[0], [1, 0, nan])


def test_a_removed_nan_in_a_factor_that_is_scaled(target):
    @rd.operator
    def gated(a, b):
        i, j, e = rd.indices("i j e")
        return rd.sum(j, rd.exp(a[i, j]) * (b[j, e] * b[j, e]), where=j <= i).axes(i, e)

    compiled = build(gated, target, f16["M", 16], f16[16, 16], M=64)
    result = compiled.simulate(full(f16, 0, 3, 16), rows(f16, [300, inf, nan] + [1] * 13, 16))
    check_rows(result, [90000, inf, nan])


def test_a_condition_that_never_holds(target):
    @rd.operator
    def nothing(x):
        (j,) = rd.indices("j")
        return rd.sum(j, x[j] * rd.where(j > j, x[j], 0)).axes()

    check(build(nothing, target, f32[2]).simulate(np.float32([1, nan])), 0)


def test_a_leak_that_a_comparison_would_hide(target):
    @rd.operator
    def positives(a, b):
        i, j, e = rd.indices("i j e")
        return rd.sum(e, rd.sum(j, a[i, j] * b[j, e], where=j <= i) > 0).axes(i)

    compiled = positives.compile(bf16["M", 32], bf16[32, "N"], target=target)
    result = compiled.simulate(full(bf16, 1, 5, 32), rows(bf16, [1, 1, 1, nan] + [1] * 28, 40))
    np.testing.assert_array_equal(result, [40, 40, 40, 0, 0])


# Scales and ranges


@rd.operator
def scaled_cache(q, k, v, scale):
    operands = v.dtype if v.dtype.kind == "float" else None
    return attend(q, k, lambda j, e: v[j, e] * scale[j], operands=operands)


def test_a_cache_of_bytes_with_a_scale_for_each_token(target):
    compiled = build(scaled_cache, target, f16["S", 64], f16["T", 64], i8["T", 64], f32["T"])
    assert uses_tensor_cores(compiled.kernels[0])
    q, k = full(f16, 0, 1, 64), full(f16, 0, 8192, 64)
    check(compiled.simulate(q, k, full(i8, 100, 8192, 64), full(f32, 2e-4, 8192)), 0.02)

    rng = np.random.default_rng(0)
    q, k = accuracy.normal(rng, f16, 1, 64), accuracy.normal(rng, f16, 32768, 64)
    values = rng.normal(0, 0.1, (32768, 64))
    scale = np.float32(abs(values).max(1) / 127)
    arguments = q, k, np.int8(np.rint(values / scale[:, None])), scale
    error, _ = accuracy.errors(compiled.simulate(*arguments), scaled_cache.reference(*arguments))
    assert error < 3e-4


def test_a_cache_of_fp8_with_a_scale_for_each_token(target):
    dtype = fp8(target)
    compiled = build(scaled_cache, target, f16["S", 64], f16["T", 64], dtype["T", 64], f32["T"])
    largest, zeros = float(dtype.finfo.max), full(f16, 0, 4, 64)
    result = compiled.simulate(zeros, zeros, full(dtype, largest, 4, 64), full(f32, 2**-11, 4))
    check(result, largest * 2**-11)


def test_a_mean_whose_sum_is_past_f16(target):
    @rd.operator
    def linear_attention(q, k, v):
        i, j, d, e = rd.indices("i j d e")
        return rd.sum(d, q[i, d] * rd.mean(j, k[j, d] * v[j, e])).axes(i, e)

    compiled = linear_attention.compile(f16["S", 16], f16["T", 16], f16["T", 16], target=target)
    check(compiled.simulate(full(f16, 1, 2, 16), *(full(f16, x, 8192, 16) for x in (1, 8))), 128)


@rd.operator
def squared_relu(x, w):
    m, n, k = rd.indices("m n k")
    return rd.sum(k, rd.relu(x[m, k]) ** 2 / 1024 * w[k, n]).axes(m, n)


def test_a_computed_factor_outside_f16(target):
    compiled = build(squared_relu, target, f16["M", "K"], f16["K", "N"])
    assert uses_tensor_cores(compiled.kernels[-1])
    x = np.float16([300, 60000, 1e-4, 0])
    result = compiled.simulate(rows(f16, x, 16), full(f16, 1, 16, 8))
    check_rows(result, np.float64(x) ** 2 / 64)


def test_two_computed_factors_outside_f16(target):
    @rd.operator
    def squares(x, w):
        m, n, k = rd.indices("m n k")
        return rd.sum(k, (x[m, k] * x[m, k]) * (w[k, n] * w[k, n])).axes(m, n)

    compiled = squares.compile(f16["M", "K"], f16["K", "N"], target=target)
    assert not compiled.report["kernels"][-1]["off_tensor_cores"]
    sizes = np.float64([2**-13, 1, 2**15])
    result = compiled.simulate(rows(f16, sizes, 200), rows(f16, sizes, 200).T)
    check(result, 200 * np.outer(sizes, sizes) ** 2)


def test_a_factor_keeps_the_scale_that_it_is_rounded_with(target):
    dtype = fp8(target)

    @rd.operator
    def quantised(x, scale, w):
        m, n, k = rd.indices("m n k")
        return (rd.sum(k, x[m, k] / scale[m] * w[n, k], operands=dtype) * scale[m]).axes(m, n)

    compiled = quantised.compile(f32["M", "K"], f32["M"], dtype["N", "K"], target=target)
    x = np.float32([2**-11, 1024])
    result = compiled.simulate(rows(f32, x, 32), x / dtype.finfo.max, full(dtype, 1, 16, 32))
    check_rows(result, [0.015625, 32768])


def test_a_wide_integer_times_f16(target):
    @rd.operator
    def product(a, b):
        m, n, k = rd.indices("m n k")
        return rd.sum(k, a[m, k] * b[k, n]).axes(m, n)

    compiled = product.compile(i32["M", "K"], f16["K", "N"], target=target)
    check(compiled.simulate(full(i32, 70000, 2, 16), full(f16, 1, 16, 8)), 1120000, rtol=0)


@rd.operator
def one_type_attention(q, k, v):
    return attend(q, k, lambda j, e: v[j, e], operands=v.dtype)


def test_many_small_weights_beside_a_large_one_in_fp8(target):
    dtype = fp8(target)
    types = dtype["S", 64], dtype["T", 64], dtype["T", 64]
    compiled = build(one_type_attention, target, *types, S=65536)
    q, k = full(dtype, 0, 1, 64), full(dtype, 0, 32768, 64)
    q[0, 0], k[0, 0] = 8, 13
    # One rounding of fp8 is shared by all the small weights, which make up 7% of the sum.
    check(compiled.simulate(q, k, full(dtype, 1, 32768, 64)), 1, rtol=2**-4 * 0.07)


def test_weights_that_are_too_small_for_f16(target):
    compiled = build(causal, target, *[f16["S", 64]] * 3)
    q, k, v = rows(f16, [1 / 8] * 3), rows(f16, [17.5, 0, 0]), rows(f16, [0, 1, 1])
    check_rows(compiled.simulate(q, k, v), np.exp(-17.5) * np.arange(3), rtol=2**-6)


# Refactored sums


@rd.operator
def normalised_product(x, w):
    m, n, k = rd.indices("m n k")
    return rd.sum(k, x[m, k] / rd.max(k, x[m, k]) * w[k, n]).axes(m, n)


def test_a_deferred_division(target):
    compiled = build(normalised_product, target, bf16["M", "K"], bf16["K", "N"])
    x, w = rows(bf16, [2.0**100, 2.0**-100, -1, 1], 16), full(bf16, 1, 16, 8)
    x[2, 0] = 0
    w[:, :3] = 2.0**100, 2.0**-100, 1
    expected = 16 * np.float64(w[:1]) * [[1], [1], [nan], [1]]
    check(compiled.simulate(x, w), expected)
    check(compiled.simulate(x[1:2], w[:, 1:]), expected[1, 1:])


def test_a_pending_divisor_of_zero(target):
    @rd.operator
    def shares(x, y, w):
        m, n, k = rd.indices("m n k")
        return rd.sum(k, x[m, k] / rd.sum(k, y[m, k]) * w[k, n]).axes(m, n)

    compiled = shares.compile(bf16["M", "K"], bf16["M", "K"], bf16["K", "N"], target=target)
    x = rows(bf16, [1, -1, 1], 16)
    x[2, 5] = -1
    check_rows(compiled.simulate(x, 0 * x, full(bf16, 1, 16, 8)), [inf, -inf, nan])


def test_a_scale_taken_out_of_a_product(target):
    @rd.operator
    def scaled(x, scale, w):
        m, n, k = rd.indices("m n k")
        return rd.sum(k, x[m, k] * scale[m] * w[k, n]).axes(m, n)

    compiled = scaled.compile(bf16["M", "K"], f32["M"], bf16["K", "N"], target=target)
    x, scale = rows(bf16, [1, 1, 2.0**100], 16), np.float32([inf, inf, 2.0**-100])
    x[1, 0] = -1
    check_rows(compiled.simulate(x, scale, full(bf16, 2.0**100, 16, 8)), [inf, nan, 2.0**104])


@pytest.mark.parametrize(
    "factor",
    [
        lambda x, scale: scale * x,
        lambda x, scale: -(rd.relu(x) / (-1 / scale)),
        lambda x, scale: (x / 256).to(f16) * scale * rd.sqrt(x * x).to(f16),
    ],
)
def test_a_stored_factor_of_f16_leaves_its_scale_out(target, factor):
    @rd.operator
    def scaled(x, scale, w):
        m, n, k = rd.indices("m n k")
        return rd.sum(k, factor(x[m, k], scale[m]) * w[k, n]).axes(m, n)

    types = f16["M", "K"], f32["M"], f16["K", "N"]
    compiled = scaled.compile(*types, target=target, regions="unfused")
    x, scale = full(f16, 256, 2, 16), np.float32([2.0**20, 2.0**-40])
    check_rows(compiled.simulate(x, scale, full(f16, 1, 16, 8)), [2.0**32, 2.0**-28])


@pytest.mark.parametrize("dtype", [bf16, rd.i8])
def test_an_exact_factor_is_not_stored_with_its_scale(target, dtype):
    @rd.operator
    def scaled(x, scale, w):
        m, n, k = rd.indices("m n k")
        return rd.sum(k, (x[m, k] * scale[m]) * (w[k, n] * 257.0)).axes(m, n)

    types = dtype["M", "K"], f32["M"], dtype["K", "N"]
    compiled = scaled.compile(*types, target=target, regions="unfused")
    result = compiled.simulate(full(dtype, 1, 1, 16), np.float32([1025]), full(dtype, 1, 16, 8))
    np.testing.assert_array_equal(result, 16 * 1025 * 257)


@pytest.mark.filterwarnings("ignore::raddle.PerformanceWarning")
@pytest.mark.parametrize("dtype", [f32, bf16])
def test_a_scale_taken_out_of_an_inner_sum(target, dtype):
    @rd.operator
    def chain(a, b, c):
        m, k, r, n = rd.indices("m k r n")
        return rd.sum(k, rd.sum(r, a[m, k] * b[k, r] * c[r, n])).axes(m, n)

    types = dtype["M", "K"], dtype["K", "R"], dtype["R", "N"]
    compiled = chain.compile(*types, target=target, typical={"R": 512, "N": 64}, regions="whole")
    tiny = 2.0**-90
    a, b, c = rows(dtype, [2.0**100, 0], 16), full(dtype, tiny, 16, 16), full(dtype, tiny, 16, 2)
    check_rows(compiled.simulate(a, b, c), [2.0**-72, 0])


def test_a_vast_value_under_a_lagging_maximum(target):
    compiled = build(one_type_attention, target, bf16["S", 64], bf16["T", 64], bf16["T", 64])
    q, k = full(bf16, 0, 1, 64), full(bf16, 0, 600, 64)
    q[0, 0], k[300:, 0] = 8, 4
    check(compiled.simulate(q, k, full(bf16, 2.0**126, 600, 64)), 2.0**126)


@rd.operator
def moments(x):
    m, n = rd.indices("m n")
    centred, offset = x[m, n] - rd.mean(n, x[m, n]), x[m, n] - rd.max(n, x[m, n])
    return rd.sum(n, centred * centred).axes(m), rd.sum(n, offset * 0.5 * x[m, n]).axes(m)


def test_shifted_sums_at_the_ends_of_f32(target):
    compiled = build(moments, target, f32["M", "N"], M=65536, N=1024)
    x = np.zeros((5, 3000), np.float32)
    x[0, 0], x[0, -1] = -3e38, 3e38
    x[1, 0], x[2, -1], x[3, 1500], x[4] = inf, -inf, 1e20, 1e19
    with np.errstate(all="ignore"):
        centred, offset = x - x.mean(1, keepdims=True), x - x.max(1, keepdims=True)
        expected = (centred * centred).sum(1), (offset * np.float32(0.5) * x).sum(1)
    variance, weighted = compiled.simulate(x)
    check(variance[:4], expected[0][:4])
    # The mean is off by what 3000 roundings add up to.
    assert variance[4] < 3000 * (1e19 * 2**-24 * 3000**0.5) ** 2
    check(weighted, expected[1])


# Bounds of masks

WINDOWS = {
    "differences": lambda i, j, w: (i - j < w) & (j - i < w),
    "subtracted": lambda i, j, w: (j > i - w) & (j <= i),
    "sums that wrap": lambda i, j, w: (j < i + w) & (j + w > i),
}


@pytest.mark.parametrize("window", WINDOWS)
def test_a_bound_near_the_limits_of_i64(target, window):
    @rd.operator
    def local_mean(x, w):
        (j,), i = rd.indices("j"), rd.index("i", size=x.shape[0])
        return rd.mean(j, x[j], where=WINDOWS[window](i, j, w)).axes(i)

    compiled = local_mean.compile(f32["N"], i64, target=target)
    x = np.float32([1, 2, 4, 8])
    for w in (2, LARGEST_I64, LARGEST_I64 - 2, -LARGEST_I64, -LARGEST_I64 - 1):
        check(compiled.simulate(x, w), local_mean.reference(x, w), rtol=2**-21)


def weigh(q, k):
    i, j, d = rd.indices("i j d")
    return rd.softmax(j, rd.sum(d, q[i, d] * k[j, d])), i, j


@rd.operator
def all_weights(q, k, best):
    p, i, j = weigh(q, k)
    return (p - rd.where(j == best[i], 1.0, 0.0)).axes(i, j)


@rd.operator
def read_weight(q, k, best):
    p, i, j = weigh(q, k)
    return (p.axes(i, j)[i, best[i]] - 1).axes(i)


@rd.operator
def masked_weight(q, k, best):
    p, i, j = weigh(q, k)
    return (rd.sum(j, p, where=j == best[i]) - 1).axes(i)


@pytest.mark.parametrize("op", [all_weights, read_weight, masked_weight])
@pytest.mark.parametrize("dtype", [f32, bf16])
def test_vast_scores_agree_with_their_own_maximum(target, dtype, op):
    rng = np.random.default_rng(0)
    q, k = ((1e6 * rng.standard_normal((n, 64))).astype(dtype.numpy) for n in (5, 300))
    best = (q.astype(np.float64) @ k.astype(np.float64).T).argmax(1)
    compiled = build(op, target, dtype["I", 64], dtype["J", 64], i64["I"], I=4, J=8192)
    np.testing.assert_allclose(compiled.simulate(q, k, best), 0, atol=2**-20)
