"""Updates, grouping and selection, against NumPy, with awkward keys and under several seeds."""

import functools

import accuracy
import numpy as np
import pytest
import updates
from accuracy import assert_accurate, normal
from targets import TARGET, uses_tensor_cores

import raddle as rd
from raddle import bf16, f32, i32, i64
from raddle.bench.simulated import aligned

on_hopper = pytest.mark.skipif(TARGET != "sm_90a", reason="the figures are Hopper's")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def keys(rng, size, *shape):
    """Half are one key, the upper half of the range has none, and some are outside it."""
    drawn = rng.choice([-1, size, *range(size // 2)], shape)
    return np.where(rng.random(shape) < 0.5, 3, drawn).astype(np.int32)


def whole(rng, dtype, *shape):
    """Small whole numbers: sums of them are exact, and ties are common."""
    return rng.integers(-3, 4, shape).astype(dtype.numpy)


def run(compiled, *arguments):
    """The results, which no interleaving may change. The arguments stay as they are."""

    def once(seed):
        copies = [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]
        return compiled.simulate(*copies, seed=seed, sm_count=3)

    first, second = once(0), once(2**32)
    for x, y in zip(first, second, strict=True) if isinstance(first, tuple) else [(first, second)]:
        assert x.tobytes() == y.tobytes()
    return first


def counted(compiled, *arguments):
    counts = {}
    compiled.simulate(*arguments, counts=counts)
    return counts.values()


def test_an_append_moves_only_its_tokens(rng):
    compiled = updates.paged_append.compile(
        bf16["S", 1024],
        bf16["T", 1024],
        i32["T"],
        target=TARGET,
        typical={"S": 262144, "T": 64},
        in_place=("cache",),
    )
    # Traffic is counted in sectors, so it depends on where an array starts.
    cache, new = (aligned(normal(rng, bf16, rows, 1024)) for rows in (500, 64))
    slot = np.int32([-1, 500, *rng.permutation(500)[:62]])
    expected = cache.copy()
    expected[slot[2:]] = new[2:]
    assert compiled.simulate(cache, new, slot) is cache
    np.testing.assert_array_equal(cache, expected)
    (counts,) = counted(compiled, cache, new, slot)
    assert sum(x.read + x.written for x in counts.traffic.values()) <= 1.1 * 2 * new.nbytes

    slot[3] = slot[2]
    with pytest.raises(rd.Error, match="has two writers"):
        compiled.simulate(cache, new, slot)


def test_a_product_stores_its_rows_where_they_belong(rng):
    @rd.operator
    def project(cache, x, w, slot):
        t, n, k = rd.indices("t n k")
        return cache.at[slot[t], n].set(rd.sum(k, x[t, k] * w[n, k]), unique=True)

    types = bf16["S", 256], bf16["T", 128], bf16[256, 128], i32["T"]
    compiled = project.compile(*types, target=TARGET, in_place=("cache",))
    (kernel,) = compiled.kernels
    assert uses_tensor_cores(kernel)
    cache, x, w = whole(rng, bf16, 300, 256), whole(rng, bf16, 70, 128), whole(rng, bf16, 256, 128)
    slot, expected = rng.permutation(300)[:70].astype(np.int32), cache.copy()
    expected[slot] = x.astype(float) @ w.T.astype(float)
    np.testing.assert_array_equal(run(compiled, cache, x, w, slot), expected)


@pytest.mark.parametrize(
    ("how", "dtype", "in_place"),
    [
        ("set", bf16, True),
        ("set", f32, False),
        ("add", f32, True),
        ("add", i32, False),
        ("max", f32, False),
        ("min", i64, True),
    ],
)
def test_writers_that_meet(rng, how, dtype, in_place):
    @rd.operator
    def update(x, value, key):
        t, f = rd.indices("t f")
        return getattr(x.at[key[t], f], how)(value[t, f], where=t % 9 != 4)

    types = dtype["V", 8], dtype["T", 8], i32["T"]
    compiled = update.compile(
        *types, target=TARGET, typical={"V": 8192, "T": 4096}, in_place=("x",) * in_place
    )
    combine = {"set": lambda _, new: new, "add": np.add, "max": np.maximum, "min": np.minimum}[how]
    for count in 2500, 3, 0:
        x, value, key = (
            whole(rng, dtype, 300, 8),
            whole(rng, dtype, count, 8),
            keys(rng, 300, count),
        )
        expected = x.copy()
        for t in np.flatnonzero((np.arange(count) % 9 != 4) & (key >= 0) & (key < 300)):
            expected[key[t]] = combine(expected[key[t]], value[t])
        np.testing.assert_array_equal(run(compiled, x, value, key), expected)


@functools.cache
def embedding_gradient():
    @rd.operator
    def lookup(table, token):
        t, f = rd.indices("t f")
        return table[token[t], f].axes(t, f)

    types = f32["V", 16], i32["T"], f32["T", 16]
    return rd.vjp(lookup).compile(*types, target=TARGET, typical={"V": 32768, "T": 16384})


def test_the_gradient_of_a_gather(rng):
    token, gradient = keys(rng, 700, 2500), normal(rng, f32, 2500, 16)
    (result,) = run(embedding_gradient(), np.zeros((700, 16), np.float32), token, gradient)
    exact, plain = np.zeros((701, 16)), np.zeros((701, 16), np.float32)
    for total in exact, plain:
        np.add.at(total, token, gradient)
    assert_accurate(result, exact[:700], plain[:700])


@on_hopper
def test_ten_times_the_keys_are_ten_times_the_work(rng):
    def work(count):
        arguments = (
            normal(rng, f32, count, 16),
            keys(rng, count, count),
            normal(rng, f32, count, 16),
        )
        return sum(x.instructions for x in counted(embedding_gradient(), *arguments))

    assert work(10_000) <= 12 * work(1000)


def test_a_kmeans_step(rng):
    typical = {"N": 2**20, "C": 8192}
    compiled = updates.kmeans_step.compile(
        bf16["N", 128], bf16["C", 128], target=TARGET, typical=typical
    )
    assert compiled.report["workspace_bytes"] < 64 * typical["N"]
    x, centres = whole(rng, bf16, 900, 128), whole(rng, bf16, 150, 128)
    x[:400], centres[100:] = x[0], 50
    points, expected = x.astype(float), centres.astype(float)
    nearest = np.argmin((expected**2).sum(1) - 2 * points @ expected.T, 1)
    for centre in np.unique(nearest):
        expected[centre] = points[nearest == centre].mean(0)
    assert_accurate(run(compiled, x, centres), expected, expected)


def test_experts_by_any_keys(rng):
    @rd.operator
    def routed(x, w, expert):
        t, r, n, k = rd.indices("t r n k")
        return rd.sum(k, x[t, k] * w[expert[t, r], n, k]).axes(t, r, n)

    types = bf16["T", 128], bf16[16, 128, 128], i32["T", 2]
    compiled = routed.compile(*types, target=TARGET, typical={"T": 16384})
    assert any(map(uses_tensor_cores, compiled.kernels))
    for count in 300, 1, 0:
        x, w, expert = (
            whole(rng, bf16, count, 128),
            whole(rng, bf16, 16, 128, 128),
            keys(rng, 16, count, 2),
        )
        padded = np.pad(w.astype(float), [(0, 1), (0, 0), (0, 0)])
        expected = np.einsum("tk,trnk->trn", x.astype(float), padded[expert])
        np.testing.assert_array_equal(run(compiled, x, w, expert), expected)


def test_a_layer_of_experts(rng):
    w = bf16[16, 128, 128]
    compiled = updates.moe_layer.compile(
        bf16["T", 128],
        f32["T", 16],
        w,
        w,
        w,
        target=TARGET,
        typical={"T": 16384},
        constants={"top": 2},
    )
    x, logits = normal(rng, bf16, 300, 128), whole(rng, f32, 300, 16)
    logits[:, 3], logits[:, 8:] = 2, -9
    gate, up, down = (normal(rng, bf16, 16, 128, 128, mean=0) for _ in range(3))
    expert = np.argsort(-logits, 1, kind="stable")[:, :2]

    def layer(wide):
        def apply(w, x):
            return (w[expert].astype(wide) @ x.astype(wide)[..., None])[..., 0]

        a = apply(gate, x[:, None])
        hidden = (a / (1 + np.exp(-a)) * apply(up, x[:, None])).astype(x.dtype)
        weight = np.exp(np.take_along_axis(logits, expert, 1).astype(wide))
        y = apply(down, hidden).astype(x.dtype).astype(wide)
        return np.einsum("tr,tro->to", weight / weight.sum(1, keepdims=True), y)

    assert_accurate(run(compiled, x, logits, gate, up, down), layer(np.float64), layer(np.float32))


def first(x, count):
    """The positions of the greatest, with NaN first and -1 past the end."""
    order = np.lexsort((-np.nan_to_num(x), ~np.isnan(x)))[:, :count]
    return np.pad(order, [(0, 0), (0, count - order.shape[1])], constant_values=-1)


# They are found by rounds, by groups and by counting.
@pytest.mark.parametrize(
    ("count", "typical", "length"), [(8, 128, 128), (50, 128256, 9000), (700, 4096, 1500)]
)
def test_the_greatest_terms(rng, count, typical, length):
    @rd.operator
    def greatest(x):
        b, j = rd.indices("b j")
        r = rd.index("r", size=count)
        return tuple(part.axes(b, r) for part in rd.topk(j, x[b, j], r))

    compiled = greatest.compile(bf16["B", "V"], target=TARGET, typical={"B": 8, "V": typical})
    for size in length, 5, 0:
        x = normal(rng, bf16, 2, size)
        x[0, 1::3], x[1, 1::400] = -np.inf, np.nan
        values, positions = run(compiled, x)
        expected = first(x.astype(float), count)
        np.testing.assert_array_equal(positions, expected)
        padded = np.pad(x.astype(float), [(0, 0), (0, 1)], constant_values=-np.inf)
        np.testing.assert_array_equal(values, np.take_along_axis(padded, expected, 1))


@pytest.mark.parametrize(("dtype", "length"), [(bf16, "N"), (i64, 100)])
def test_a_stable_sort(rng, dtype, length):
    @rd.operator
    def order(x):
        b, j, r = rd.indices("b j r")
        return rd.argsort(j, x[b, j], r).axes(b, r)

    x = (rng.integers(-40, 40, (2, 1500 if length == "N" else length)) << 31).astype(dtype.numpy)
    result = run(order.compile(dtype["B", length], target=TARGET), x)
    np.testing.assert_array_equal(result, np.argsort(x.astype(float), kind="stable"))


def test_sampling_keeps_to_the_nucleus(rng):
    compiled = updates.sample.compile(
        f32["B", "V"], f32, i64, target=TARGET, typical={"B": 8, "V": 128256}
    )
    if TARGET == "sm_90a":
        assert compiled.report["predicted_seconds"] <= 60e-6
    logits = np.tile(normal(rng, f32, 1, 300) - 20, (40, 1))
    logits[:, [7, 200, 31, 4]] = np.log([0.45, 0.3, 0.15, 0.1])
    tokens = run(compiled, logits, 0.8, 5)
    assert set(tokens) == {7, 200, 31}
    np.testing.assert_array_equal(tokens, updates.sample.reference(logits, 0.8, 5))


def test_nearest_neighbours_store_no_distances(rng):
    typical = {"Q": 4096, "P": 2**20}
    compiled = updates.nearest_neighbours.compile(
        bf16["Q", 128], bf16["P", 128], target=TARGET, typical=typical
    )
    assert compiled.report["workspace_bytes"] < typical["Q"] * typical["P"] // 4
    queries, points = whole(rng, bf16, 20, 128), whole(rng, bf16, 1500, 128)
    distances = ((queries[:, None].astype(float) - points.astype(float)) ** 2).sum(-1)
    np.testing.assert_array_equal(run(compiled, queries, points), first(-distances, 10))


def test_adam_in_place(rng):
    vector = f32["N"]
    compiled = updates.adam.compile(
        vector,
        vector,
        vector,
        bf16["N"],
        f32,
        f32,
        target=TARGET,
        in_place={"p": 0, "m": 1, "v": 2},
    )
    assert (len(compiled.kernels), compiled.report["workspace_bytes"]) == (1, 0)
    p, m, v = np.abs(normal(rng, f32, 3, 5001))
    g = normal(rng, bf16, 5001)
    mean, square = 0.9 * m + 0.1 * g.astype(float), 0.95 * v + 0.05 * g.astype(float) ** 2
    change = mean / (1 - 0.9**3) / (np.sqrt(square / (1 - 0.95**3)) + 1e-8)
    for result, expected in zip(
        run(compiled, p, m, v, g, 0.1, 3), (p - 0.1 * change, mean, square), strict=True
    ):
        accuracy.assert_close(result, expected, f32)


def test_every_read_of_the_old_tensor_comes_first(rng):
    @rd.operator
    def shuffle(x, y, key):
        i, j, t = rd.indices("i j t")
        moved = y.at[key[t]].set(y[key[t] + 1])
        return x[j, i].axes(i, j), moved, (y[key[t]] - moved[key[t]]).axes(t)

    compiled = shuffle.compile(
        f32["N", "N"], f32["V"], i32["T"], target=TARGET, in_place={"x": 0, "y": 1}
    )
    x, y, key = (
        normal(rng, f32, 200, 200),
        normal(rng, f32, 3000),
        rng.permutation(2999).astype(np.int32),
    )
    for result, expected in zip(
        run(compiled, x, y, key), (x.T, [*y[1:], y[-1]], y[key] - y[key + 1]), strict=True
    ):
        np.testing.assert_array_equal(result, expected)


def test_a_redone_tile_is_added_once(rng):
    @rd.operator
    def accumulate(total, a, b):
        i, j, k = rd.indices("i j k")
        return total.at[i, j].add(rd.sum(k, a[i, k] * b[k, j], where=k <= i))

    types = f32["M", 128], bf16["M", "K"], bf16["K", 128]
    compiled = accumulate.compile(*types, target=TARGET, in_place=("total",))
    total, a, b = whole(rng, f32, 70, 128), whole(rng, bf16, 70, 100), whole(rng, bf16, 100, 128)
    expected = total + np.tril(a.astype(float)) @ b.astype(float)
    b[70:] = np.inf
    np.testing.assert_array_equal(run(compiled, total, a, b), expected)


def test_a_row_that_loses_all_its_terms_is_zero_whatever_they_were(rng):
    @rd.operator
    def some(q, k, v, kept):
        i, j, d, e = rd.indices("i j d e")
        weight = rd.softmax(j, rd.sum(d, q[i, d] * k[j, d]) / 8)
        return rd.sum(j, weight * v[j, e], where=kept[i, j]).axes(i, e)

    compiled = some.compile(*[bf16["S", 64]] * 3, rd.bool_["S", "S"], target=TARGET)
    (q, k, v), kept = normal(rng, bf16, 3, 200, 64), rng.random((200, 200)) < 0.5
    weights, total = accuracy.softmax_parts(q.astype(float) @ k.T.astype(float) / 8, True)
    kept[5], kept[:, 9] = False, False
    expected = weights * kept @ v.astype(float) / total
    q[5], v[9] = np.nan, np.inf
    result = run(compiled, q, k, v, kept)
    assert not result[5].any()
    accuracy.assert_close(result, expected, bf16)


def test_dropout_stays_inside_attention(rng):
    @rd.operator
    def draws(q, seed):
        h, i, j = (
            rd.index(name, size=q.shape[axis]) for name, axis in zip("hij", (0, 1, 1), strict=True)
        )
        return rd.uniform(seed, h, i, j).axes(h, i, j)

    qkv = bf16["H", "S", 128]
    compiled = updates.dropout_attention.compile(
        qkv, qkv, qkv, i64, target=TARGET, typical={"H": 128, "S": 4096}
    )
    (kernel,) = compiled.kernels
    assert uses_tensor_cores(kernel)
    assert (
        TARGET != "sm_90a"
        or compiled.report["predicted_seconds"] < 2 * compiled.report["bound_seconds"]
    )
    q, k, v = (normal(rng, bf16, 2, 300, 128) for _ in range(3))
    kept = draws.reference(q, 7) >= 0.1
    weights, total = accuracy.softmax_parts(
        q.astype(float) @ k.mT.astype(float) / 128**0.5, accuracy.causal(300, 300)
    )
    exact, plain = (
        (x * kept) @ v.astype(float) / total / 0.9 for x in (weights, weights.astype(q.dtype))
    )
    assert_accurate(run(compiled, q, k, v, 7), exact, plain)
