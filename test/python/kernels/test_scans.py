"""Scans that are in no list of layers, against NumPy or their own loop as it is written."""

import numpy as np
import pytest
from accuracy import errors, normal
from targets import TARGET, uses_tensor_cores

import raddle as rd
from raddle import bf16, f32, i32


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(compiled, operator, *arguments, allowed=2.0**-18):
    pair = compiled.simulate(*arguments), operator.reference(*arguments)
    for result, expected in zip(*(x if isinstance(x, tuple) else (x,) for x in pair), strict=True):
        assert errors(result, expected)[0] <= allowed


@pytest.mark.parametrize(
    ("function", "ufunc", "reverse"),
    [
        (rd.cumsum, np.add, True),
        (rd.cumprod, np.multiply, False),
        (rd.cummax, np.maximum, True),
        (rd.logcumsumexp, np.logaddexp, False),
    ],
    ids=lambda x: getattr(x, "__name__", x),
)
def test_library(rng, function, ufunc, reverse):
    @rd.operator
    def running(x):
        m, t = rd.indices("m t")
        return function(t, x[m, t], reverse=reverse).axes(m, t)

    compiled = running.compile(f32["M", "T"], target=TARGET, typical={"M": 4096, "T": 4096})
    order = slice(None, None, -1 if reverse else 1)
    for length in 0, 1, 2500:
        x = rng.normal(1, 0.01, (3, length)).astype(np.float32)
        x[1, 7:9], x[2, 1000:1001] = (-np.inf if ufunc is np.logaddexp else 0), np.nan
        with np.errstate(invalid="ignore"):
            expected = ufunc.accumulate(x.astype(float)[:, order], 1)[:, order]
        assert errors(compiled.simulate(x), expected)[0] <= 2.0**-18


def test_integers_are_exact(rng):
    @rd.operator
    def offsets(count):
        (t,) = rd.indices("t")
        total = rd.cumsum(t, count[t], where=count[t] > 0)
        return total.before.axes(t), total.final.axes()

    count = rng.integers(-(2**10), 2**19, 3000).astype(np.int32)
    before, final = offsets.compile(i32["T"], target=TARGET).simulate(count)
    np.testing.assert_array_equal([*before, final], np.cumsum([0, *np.maximum(count, 0)]))


def test_a_masked_sum_becomes_a_scan(rng):
    @rd.operator
    def sums(x):
        m, i, j = rd.index("m"), rd.index("i", size=x.shape[1]), rd.index("j")
        return (
            rd.sum(j, x[m, j], where=j <= i).axes(m, i),
            rd.max(j, x[m, j], where=j > i + 2).axes(m, i),
        )

    compiled = sums.compile(f32["M", "T"], target=TARGET, typical={"M": 4096, "T": 8192})
    assert compiled.report["predicted_seconds"] < 4 * 3 * 4 * 4096 * 8192 / 3e12 or (
        TARGET != "sm_90a"
    )
    for length in 1, 700:
        check(compiled, sums, normal(rng, f32, 3, length))


def test_discounted_returns(rng):
    @rd.operator
    def returns(reward, done):
        t, b = rd.indices("t b")
        y = rd.scan(
            t, lambda y: reward[t, b] + 0.99 * rd.where(done[t, b] != 0, 0, y), reverse=True
        )
        return y.axes(t, b)

    compiled = returns.compile(
        f32["T", "B"], i32["T", "B"], target=TARGET, typical={"T": 8192, "B": 64}
    )
    reward, done = normal(rng, f32, 1300, 5), np.int32(rng.random((1300, 5)) < 0.01)
    reward[1000, 2], reward[500, 3] = np.nan, np.inf
    check(compiled, returns, reward, done)


def test_states_that_feed_each_other(rng):
    @rd.operator
    def oscillator(force, angle):
        t, f = rd.indices("t f")
        cos, sin = 0.95 * rd.cos(angle[f]), 0.95 * rd.sin(angle[f])
        x, y = rd.scan(t, lambda x, y: (cos * x - sin * y + force[t, f], sin * x + cos * y), (0, 0))
        return x.axes(t, f), y.final.axes(f)

    compiled = oscillator.compile(f32["T", "F"], f32["F"], target=TARGET)
    check(compiled, oscillator, normal(rng, f32, 90, 37), normal(rng, f32, 37), allowed=2.0**-15)


