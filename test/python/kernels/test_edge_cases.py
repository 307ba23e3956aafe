"""Inputs of the kinds that have made released kernels give wrong results, NaN or a hang.

Q is 0 unless a test says otherwise, so attention gives the mean of the visible rows of V.
"""

import functools
import mmap

import accuracy
import numpy as np
import pytest
import rows
from accuracy import assert_accurate, normal
from decoding import decode, paged_decode
from gemm import gemm
from targets import TARGET
from tilings import kernels_run, without_copiers
from workloads import WORKLOADS, flip, log_sum_exp

import raddle as rd
from raddle import bf16, f16, f32, i32

SEEDS = (0, 1, 2)
QUERIES, KEYS = bf16["B", "S", 64], bf16["B", "T", 64]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def filled(values, *leading):
    """Row j is all values[j]."""
    column = np.asarray(values, np.float32)[..., None]
    return np.broadcast_to(column, (*leading, *column.shape[:-1], 64)).astype(bf16.numpy, order="C")


def assert_rows(result, values):
    np.testing.assert_array_equal(*accuracy.single(result, filled(values, *result.shape[:-2])))


@rd.operator
def masked_attention(q, k, v, *, sees):
    b, i, j, d, e = rd.indices("b i j d e")
    s = rd.sum(d, q[b, i, d] * k[b, j, d]) / 8
    seen = sees(i, j, i.size, j.size)
    o = rd.sum(j, rd.softmax(j, s, where=seen) * v[b, j, e])
    return o.to(q.dtype).axes(b, i, e), rd.logsumexp(j, s, where=seen).axes(b, i)


MASKS = {
    "none": lambda i, j, queries, keys: None,
    "earlier": lambda i, j, queries, keys: j < i,
    "causal": lambda i, j, queries, keys: j <= i + keys - queries,
}


@functools.cache
def attention(mask):
    return masked_attention.compile(
        QUERIES, KEYS, KEYS, target=TARGET, typical={"B": 64}, constants={"sees": MASKS[mask]}
    )


def mean_of_visible(mask, queries, v):
    """The result and the log-sum-exp."""
    q, k = filled(np.zeros(queries), len(v)), filled(np.ones(v.shape[1]), len(v))
    return attention(mask).simulate(q, k, v)


def check_random_attention(rng, mask, queries, keys, batch=1, v=None, **options):
    q, k = normal(rng, bf16, batch, queries, 64), normal(rng, bf16, batch, keys, 64)
    v = normal(rng, bf16, batch, keys, 64) if v is None else v
    seen = MASKS[mask](np.arange(queries)[:, None], np.arange(keys), queries, keys)
    seen = True if seen is None else seen
    out, lse = attention(mask).simulate(q, k, v, **options)
    assert_accurate(out, *accuracy.attention(q, k, v, seen))
    with np.errstate(all="ignore"):
        expected = log_sum_exp(q.astype(np.float64) @ flip(k).astype(np.float64) / 8, seen)
    np.testing.assert_allclose(lse, expected, rtol=2**-20, atol=2**-20)


def test_a_row_with_nothing_visible(rng):
    out, lse = mean_of_visible("earlier", 4, filled([1, 2, 3, 4], 1))
    assert_rows(out, [0, 1, 1.5, 2])
    np.testing.assert_allclose(lse[0], [-np.inf, 0, np.log(2), np.log(3)], atol=2**-22)
    check_random_attention(rng, "earlier", 4, 4)


@pytest.mark.parametrize(
    ("queries", "keys", "expected"), [(2, 5, [2.5, 3]), (5, 2, [0, 0, 0, 1, 1.5])]
)
def test_causal_with_unequal_lengths(rng, queries, keys, expected):
    assert_rows(mean_of_visible("causal", queries, filled(np.arange(keys) + 1, 1))[0], expected)
    check_random_attention(rng, "causal", queries, keys)


@pytest.mark.parametrize("mask", ["none", "causal"])
def test_the_residue_of_a_multiply_add_does_not_overflow(rng, mask):
    huge = filled([133120], 1)
    out, lse = attention(mask).simulate(huge, huge, huge)
    assert_rows(out, [133120])
    np.testing.assert_allclose(lse, 8 * 133120.0**2, rtol=2**-22)
    check_random_attention(rng, mask, 1, 1)


