"""fp8 on the tensor cores: every layout, block scales, and the short accumulator."""

import functools

import accuracy
import fp8
import numpy as np
import pytest
from accuracy import assert_accurate, normal
from gemm import batched_gemm
from tilings import kernels_run, without_copiers

import raddle as rd
from raddle import bf16, f8e4m3, f8e5m2, f32

LARGE = dict.fromkeys("MNK", 8192)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def wide(*arrays):
    return [array.astype(np.float64) for array in arrays]


def spread(scale, like):
    """Block scales along the last axes of `like`, one for each element."""
    for axis, (blocks, size) in enumerate(zip(scale.shape, like.shape, strict=False)):
        if blocks != size:
            scale = np.repeat(scale, fp8.BLOCK, axis).take(range(size), axis)
    return scale.astype(np.float64)


def assert_one_fp8_kernel(compiled, products):
    (kernel,) = compiled.report["kernels"]
    assert (kernel["ptxas_notes"], kernel["loop_spills"], len(kernel["schedules"])) == ([], 0, 1)
    lines = [line for line in compiled.kernels[0].ptx.splitlines() if "mma_async" in line]
    assert len(lines) >= products
    assert all("k32.f32.e" in line for line in lines)


@rd.operator
def product(a, b, *, across):
    m, n, k = rd.indices("m n k")
    return rd.sum(k, a[m, k] * (b[k, n] if across else b[n, k])).axes(m, n)


@functools.cache
def compiled_product(dtype, across):
    b = dtype["K", "N"] if across else dtype["N", "K"]
    constants = {"across": across}
    return product.compile(dtype["M", "K"], b, target="sm_90a", typical=LARGE, constants=constants)


@pytest.mark.parametrize(("dtype", "across"), [(f8e4m3, False), (f8e4m3, True), (f8e5m2, True)])
def test_small_integers_multiply_exactly(rng, dtype, across):
    whole = compiled_product(dtype, across)
    assert_one_fp8_kernel(whole, 2)
    for compiled, k, n, kernel in [
        (whole, 400, 272, "product_0"),
        (whole, 37, 21, "product_0"),
        (without_copiers(whole), 37, 21, "product_fallback"),
    ]:
        a, b = rng.integers(-4, 5, (150, k)), rng.integers(-4, 5, (k, n))
        stored = (b if across else b.T).astype(dtype.numpy, order="C")
        result, ran = kernels_run(compiled, a.astype(dtype.numpy), stored, sm_count=2)
        assert ran[-1] == kernel
        np.testing.assert_array_equal(result, a @ b)


def test_the_short_accumulator_is_promoted():
    a = np.full((1, 4096), 1 / 8, f8e4m3.numpy)
    a[0, 0] = 256
    result, ran = kernels_run(compiled_product(f8e4m3, False), a, a)
    assert ran == ["product_0"]
    assert abs(result.item() - 65599.98) <= 4


@rd.operator
def chained(x, w, v):
    i, j, d, e = rd.indices("i j d e")
    hidden = rd.relu(rd.sum(d, x[i, d] * w[j, d]))
    return rd.sum(j, hidden * v[e, j], operands=f8e4m3).axes(i, e)


def test_a_computed_factor_meets_one_that_is_stored_along_the_sum(rng):
    types = f8e4m3["M", 64], f8e4m3["N", 64], f8e4m3[64, "N"]
    compiled = chained.compile(*types, target="sm_90a", typical={"M": 1 << 16})
    assert_one_fp8_kernel(compiled, 2)
    x, w, v = (rng.integers(-1, 2, shape) for shape in [(70, 64), (208, 64), (64, 208)])
    hidden = np.maximum(x @ w.T, 0).astype(f8e4m3.numpy).astype(np.float64)
    result = compiled.simulate(*(array.astype(f8e4m3.numpy) for array in (x, w, v)))
    np.testing.assert_array_equal(result, hidden @ v.T)


def test_a_left_factor_that_is_stored_across_the_sum(rng):
    constants = {"transpose_a": True, "transpose_b": True}
    types = f8e4m3["Z", "K", "M"], f8e4m3["Z", "N", "K"]
    compiled = batched_gemm.compile(*types, target="sm_90a", constants=constants)
    a, b = rng.integers(-1, 2, (2, 144, 80)), rng.integers(-1, 2, (2, 48, 144))
    result = compiled.simulate(a.astype(f8e4m3.numpy), b.astype(f8e4m3.numpy))
    expected = (np.swapaxes(a, 1, 2) @ np.swapaxes(b, 1, 2)).astype(result.dtype)
    np.testing.assert_array_equal(*accuracy.single(result, expected))


