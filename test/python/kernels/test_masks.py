"""Masks of any spelling: they are right, and a loop takes only the blocks that keep something."""

import functools
import itertools
import os
import random

import accuracy
import numpy as np
import pytest
from targets import TARGET

import raddle as rd
from raddle import bf16, bool_, i32, i64, u8

pytestmark = pytest.mark.filterwarnings("ignore::raddle.PerformanceWarning")

TYPICAL, FEATURES = 8192, 64
X = bf16["H", "S", FEATURES]


def attention(seen, fill=None):
    @rd.operator
    def masked(q, k, v, *data):
        h, i, j, d, e = rd.indices("h i j d e")
        s = rd.sum(d, q[h, i, d] * k[h, j, d]) / 8
        kept = seen(i, j, *data)
        p = rd.softmax(j, rd.where(kept, s, fill)) if fill else rd.softmax(j, s, where=kept)
        return rd.sum(j, p * v[h, j, e]).to(bf16).axes(h, i, e)

    return masked


def documents(length):
    return np.int32(np.arange(length) // 300)


def starts(length):
    return 300 * documents(length)


def table(length, side=128):
    blocks = -(-length // side)
    return np.random.default_rng(0).random((blocks, blocks)) < 0.25


def padding(length):
    return (np.arange(length) >= 150) & (np.arange(length) < length // 2)


# The same function serves NumPy and the notation. Then come each tensor's type and data.
MASKS = {
    "distance": (lambda i, j: abs(i - j) <= 200,),
    "square": (lambda i, j: (i - j) * (i - j) < 40_000,),
    "negated": (lambda i, j: ~((j > i) | (i - j > 300)),),
    "sinks": (lambda i, j: (j <= i) & ((i - j < 200) | (j < 4)),),
    "chunks": (lambda i, j: (j <= i) & (i // 384 == j // 384),),
    "stripes": (lambda i, j: (i >> 7) % 3 == j // 128 % 3,),
    "starts": (lambda i, j, start: (start[i] <= j) & (j <= i), (i32["S"], starts)),
    "labels": (lambda i, j, doc: doc[i] == doc[j], (i32["S"], documents)),
    "wide_labels": (
        lambda i, j, doc: (doc[i] == doc[j]) & (j <= i),
        (i64["S"], lambda length: (np.int64(documents(length)) << 32) - 1),
    ),
    "padding": (lambda i, j, valid: valid[j] & (i >= 0), (bool_["S"], padding)),
    "table": (lambda i, j, keep: keep[i // 128, j // 128] & (j <= i), (bool_["N", "N"], table)),
    "fine_table": (
        lambda i, j, keep: keep[i // 64, j // 64],
        (bool_["N", "N"], functools.partial(table, side=64)),
    ),
}


@functools.cache
def build(name, fill=None):
    seen, *data = MASKS[name]
    typical = {f"data{n}": make(TYPICAL) for n, (_, make) in enumerate(data)}
    types = [type_ for type_, _ in data]
    return attention(seen, fill).compile(
        X, X, X, *types, target=TARGET, typical={"H": 32, "S": TYPICAL, **typical}
    )


def draw(length):
    rng = np.random.default_rng(length)
    return [accuracy.normal(rng, bf16, 1, length, FEATURES) for _ in range(3)]


def keeps(seen, length, *data):
    i = np.arange(length)
    return np.broadcast_to(seen(i[:, None], i[None], *data), (length, length))


def check(compiled, kept, *data, **options):
    q, k, v = draw(len(kept))
    # What no row keeps never matters.
    unused = np.where(kept.any(0)[:, None], 0, np.nan).astype(bf16.numpy)
    result = compiled.simulate(q, k + unused, v + unused, *data, **options)
    rows = kept.any(1)
    exact, plain = accuracy.attention(q, k, v, kept)
    accuracy.assert_accurate(result[:, rows], exact[:, rows], plain[:, rows])
    assert not result[:, ~rows].any()


def assert_only_live_blocks(compiled, kept, counts):
    tiles = compiled.report["kernels"][-1]["tiles"]
    rows, extent = tiles["rows"]["extent"], tiles["loop"]["extent"]
    live = sum(
        kept[top : top + rows, left : left + extent].any()
        for top in range(0, len(kept), rows)
        for left in range(0, len(kept), extent)
    )
    flops = sum(count.tensor_flops for count in counts.values())
    assert 0 < flops <= 1.3 * live * rows * extent * 4 * FEATURES


@pytest.mark.parametrize("name", MASKS)
def test_only_blocks_that_keep_a_term_are_multiplied(name):
    seen, *makers = MASKS[name]
    compiled, counts = build(name), {}
    for length in 77, 1531:
        data = [make(length) for _, make in makers]
        kept = keeps(seen, length, *data)
        counts.clear()
        check(compiled, kept, *data, counts=counts)
    assert_only_live_blocks(compiled, kept, counts)


@pytest.mark.parametrize("type_", [bool_, u8, i32])
def test_a_mask_given_for_every_pair(type_):
    def seen(i, j, flags):
        return flags[i, j] if type_ == bool_ else flags[i, j] > 0

    typical = {"H": 32, "S": 4096}
    compiled = attention(seen).compile(X, X, X, type_["S", "S"], target=TARGET, typical=typical)
    rng = np.random.default_rng(0)
    for length in 77, 1104:
        blocks = table(length, 384) | np.eye(-(-length // 384), dtype=bool)
        kept = np.kron(blocks, np.ones((384, 384), bool))[:length, :length]
        # Most blocks stay whole.
        kept[rng.integers(0, length, 9), rng.integers(0, length, 9) // 3] = False
        kept[5], kept[:, 70] = False, False
        counts = {}
        check(compiled, kept, (kept * 200).astype(type_.numpy), counts=counts)
    assert_only_live_blocks(compiled, kept, counts)


def test_flags_past_the_end_of_the_keys_do_not_count():
    @rd.operator
    def masked(q, k, v, flags):
        h, i, d, e = rd.indices("h i d e")
        j = rd.index("j", size=k.shape[1])
        s = rd.sum(d, q[h, i, d] * k[h, j, d]) / 8
        return rd.sum(j, rd.softmax(j, s, where=flags[j]) * v[h, j, e]).to(bf16).axes(h, i, e)

    compiled = masked.compile(X, X, X, bool_["N"], target=TARGET, typical={"H": 32})
    # The last run has as many flags set as it has keys.
    flags = np.ones(1024, bool)
    flags[-64:-48] = False
    check(compiled, np.broadcast_to(flags[:1008], (1008, 1008)), flags)


def test_labels_along_a_long_sequence():
    seen, _ = MASKS["labels"]
    typical = {"H": 32, "S": 32768, "data0": documents(32768)}
    compiled = attention(seen).compile(X, X, X, i32["S"], target=TARGET, typical=typical)
    labels, counts = documents(2500), {}
    labels[2300:] = 0
    check(compiled, keeps(seen, 2500, labels), labels)
    labels = documents(2500)
    check(compiled, kept := keeps(seen, 2500, labels), labels, counts=counts)
    assert_only_live_blocks(compiled, kept, counts)


def test_labels_in_no_order():
    labels = np.random.default_rng(0).integers(-2, 2, 700, np.int32)
    check(build("labels"), keeps(MASKS["labels"][0], 700, labels), labels)


def test_typical_data_is_costed():
    unknown = attention(MASKS["starts"][0]).compile(
        X, X, X, i32["S"], target=TARGET, typical={"H": 32, "S": TYPICAL}
    )
    for figure in "predicted_seconds", "bound_seconds":
        assert build("starts").report[figure] < unknown.report[figure] / 3


@pytest.mark.parametrize(
    ("typical", "message"),
    [
        ({"q": np.zeros((1, 1, FEATURES), int)}, "q and its typical data must both hold integers"),
        ({"data0": np.zeros(3)}, "data0 and its typical data must both hold integers"),
        ({"data0": np.zeros((2, 2), int)}, r"typical data of data0 has shape \(2, 2\)"),
    ],
)
def test_bad_typical_data(typical, message):
    with pytest.raises(rd.Error, match=message):
        attention(MASKS["starts"][0]).compile(X, X, X, i32["S"], target=TARGET, typical=typical)


def test_a_condition_that_wraps():
    def seen(i, j, w):
        return abs((i - j) * w) <= 100

    compiled = attention(seen).compile(X, X, X, i64, target=TARGET, typical={"data0": 1})
    for w in 1, 2**61, 2**63 - 1:
        with np.errstate(over="ignore"):
            check(compiled, keeps(seen, 400, np.int64(w)), w)


@pytest.mark.parametrize("fill", [-1e9, float(np.finfo(np.float32).min), -2000])
def test_a_finite_fill_skips_blocks_and_stays_exact(fill):
    def seen(i, j):
        return (j < i) & (i - j < 200)

    operator = attention(seen, fill)
    compiled = operator.compile(X, X, X, target=TARGET, typical={"H": 32, "S": TYPICAL})
    (mask,) = compiled.report["kernels"][0]["masks"]
    assert mask["trips"] < mask["trips_unmasked"] / 8
    # The first row keeps nothing, and the scores of another lie under the highest fill.
    q, k, v = draw(150)
    k[..., 0], q[0, 90, 0] = 1, -2e4
    result, expected = compiled.simulate(q, k, v), operator.reference(q, k, v)
    assert max(accuracy.errors(result, expected)) < 2**-6
    np.testing.assert_allclose(expected[0, 0], v[0].astype(float).mean(0))


def random_mask(rng):
    """The text of a condition on i, j and the integers `x`."""

    def integer(depth):
        if depth == 0:
            return rng.choice(["i", "j", "i", "j", "(i - j)", "x[i]", "x[j]", "x[j // 64]"])
        a, number = integer(depth - 1), rng.choice([2, 3, 64, 100, 128, 300])
        forms = [f"abs({a} - {number})", f"({a} // {number})", f"({a} % {number * 2})"]
        return rng.choice([*forms, f"({a} {rng.choice('+-*')} {integer(depth - 1)})", a])

    def condition(depth):
        if depth == 0:
            sign = rng.choice(["<", "<=", ">", ">=", "==", "!="])
            other = rng.choice([integer(1), rng.randrange(300)])
            return f"({integer(rng.randrange(3))} {sign} {other})"
        a, b = condition(depth - 1), condition(rng.randrange(depth))
        return rng.choice([f"({a} & {b})", f"({a} | {b})", f"({a} ^ {b})", f"(~{a} & {b})"])

    return condition(rng.randrange(3))


@pytest.mark.parametrize(
    "seed", range(*map(int, os.environ.get("RADDLE_MASK_SEEDS", "0,6").split(",")))
)
def test_a_random_mask(seed):
    seen = eval(f"lambda i, j, x: {random_mask(random.Random(seed))}")
    typical = {"H": 32, "data0": starts(TYPICAL)}
    compiled = attention(seen).compile(X, X, X, i32["S"], target=TARGET, typical=typical)
    x = starts(645) - 100
    kept = keeps(seen, len(x), np.int64(x))
    if kept.any():
        check(compiled, kept, x)
    else:
        assert not compiled.simulate(*draw(len(x)), x).any()


def test_offsets_that_a_mask_searches_are_searched_once():
    def seen(i, j, offsets):
        b = rd.index("b")
        return (rd.max(b, offsets[b], where=offsets[b] <= i) <= j) & (j <= i)

    typical = {"H": 32, "S": TYPICAL, "data0": np.arange(0, TYPICAL, 300)}
    compiled = attention(seen).compile(X, X, X, i32["B"], target=TARGET, typical=typical)
    check(compiled, keeps(MASKS["starts"][0], 700, starts(700)), np.int32([0, 300, 600]))
    assert compiled.report["predicted_seconds"] < 1.3 * build("starts").report["predicted_seconds"]


def test_a_softmax_over_two_indices_is_one_sweep():
    @rd.operator
    def by_blocks(q, k, v):
        h, i, c, t, d, e = rd.indices("h i c t d e")
        s = rd.sum(d, q[h, i, d] * k[h, c, t, d]) / 8
        p = rd.softmax((c, t), s, where=abs(64 * c + t - i) <= 200)
        return rd.sum((c, t), p * v[h, c, t, e]).to(bf16).axes(h, i, e)

    blocks = bf16["H", "C", 64, FEATURES]
    typical = {"H": 32, "S": TYPICAL, "C": TYPICAL // 64}
    compiled = by_blocks.compile(X, blocks, blocks, target=TARGET, typical=typical)
    q, k, v = draw(448)
    result = compiled.simulate(q, *(x.reshape(1, -1, 64, FEATURES) for x in (k, v)))
    accuracy.assert_accurate(result, *accuracy.attention(q, k, v, keeps(MASKS["distance"][0], 448)))
    flat = build("distance").report["predicted_seconds"]
    assert compiled.report["predicted_seconds"] < 1.3 * flat


@rd.operator
def summed_over_runs(q, k, v, cu):
    h, i, j, d, e = rd.indices("h i j d e")
    b = rd.index("b", size=cu.shape[0] - 1)
    s = rd.sum(d, q[h, i, d] * k[h, j, d]) / 8
    own = rd.sum(j, rd.softmax(j, s, where=(cu[b] <= j) & (j <= i)) * v[h, j, e])
    return rd.sum(b, own, where=(cu[b] <= i) & (i < cu[b + 1])).to(bf16).axes(h, i, e)


@functools.cache
def build_over_runs():
    typical = {"H": 32, "S": TYPICAL, "cu": np.arange(9) * TYPICAL // 8}
    return summed_over_runs.compile(X, X, X, i32["B+1"], target=TARGET, typical=typical)


# In the second, some rows lie in two runs and some in none.
@pytest.mark.parametrize("cu", [[0, 70, 70, 201, 300], [5, 40, 30, 45]], ids=["sorted", "unsorted"])
def test_a_sum_over_runs_takes_each_rows_own(cu):
    compiled, length = build_over_runs(), max(cu) + 3
    assert compiled.report["kernels"][-1]["schedules"]
    q, k, v = draw(length)
    i, j = np.ogrid[:length, :length]
    parts = [
        accuracy.attention(q, k, v, (first <= j) & (j <= i) & (i < end))
        for first, end in itertools.pairwise(cu)
    ]
    accuracy.assert_accurate(compiled.simulate(q, k, v, np.int32(cu)), *np.sum(parts, 0))


@rd.operator
def product_over_runs(x, w, offsets):
    t, n, k = rd.indices("t n k")
    e = rd.index("e", size=w.shape[0])
    owns = (offsets[e] <= t) & (t < offsets[e + 1])
    return rd.sum((e, k), x[t, k] * w[e, n, k], where=owns).to(bf16).axes(t, n)


def test_runs_of_rows_may_stand_in_any_order():
    compiled = product_over_runs.compile(
        bf16["T", 320], bf16["E", 64, 320], i32["E+1"], target=TARGET, typical={"T": 65536, "E": 64}
    )
    rng = np.random.default_rng(0)
    x, w = accuracy.normal(rng, bf16, 300, 320), accuracy.normal(rng, bf16, 40, 64, 320)
    offsets = np.int32([*np.sort(rng.integers(-9, 280, 37)), 100, 140, 140, 290])
    t = np.arange(300)[:, None]
    owns = (offsets[:-1, None, None] <= t) & (t < offsets[1:, None, None])
    w_t = w.swapaxes(1, 2)
    exact, plain = x.astype(float) @ w_t.astype(float), accuracy.product(x, w_t)
    result = compiled.simulate(x, w, offsets)
    accuracy.assert_accurate(result, (owns * exact).sum(0), (owns * plain).sum(0))


def test_the_one_kept_sum_is_its_own_extreme():
    @rd.operator
    def position(a, b):
        i, j, k = rd.indices("i j k")
        return rd.argmax(i, rd.sum(j, a[i, j] * b[k, j]), where=i == k).to(i32).axes(k)

    compiled = position.compile(rd.f32["I", "J"], rd.f32["K", "J"], target=TARGET, regions="whole")
    rng = np.random.default_rng(0)
    a, b = (accuracy.normal(rng, rd.f32, rows, 300) for rows in (40, 48))
    np.testing.assert_array_equal(compiled.simulate(a, b), [*range(40), *[-1] * 8])


def test_a_box_of_rows_a_step_apart_stays_within_its_run():
    @rd.operator
    def strided(x, w, start):
        m, n, k = rd.indices("m n k")
        return rd.sum(k, x[m, k] * w[start[k // 64] + 5 * (k % 64), n]).to(bf16).axes(m, n)

    types = bf16["M", 384], bf16["R", 64], i32[6]
    tiling = "rows m=64 columns n=64 loop k=192 block 64"
    compiled = strided.compile(*types, target="sm_90a", tiling=tiling, regions="whole")
    rng = np.random.default_rng(0)
    x, w = accuracy.normal(rng, bf16, 70, 384), accuracy.normal(rng, bf16, 900, 64)
    start = np.int32([500, 3, 250, 77, 580, 0])
    rows = w[(start[:, None] + 5 * np.arange(64)).ravel()]
    exact = x.astype(float) @ rows.astype(float)
    accuracy.assert_accurate(compiled.simulate(x, w, start), exact, accuracy.product(x, rows))