@pytest.mark.parametrize("mask", ["none", "causal"])
def test_no_keys_no_queries_and_no_batch(mask):
    out, lse = mean_of_visible(mask, 3, filled([], 2))
    assert_rows(out, [0, 0, 0])
    np.testing.assert_array_equal(lse, np.full((2, 3), -np.inf))
    assert [x.shape for x in mean_of_visible(mask, 0, filled([1, 2], 2))] == [(2, 0, 64), (2, 0)]
    assert [x.shape for x in mean_of_visible(mask, 3, filled([1, 2], 0))] == [(0, 3, 64), (0, 3)]


@rd.operator
def packed_attention(q, k, v, start, sequence):
    """Token i is in a sequence s, whose keys run from start[s] up to start[s + 1]."""
    i, j, d, e = rd.indices("i j d e")
    seen = (start[sequence[i]] <= j) & (j < start[sequence[i] + 1])
    weight = rd.softmax(j, rd.sum(d, q[i, d] * k[j, d]) / 8, where=seen)
    return rd.sum(j, weight * v[j, e]).to(q.dtype).axes(i, e)


def test_an_empty_sequence_inside_a_packed_batch(rng):
    keys = bf16["T", 64]
    compiled = packed_attention.compile(
        bf16["S", 64], keys, keys, i32["N+1"], i32["S"], target=TARGET
    )
    # The second sequence has no keys, and the third has no queries.
    start, sequence = np.int32([0, 3, 3, 4, 6]), np.int32([0, 1, 1, 3])
    v = filled(np.arange(6) + 1)
    assert_rows(compiled.simulate(filled([0] * 4), v, v, start, sequence), [2, 0, 0, 5.5])

    start, sequence = 70 * start, np.repeat(sequence, 70)
    q, k, v = (normal(rng, bf16, n, 64) for n in (280, 420, 420))
    seen = np.searchsorted(start, np.arange(420), "right") - 1 == sequence[:, None]
    assert_accurate(compiled.simulate(q, k, v, start, sequence), *accuracy.attention(q, k, v, seen))


def far_apart(values):
    """A view of `values` whose rows are 2³⁰ elements apart. Only their own pages take memory."""
    shape, strides = (1, *values.shape), (0, 2**30 * values.itemsize, values.itemsize)
    no_reserve = 0x4000
    memory = mmap.mmap(-1, strides[1] * len(values), mmap.MAP_PRIVATE | no_reserve)
    view = np.ndarray(shape, values.dtype, memory, strides=strides)
    view[0] = values
    return view


def test_offsets_beyond_32_bits(rng):
    assert_rows(mean_of_visible("none", 1, far_apart(filled([1, 2, 3])))[0], [2])
    check_random_attention(rng, "none", 5, 3, v=far_apart(normal(rng, bf16, 3, 64)))


def test_offsets_beyond_32_bits_without_tma(rng):
    v = far_apart(normal(rng, bf16, 3, 65))[..., 1:]
    out = far_apart(filled([np.nan] * 5)), np.zeros((1, 5), np.float32)
    check_random_attention(rng, "none", 5, 3, v=v, out=out)


@rd.operator
def one_feature_attention(q, k, v):
    b, i, j = rd.indices("b i j")
    return rd.sum(j, rd.softmax(j, q[b, i] * k[b, j]) * v[b, j]).axes(b, i)


def test_a_batch_beyond_the_limit_of_a_grids_later_axes(rng):
    batch = 65536
    compiled = one_feature_attention.compile(
        *[bf16["B", 1]] * 3, target=TARGET, typical={"B": batch}
    )
    v = (np.arange(batch) % 128).astype(bf16.numpy)[:, None]
    for q in (np.zeros_like(v), normal(rng, bf16, batch, 1)):
        np.testing.assert_allclose(compiled.simulate(q, q, v), *accuracy.single(v), rtol=2**-21)


@functools.cache
def split_decode():
    cache = bf16["B", 1, "T", 64]
    typical = {"B": 2, "T": 65536}
    types = bf16["B", 1, 64], cache, cache, i32["B"]
    return decode.compile(*types, target=TARGET, typical=typical, regions="whole")


def test_decoding_one_head_takes_two_kernels():
    assert len(split_decode().kernels) == 2


