"""Integers, exact results, special values and slopes, each as the formula has them."""

import math

import numpy as np
import pytest
from recent import pairwise_sigmoid_loss

import raddle as rd
from raddle import f32, i32, i64

on_both_vendors = pytest.mark.parametrize("target", ["sm_90a", "gfx942"])
INF, NAN, ULP = np.inf, np.nan, 2.0**-23


def elementwise(function):
    def apply(*tensors):
        i = rd.index("i")
        return tuple(result.axes(i) for result in function(*(tensor[i] for tensor in tensors)))

    return rd.operator(apply)


def run(op, target, *arrays):
    types = (rd.dtypes.from_name(str(x.dtype))[x.shape] for x in arrays)
    return op.compile(*types, target=target).simulate(*arrays)


def both_ways(op, target, *arrays):
    return run(op, target, *arrays), op.reference(*arrays)


@on_both_vendors
def test_an_integer_result_is_as_wide_as_the_arguments_that_enter_it(target):
    @rd.operator
    def results(x, y):
        i, j = rd.indices("i j")
        wide = x[i], y[i] + x[i], rd.max(j, x[j]) + 0 * i, rd.where(y[i] > 0, x[i], 0)
        narrow = y[i], y[x[i] & 0] + i, rd.where(x[i] > 0, y[i], 0), rd.argmax(j, x[j]) + i
        return tuple(value.axes(i) for value in (*wide, *narrow))

    big = 2**40 + 5
    for found in both_ways(results, target, np.int64([big]), np.int32([1])):
        assert [x.dtype for x in found] == [np.int64] * 4 + [np.int32] * 4
        assert [x.item() for x in found] == [big, big + 1, big, big, 1, 1, 1, 0]


@on_both_vendors
def test_an_integer_to_an_integer_power_is_exact(target):
    op = elementwise(lambda a, b: ((a**b).to(i32), (a**b).to(i64), 1.0 * 2**b))
    a, b = np.int32([[10, 3, -3, 7, 0, -1, 3, 2, -1], [2, 19, 39, 0, 0, 101, 100, -1, -3]])
    exact = [100, 3**19, -(3**39), 1, 1, -1, (3**100 + 2**63) % 2**64 - 2**63, 0, -1]
    for narrow, wide, real in both_ways(op, target, a, b):
        assert (narrow[:2].tolist(), wide.tolist()) == (exact[:2], exact)
        np.testing.assert_allclose(real, 2.0**b, rtol=4 * ULP)


@on_both_vendors
def test_an_exact_result_is_not_cut_to_the_integer_below(target):
    def formulas(a, b, product, power):
        quotient = product / a
        return (
            rd.floor(a / a),
            quotient.to(i32),
            quotient == b,
            rd.floor(a * 2.0**-130 / (a * 2.0**-133)),
            rd.floor(rd.sqrt(a * a)),
            rd.floor(a**b) == power,
            rd.floor(rd.log2(rd.exp2(b - 60 + a % 100))),
            rd.rsqrt(rd.exp2(2 * b)) == rd.exp2(-b),
        )

    a, b = (np.float32(x.ravel()) for x in np.meshgrid(np.arange(1, 256), [1, 2, 3]))
    found = run(elementwise(formulas), target, a, b, a * b, np.float32(np.float64(a) ** b))
    for n, expected in enumerate([1, b, True, 8, a, True, b - 60 + a % 100, True]):
        np.testing.assert_array_equal(found[n], expected, err_msg=f"result {n}")


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda x, i: x[-1, i], r"subscript 0 of x is -1.*Write x\.shape\[0\] - 1"),
        (lambda x, i: x[i, 64], "subscript 1 of x is 64, but that axis has size 64.* is 63"),
    ],
)
def test_a_constant_subscript_out_of_range_is_an_error(read, message):
    op = rd.operator(lambda x: read(x, i := rd.index("i")).axes(i))
    with pytest.raises(rd.Error, match=rf"test_meaning_notation\.py:\d+: {message}"):
        op.mlir(f32["M", 64])


@pytest.mark.parametrize(
    "use",
    [
        lambda x, i: x[i + 1],
        lambda x, i: x[2 * i],
        lambda x, i: rd.sum(i, x[i], where=i > 0),
        lambda x, i: x[i] * i,
        lambda x, i: i.size,
    ],
)
def test_a_tuple_of_one_index_is_named_where_it_is_misused(use):
    with pytest.raises(rd.Error, match=r'gives a tuple.*Write i = rd\.index\("i"\)'):
        rd.operator(lambda x: use(x, rd.indices("i"))).mlir(f32["N"])


def softplus(x):
    return np.logaddexp(0, x)


def sigmoid(x):
    return np.exp(-softplus(-x))


erfc = np.vectorize(math.erfc)
# Each function with its value and slope, and the ulps that it may be off by.
FUNCTIONS = [
    (rd.log, np.log, np.reciprocal, lambda x: 4),
    (rd.log1p, np.log1p, lambda x: 1 / (1 + x), lambda x: 4),
    (rd.expm1, np.expm1, np.exp, lambda x: 5 + abs(x)),
    (rd.erfc, erfc, lambda x: -2 / math.sqrt(math.pi) * np.exp(-x * x), lambda x: 8),
    (rd.softplus, softplus, sigmoid, lambda x: 6 + abs(x)),
    (rd.logsigmoid, lambda x: -softplus(-x), lambda x: sigmoid(-x), lambda x: 6 + abs(x)),
    (rd.gelu, lambda x: x * erfc(-x * math.sqrt(0.5)) / 2, None, lambda x: 8 + x * x),
]