def test_a_decay_for_each_element_of_a_matrix(rng):
    @rd.operator
    def mamba1(x, dt, rate, k, q):
        b, t, e, d = rd.indices("b t e d")
        new = dt[b, t, e] * k[b, t, d] * x[b, t, e]
        s = rd.scan(t, lambda s: rd.exp(-abs(dt[b, t, e] * rate[e, d])) * s + new)
        return rd.sum(d, q[b, t, d] * s).axes(b, t, e)

    wide, key = bf16["B", "T", 96], bf16["B", "T", 16]
    compiled = mamba1.compile(
        wide, wide, f32[96, 16], key, key, target=TARGET, typical={"B": 1024, "T": 1024}
    )
    assert len(compiled.kernels) == 1 and "one step at a time" in compiled.explain()
    x, dt, k, q = (normal(rng, bf16, 2, 45, n) for n in (96, 96, 16, 16))
    check(compiled, mamba1, x, dt, normal(rng, f32, 96, 16), k, q)


@pytest.mark.parametrize(("width", "method"), [(32, "serial"), (1024, "stepwise")])
def test_a_nonlinear_step(rng, width, method):
    @rd.operator
    def rnn(x, w, u):
        b, t, i, j, k = rd.indices("b t i j k")
        new = rd.sum(k, x[b, t, k] * w[i, k])
        h = rd.scan(t, lambda h: rd.tanh(new + rd.sum(j, u[i, j] * h.axes(i)[j])), 0 * w[i, 0])
        return h.axes(b, t, i), h.final.axes(b, i)

    compiled = rnn.compile(
        f32["B", "T", 8], f32[width, 8], f32[width, width], target=TARGET, typical={"B": 64}
    )
    assert method in compiled.explain()
    w, u = normal(rng, f32, width, 8), normal(rng, f32, width, width, mean=0) / width
    for length in 0, 3:
        check(compiled, rnn, normal(rng, f32, 2, length, 8), w, u, allowed=2.0**-16)


def test_a_new_layer_takes_the_chunk_form(rng):
    """Backwards, with two writes, a probe by its own key, and the readout before the step."""

    @rd.operator
    def layer(q, k, w, v, u, decay):
        b, t, d, e = rd.indices("b t d e")

        def step(s):
            error = rd.sum(d, s * w[b, t, d]) / 2 - v[b, t, e]
            return (s * decay[b, t] - error * k[b, t, d]) + u[b, t, e] * w[b, t, d]

        s = rd.scan(t, step, reverse=True)
        return rd.sum(d, s.before * q[b, t, d]).axes(b, t, e), s.final.axes(b, d, e)

    key, value = bf16["B", "T", 48], bf16["B", "T", 80]
    compiled = layer.compile(
        key, key, key, value, value, f32["B", "T"], target=TARGET, typical={"B": 512, "T": 2048}
    )
    # Its tensor cores are too slow beside its other units to pay for so small a state.
    if TARGET == "sm_89":
        assert "the chunk form is predicted to be slower" in str(compiled.report["fusion"])
    else:
        assert any(map(uses_tensor_cores, compiled.kernels))
    keys = (rng.normal(0, 48**-0.5, (3, 2, 150, 48))).astype(bf16.numpy)
    decay = rng.choice([0, -0.9, 0.9, 1], (2, 150), p=[0.02, 0.08, 0.6, 0.3]).astype(np.float32)
    check(compiled, layer, *keys, *normal(rng, bf16, 2, 2, 150, 80), decay, allowed=2.0**-7)


def test_only_the_states_that_are_read_are_stored(rng):
    @rd.operator
    def checkpoints(k, v):
        b, t, d, e = rd.indices("b t d e")
        c = rd.index("c", size=k.shape[1] // 128)
        s = rd.scan(t, lambda s: 0.99 * s + k[b, t, d] * v[b, t, e])
        return s.axes(b, t, e, d)[b, 128 * c + 127, e, d].axes(b, c, e, d)

    x = bf16["B", "T", 64]
    compiled = checkpoints.compile(x, x, target=TARGET, typical={"B": 512, "T": 2048})
    assert compiled.report["workspace_bytes"] <= 512 * 16 * 64 * 64 * 4
    check(compiled, checkpoints, *normal(rng, bf16, 2, 1, 300, 64), allowed=2.0**-7)


def test_a_sum_over_an_interval_forgets_what_lies_before_it(rng):
    @rd.operator
    def between(g):
        i, j = rd.index("i", size=g.shape[0]), rd.index("j")
        return rd.cumsum(j, g[j], where=j <= i, reverse=True).axes(i, j)

    compiled = between.compile(f32["T"], target=TARGET, typical={"T": 4096})
    g = normal(rng, f32, 300)
    g[3], g[140] = 1e30, -np.inf
    result, expected = compiled.simulate(g), between.reference(g)
    assert errors(result, expected)[0] <= 2.0**-18
    assert errors(result[:, 4:], expected[:, 4:])[0] <= 2.0**-18