def test_merging_empty_partial_results(rng):
    assert "split" in [entry["outcome"] for entry in split_decode().report["fusion"]]
    q, v = filled([0], 3), filled(1 + np.arange(4096) % 4, 3, 1)
    length = np.int32([1, 4096, 0])
    assert_rows(split_decode().simulate(q, v, v, length)[:, 0], [1, 2.5, 0])

    q, k, v = normal(rng, bf16, 3, 1, 64), *normal(rng, bf16, 2, 3, 4096, 64)
    expected = accuracy.attention(q, k, v, np.arange(4096) < length[:, None, None])
    assert_accurate(split_decode().simulate(q, k[:, None], v[:, None], length), *expected)


def test_nan_in_the_unused_end_of_a_cache():
    v = filled(np.where(np.arange(300) < 13, np.arange(300) + 1, np.nan), 1, 1)
    assert_rows(split_decode().simulate(filled([0], 1), v, v, np.int32([13])), [7])


@pytest.mark.parametrize("heads", [1, 8])
def test_nan_in_unused_slots_of_a_paged_cache(rng, heads):
    cache = bf16["P", 4, 1, 64]
    compiled = paged_decode.compile(
        *(bf16["B", heads, 64], cache, cache, i32["B", "L"], i32["B"]),
        target=TARGET,
        typical={"B": 64, "L": 256},
    )
    table, length = np.int32([[5, 0, 3, 6, 1, -1]]), np.int32([13])

    def paged(used):
        slots = np.full((8 * 4, 64), np.nan, bf16.numpy)
        slots[(4 * table[0, :, None] + np.arange(4)).ravel()[:13]] = used
        return slots.reshape(8, 4, 1, 64)

    v = paged(filled(np.arange(13) + 1))
    assert_rows(compiled.simulate(filled([0] * heads, 1), v, v, table, length), [7] * heads)
    q, k, v = normal(rng, bf16, 1, heads, 64), *normal(rng, bf16, 2, 13, 64)
    out = compiled.simulate(q, paged(k), paged(v), table, length)
    assert_accurate(out, *accuracy.attention(q, k, v))


@pytest.mark.parametrize("typical_rows", [1, 16384])
def test_leading_blocks_that_are_all_minus_infinity(rng, typical_rows):
    typical = {"M": typical_rows, "N": 100_000}
    compiled = rows.cross_entropy.compile(f32["M", "N"], i32["M"], target=TARGET, typical=typical)
    label = np.int32([0, 50_000, 99_999])
    logits = np.full((3, 100_000), -np.inf, np.float32)
    logits[range(3), label] = 0, 3.5, -80
    # The largest weight is the product of two exponentials, each within 2 ulp.
    np.testing.assert_allclose(compiled.simulate(logits, label), 0, atol=2**-21)

    logits = normal(rng, f32, 3, 100_000)
    expected = log_sum_exp(logits.astype(np.float64)) - logits[range(3), label]
    plain = log_sum_exp(logits) - logits[range(3), label]
    assert_accurate(compiled.simulate(logits, label), expected, plain)


@functools.cache
def layer_norm(length):
    types, typical = (f32["M", "N"], f32["N"], f32["N"]), {"M": 16384, "N": length}
    return rows.layer_norm.compile(*types, target=TARGET, typical=typical)


@pytest.mark.parametrize("typical_length", [1024, 131072])
@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ([9, 10, 11], [-1.22474, 0, 1.22474]),
        ([80000, 80001, 80002, 80003], [-1.34164, -0.44721, 0.44721, 1.34164]),
    ],
    ids=["padding lanes", "cancelling variance"],
)
def test_layer_norm(rng, typical_length, row, expected):
    def run(x):
        return layer_norm(typical_length).simulate(x, np.ones_like(x[0]), np.zeros_like(x[0]))

    np.testing.assert_allclose(run(np.float32([row]))[0], expected, atol=1e-5)
    x, formula = normal(rng, f32, 50, len(row)), WORKLOADS["layer-norm-1k"].formula
    assert_accurate(run(x), formula(None, x.astype(np.float64), 1, 0), formula(None, x, 1, 0))