@on_both_vendors
def test_functions_keep_their_relative_accuracy(target):
    sizes = np.concatenate([np.geomspace(1e-12, 80, 700), np.linspace(0.5, 10, 700), [5.5, 1e30]])
    near_one = 1 + np.arange(-20, 20) * ULP
    x = np.float32([*sizes, *-sizes, *near_one, *-near_one, 0, INF, -INF, NAN])
    op = elementwise(lambda x: [function(x) for function, *_ in FUNCTIONS])
    results = zip(FUNCTIONS, *both_ways(op, target, x), strict=True)
    with np.errstate(all="ignore"):
        for (function, value, _, ulps), found, reference in results:
            exact = value(np.float64(x))
            np.testing.assert_allclose(reference, exact, rtol=1e-12, err_msg=function.__name__)
            allowed = np.minimum(np.nan_to_num(ulps(np.float64(x))), 200) * ULP
            close = np.isclose(found, exact, rtol=allowed, atol=2.0**-122, equal_nan=True)
            assert close.all(), (function.__name__, x[~close], found[~close], exact[~close])


@on_both_vendors
def test_the_sine_and_cosine_of_any_angle(target):
    sizes = np.concatenate([np.geomspace(1e-40, 3.4e38, 3000), np.arange(1, 200) * np.pi / 2])
    x = np.float32([3e38, *sizes, *-sizes, 0, INF, -INF, NAN])
    found = run(elementwise(lambda x: (rd.sin(x), rd.cos(x))), target, x)
    with np.errstate(invalid="ignore"):
        exact = np.sin(np.float64(x)), np.cos(np.float64(x))
    np.testing.assert_allclose(found, exact, rtol=2 * ULP)
    assert (found[0][-4], found[1][-4]) == (0, 1)


@on_both_vendors
def test_the_logsumexp_of_infinity(target):
    @rd.operator
    def total(x):
        i, j = rd.indices("i j")
        return rd.logsumexp(j, x[i, j]).axes(i)

    x = np.float32([[1, INF, 2], [INF, -INF, INF], [-INF] * 3, [INF, NAN, 0], [0, 0, -INF]])
    for found in both_ways(total, target, x):
        np.testing.assert_allclose(found, [INF, INF, -INF, NAN, math.log(2)], rtol=4 * ULP)


SLOPES = [
    (lambda x: rd.maximum(x, 0) + rd.log(1 + rd.exp(-abs(x))), [0, 0, 0], [0.5, 0.5, 0.5]),
    (lambda x: rd.minimum(1, x), [0, 1, 2], [1, 0.5, 0]),
    (rd.relu, [-1, 0, 1], [0, 0, 1]),
    (lambda x: rd.minimum(rd.exp(x), 10), [100, INF, 0], [0, 0, 1]),
    (lambda x: rd.maximum(rd.sqrt(x), 1) + x, [0, 0.25, 4], [1, 1, 1.25]),
    (lambda x: rd.relu(rd.log(x)), [0, 1, 2], [0, 0, 0.5]),
    (lambda x: rd.log(1 + rd.exp(x)), [88, 88.7, 0], [1, 1, 0.5]),
    (lambda x: rd.log1p(rd.exp(x)), [88, 88.7, 0], [1, 1, 0.5]),
    *(
        (f, x := np.float32([0.5, 1e-3, 3]), slope(np.float64(x)))
        for f, _, slope, _ in FUNCTIONS[:4]
    ),
    *((f, x := np.float32([-9, 0, 9]), slope(np.float64(x))) for f, _, slope, _ in FUNCTIONS[4:6]),
]


@on_both_vendors
def test_slopes_at_ties_and_beside_infinities(target):
    @rd.operator
    def all_functions(x):
        i = rd.index("i")
        return tuple(function(x[n, i]).axes(i) for n, (function, *_) in enumerate(SLOPES))

    x, ones = np.float32([x for _, x, _ in SLOPES]), np.ones((len(SLOPES), 3), np.float32)
    for (found,) in both_ways(rd.vjp(all_functions), target, x, *ones):
        np.testing.assert_allclose(found, [slope for *_, slope in SLOPES], rtol=2e-6)


def test_softplus_curves_at_zero():
    op = rd.operator(lambda x: rd.softplus(x[i := rd.index("i")]).axes(i))
    slope = rd.operator(lambda x, ones: rd.vjp(op)(x, ones)[0])
    assert rd.vjp(slope, "x").reference(np.zeros(1), np.ones(1), np.ones(1)) == (0.25,)


@on_both_vendors
def test_a_row_of_zeros_is_normalised_by_the_floor_alone(target):
    @rd.operator
    def normalize(x, y):
        i, j = rd.indices("i j")
        rows = x[i, j] / rd.maximum(rd.sqrt(rd.sum(j, x[i, j] * x[i, j])), 1e-6)
        whole = y[j] / rd.maximum(rd.sqrt(rd.sum(j, y[j] * y[j])), 1e-6)
        return rows.axes(i, j), whole.axes(j)

    x, y = np.float32([[0, 0], [3, 4]]), np.zeros(2, np.float32)
    for dx, dy in both_ways(rd.vjp(normalize), target, x, y, np.ones_like(x), np.ones_like(y)):
        np.testing.assert_allclose([*dx, dy], [[1e6, 1e6], [0.032, -0.024], [1e6, 1e6]], rtol=1e-5)


@on_both_vendors
def test_the_sigmoid_loss_has_a_slope_at_zero_logits(target):
    zeros, types = np.zeros((8, 64), np.float16), [rd.f16["N", 64]] * 2
    gradient = rd.vjp(pairwise_sigmoid_loss, "bias")
    compiled = gradient.compile(*types, f32, f32, f32["N"], target=target)
    (slope,) = compiled.simulate(zeros, zeros, 1.0, 0.0, np.ones(8, np.float32), sm_count=2)
    np.testing.assert_allclose(slope, 24, rtol=1e-6)