def test_gemm_with_one_scale_each(rng):
    types = f8e4m3["M", "K"], f8e4m3["N", "K"], f32, f32
    compiled = fp8.scaled_gemm.compile(*types, target="sm_90a", typical=LARGE)
    assert_one_fp8_kernel(compiled, 4)
    a, b = normal(rng, f8e4m3, 150, 400), normal(rng, f8e4m3, 200, 400)
    reference = np.matmul(*wide(a, b.T)) * 0.375
    assert_accurate(compiled.simulate(a, b, 0.75, 0.5), reference, reference)


def test_gemm_with_block_scales(rng):
    types = f8e4m3["M", "K"], f8e4m3["N", "K"], f32["M", "KB"], f32["NB", "KB"]
    typical = LARGE | {"KB": 64, "NB": 64}
    compiled = fp8.block_scaled_gemm.compile(*types, target="sm_90a", typical=typical)
    assert_one_fp8_kernel(compiled, 4)
    for k in 400, 16, 131:
        a, b = normal(rng, f8e4m3, 210, k), normal(rng, f8e4m3, 264, k)
        scale_a, scale_b = (normal(rng, f32, n, -(-k // 128)) for n in (210, 3))
        reference = (a.astype(np.float64) * spread(scale_a, a)) @ (
            b.astype(np.float64) * spread(scale_b, b)
        ).T
        result = compiled.simulate(a, b, scale_a, scale_b, sm_count=2)
        assert_accurate(result, reference, reference)


def scaled_attention(q, k, v, scales, seen):
    """The reference, and the result with weights rounded to fp8 as they are."""
    by_q, by_k, by_v = (spread(scale, q[..., 0])[..., None] for scale in scales)
    q, k, v = wide(q, k, v)
    scores = (q * by_q) @ np.swapaxes(k * by_k, -1, -2) * q.shape[-1] ** -0.5
    weights, total = accuracy.softmax_parts(scores, seen)
    rounded = weights.astype(f8e4m3.numpy).astype(np.float64)
    return weights @ (v * by_v) / total, rounded @ (v * by_v) / total


def test_causal_attention_with_block_scales(rng):
    types = *[f8e4m3["B", 2, "S", 128]] * 3, *[f32["B", 2, "SB"]] * 3
    compiled = fp8.block_scaled_attention.compile(
        *types, target="sm_90a", typical={"B": 32, "SB": 32}, constants={"causal": True}
    )
    assert_one_fp8_kernel(compiled, 8)
    q, k, v = (normal(rng, f8e4m3, 1, 2, 300, 128) for _ in range(3))
    scales = [rng.uniform(0.5, 1, (1, 2, 3)).astype(np.float32) for _ in range(3)]
    # These would leave the range of fp8 if they were rounded with the weights or the values.
    scales[2][0] = [1e-6, -3e-6, 0], [5000, 1000, -2000]
    expected = scaled_attention(q, k, v, scales, accuracy.causal(300, 300))
    result = compiled.simulate(q, k, v, *scales, sm_count=2)
    assert result.dtype == bf16.numpy
    assert_accurate(result, *expected)

    strided = np.repeat(v, 2, -1)[..., ::2]
    result, ran = kernels_run(without_copiers(compiled), q, k, strided, *scales)
    assert ran == ["block_scaled_attention_fallback"]
    assert_accurate(result, *expected)


@rd.operator
def prefix(q, k, v, scale, length):
    i, j, d, e = rd.indices("i j d e")
    weight = rd.softmax(j, rd.sum(d, q[i, d] * k[j, d]) / 8, where=j < length)
    return rd.sum(j, weight * v[j, e] * scale[j // 64], operands=f8e4m3).axes(i, e)


def test_values_and_scales_that_no_row_sees_do_not_matter(rng):
    keys = f8e4m3["T", 64]
    types = f8e4m3["S", 64], keys, keys, f32["TB"], rd.i32
    compiled = prefix.compile(*types, target="sm_90a", typical={"S": 1 << 16})
    assert_one_fp8_kernel(compiled, 2)
    q = np.zeros((70, 64), f8e4m3.numpy)
    for length in 0, 1, 64, 128:
        v = rng.integers(-4, 5, (300, 64)).astype(f8e4m3.numpy)
        scale = np.float32([2, -4, 1, 1, 1])
        terms = v.astype(np.float64) * np.repeat(scale, 64)[:300, None]
        v[length:], scale[-(-length // 64) :] = np.nan, np.nan
        expected = np.broadcast_to(terms[:length].sum(0) / max(length, 1), (70, 64))
        np.testing.assert_allclose(compiled.simulate(q, v, v, scale, length), expected, 2.0**-21)