def test_fp8_saturates_and_keeps_nan(rng):
    formats = (rd.f8e4m3, rd.f8e5m2, rd.f8e4m3fnuz, rd.f8e5m2fnuz)

    @rd.operator
    def narrow(x):
        (i,) = rd.indices("i")
        return tuple(x[i].to(dtype).axes(i) for dtype in formats)

    compiled = narrow.compile(f32["N"], target=TARGET)
    e4m3, *_ = compiled.simulate(np.float32([448, 465, -1000, np.nan]))
    np.testing.assert_array_equal(e4m3.astype(np.float32), [448, 448, -448, np.nan])

    # Few bits, so that many values lie halfway between two neighbours.
    x = np.ldexp(rng.integers(-64, 64, 3000), rng.integers(-24, 13, 3000))
    x = np.float32([*x, np.inf, -np.inf, np.nan])
    for dtype, result in zip(formats, compiled.simulate(x), strict=True):
        largest = np.float32(dtype.finfo.max)
        expected = np.clip(x, -largest, largest).astype(dtype.numpy)
        np.testing.assert_array_equal(*accuracy.single(result, expected))


@functools.cache
def product():
    typical = {"M": 8192, "N": 8192, "K": 8192}
    return gemm.compile(f16["M", "K"], f16["K", "N"], target=TARGET, typical=typical)


def check_random_product(rng, m, n, k, **options):
    """Rows are aligned, whatever their length and even if there are none."""
    a, b = normal(rng, f16, m, k + 8 - k % 8)[:, :k], normal(rng, f16, k + 1, n)[:k]
    result, names = kernels_run(product(), a, b, **options)
    assert names == [product().kernels[0].name]
    assert_accurate(result, a.astype(np.float64) @ b.astype(np.float64), accuracy.product(a, b))


def one_element_in(a):
    memory = np.full((len(a), a.shape[1] + 1), np.nan, a.dtype)
    memory[:, 1:] = a
    return memory[:, 1:]


@pytest.mark.parametrize(
    ("view", "k"),
    [
        (one_element_in, 64),
        (lambda a: np.broadcast_to(a[0], a.shape), 64),
        (np.asfortranarray, 64),
        (np.ascontiguousarray, 63),
    ],
    ids=["one element in", "stride 0", "transposed", "odd K"],
)
def test_a_view_that_tma_cannot_take(rng, view, k):
    (kernel,) = product().kernels
    assert product().report["workspace_bytes"] == 0
    uncopied = without_copiers(product())
    result, names = kernels_run(uncopied, view(np.ones((70, k), "f2")), np.ones((k, 40), "f2"))
    np.testing.assert_array_equal(result, np.full((70, 40), k))
    assert len(names) == 1
    assert names != [kernel.name]

    a, b = view(normal(rng, f16, 70, k)), normal(rng, f16, k, 40)
    reference = a.astype(np.float64) @ b.astype(np.float64)
    for compiled in product(), uncopied:
        assert_accurate(compiled.simulate(a, b), reference, accuracy.product(a, b))


def tiling(compiled):
    """The tile's rows and columns, the loop's step, and the most trips that a ring holds."""
    kernel = compiled.report["kernels"][0]
    depth = max(ring["depth"] for schedule in kernel["schedules"] for ring in schedule["rings"])
    return *(kernel["tiles"][part]["extent"] for part in ("rows", "columns", "loop")), depth


def test_fewer_trips_than_stages(rng):
    *_, step, depth = tiling(product())
    for trips in range(2 * depth + 2):
        for seed in SEEDS:
            check_random_product(rng, 8, 8, trips * step, seed=seed)


def test_barrier_phases_on_a_blocks_later_tiles(rng):
    height, _, step, depth = tiling(product())
    for trips in range(2 * depth + 2):
        check_random_product(rng, 2 * height + 1, 8, trips * step, sm_count=1, seed=trips)


def test_barrier_phases_when_some_of_a_blocks_tiles_are_empty(rng):
    height, _, step, depth = tiling(attention("causal"))
    for trips in range(2 * depth + 2):
        check_random_attention(rng, "causal", 1, trips * step, batch=3, sm_count=1, seed=trips)
    # The first tile of each batch entry sees no key, and each later one sees more.
    keys = 3 * step
    for seed in SEEDS:
        check_random_attention(rng, "causal", height + keys, keys, batch=2, sm_count=1, seed=seed)


@pytest.mark.parametrize(("down", "across"), [(4, 9), (9, 4)])
def test_the_order_of_tiles_leaves_none_out(rng, down, across):
    # A tile that is left out stays NaN.
    height, width, *_ = tiling(product())
    for sm_count in (5, 132):
        check_random_product(rng, down * height - 3, across * width - 8, 8, sm_count=sm_count)
