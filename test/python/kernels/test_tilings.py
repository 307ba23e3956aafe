"""The ways in which the tiler reaches memory and nests its loops, each under its own checks."""

import accuracy
import numpy as np
import pytest
from accuracy import assert_accurate, normal
from attention import causal_attention
from linear import linear_cross_entropy
from rows import softmax
from tilings import without_copiers

import raddle as rd


def tiles(compiled):
    return {key: tile["index"] for key, tile in compiled.report["kernels"][0]["tiles"].items()}


def executed(compiled, text, *arguments):
    """The result, and how many of block 0's instructions contain `text`."""
    trace = {}
    result = compiled.simulate(*arguments, trace=trace)
    lines = compiled.kernels[0].ptx.splitlines()
    return result, sum(text in lines[line - 1] for _, line in trace[compiled.kernels[0].name])


@pytest.mark.parametrize("seed", range(4))
def test_any_schedule_inside_an_outer_loop(seed):
    """The rings' slots and parities carry on from one pass of the outer loop to the next."""
    compiled = linear_cross_entropy.compile(
        rd.bf16["T", "K"],
        rd.bf16["C", "K"],
        rd.i32["T"],
        target="sm_90a",
        typical={"T": 1 << 17, "C": 4096, "K": 4096},
        any_schedule=seed,
    )
    assert tiles(compiled) == {"rows": "t", "loop": "k"}
    rng = np.random.default_rng(seed)
    for depth in (8, 136, 328):
        x, w = normal(rng, rd.bf16, 70, depth), normal(rng, rd.bf16, 900, depth)
        label = rng.integers(0, 900, 70).astype(np.int32)

        def loss(logits, label=label):
            _, total = accuracy.softmax_parts(logits, True)
            return (np.log(total[:, 0]) + logits.max(1)) - logits[np.arange(70), label]

        reference = loss(x.astype(np.float64) @ w.astype(np.float64).T)
        result = compiled.simulate(x, w, label, seed=depth)
        assert_accurate(result, reference, loss(accuracy.product(x, w.T)))


@rd.operator
def shared_weight(x, w):
    b, i, n, k = rd.indices("b i n k")
    return rd.sum(k, x[b, i, k] * w[n, k]).axes(b, i, n)


def test_two_short_axes_share_the_rows():
    compiled = shared_weight.compile(
        rd.bf16["B", "S", "K"],
        rd.bf16["N", "K"],
        target="sm_90a",
        typical={"B": 16, "S": 8, "N": 32768},
    )
    assert tiles(compiled)["rows"] in ("b,i", "i,b")
    rng = np.random.default_rng(0)
    for batch, length in [(16, 8), (19, 7), (1, 1), (3, 0)]:
        x, w = normal(rng, rd.bf16, batch, length, 136), normal(rng, rd.bf16, 40, 136)
        reference = x.astype(np.float64) @ w.astype(np.float64).T
        assert_accurate(compiled.simulate(x, w), reference, accuracy.product(x, w.T))


@rd.operator
def dequantised(x, w, scale):
    m, n, k = rd.indices("m n k")
    weight = (w[n, k] * scale[n, k // 32]).to(x.dtype)
    return rd.sum(k, x[m, k] * weight).axes(m, n)


def test_a_computed_factor_reaches_the_tensor_cores():
    compiled = dequantised.compile(
        rd.bf16["M", "K"], rd.i8["N", "K"], rd.f32["N", "G"], target="sm_90a"
    )
    assert compiled.report["kernels"][0]["off_tensor_cores"] == []
    rng = np.random.default_rng(0)
    for depth in (160, 75):
        x, w = normal(rng, rd.bf16, 70, depth), rng.integers(-100, 127, (90, depth), np.int8)
        scale = normal(rng, rd.f32, 90, 5)
        weight = w * scale[:, np.arange(depth) // 32]
        reference = x.astype(np.float64) @ weight.astype(np.float64).T
        plain = accuracy.product(x, weight.astype(x.dtype).T)
        assert_accurate(compiled.simulate(x, w, scale), reference, plain)


def test_a_row_is_read_once_up_to_its_typical_length():
    compiled = softmax.compile(rd.bf16["M", "N"], target="sm_90a", typical={"N": 16384})
    assert compiled.report["kernels"][0]["shared_bytes"] >= 2 * 16384
    assert "ld.global.v4.b32" in compiled.kernels[0].ptx
    assert "st.global.v4.b32" in compiled.kernels[0].ptx
    rng = np.random.default_rng(0)
    for length in (8, 16384, 40000):
        x = normal(rng, rd.bf16, 3, length)
        exact, plain = (
            np.divide(*accuracy.softmax_parts(x.astype(dtype), True))
            for dtype in (np.float64, np.float32)
        )
        result, recalls = executed(compiled, "ld.shared.v4", x)
        assert recalls > 0
        assert_accurate(result, exact, plain)


def test_the_fallback_takes_any_view_and_ignores_unseen_nans():
    queries, keys = rd.bf16["B", "H", "S", 64], rd.bf16["B", "H", "T", 64]
    compiled = causal_attention.compile(queries, keys, keys, target="sm_90a")
    rng = np.random.default_rng(0)
    q, k, v = (normal(rng, rd.bf16, 1, 2, n, 64) for n in (100, 150, 150))
    spaced = np.full((1, 2, 150, 129), np.nan, v.dtype)
    spaced[..., 1::2] = v
    trace = {}
    result = without_copiers(compiled).simulate(
        q, np.asfortranarray(k), spaced[..., 1::2], trace=trace
    )
    assert list(trace) == [compiled.kernels[0].fallback.name]
    assert_accurate(result, *accuracy.attention(q, k, v, accuracy.causal(100, 150)))


@rd.operator
def repeated_sum(x):
    i, j = rd.indices("i j")
    return rd.sum(i, rd.min(j, rd.sum(j, x[i, j]))).axes()


def test_a_term_that_ignores_its_index():
    compiled = repeated_sum.compile(rd.i32["N", "N"], target="sm_90a", typical={"N": 1})
    x = np.arange(48 * 48, dtype=np.int32).reshape(48, 48)
    assert compiled.simulate(x) == x.sum()
