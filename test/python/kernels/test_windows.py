"""Windows around each row, as masks or as offsets: a tile's rows share one sweep of products."""

import accuracy
import numpy as np
import pytest
from targets import TARGET

import raddle as rd
from raddle import bf16, f32

pytestmark = pytest.mark.filterwarnings("ignore::raddle.PerformanceWarning")

D = 32


def attend(q, k, v, rows, keys, swept, where=None, bias=0):
    b, d, e = rd.indices("b d e")
    s = rd.sum(d, q[b, *rows, d] * k[b, *keys, d]) / 8 + bias
    p = rd.softmax(swept, s) if where is None else rd.softmax(swept, s, where=where)
    return rd.sum(swept, p * v[b, *keys, e]).to(bf16).axes(b, *rows, e)


def corner(x, size, width):
    return rd.minimum(rd.maximum(x - width // 2, 0), size - width)


def ahead(q, k, v, table):
    """Keys past either end read as 0, and count."""
    i, n = rd.index("i"), rd.index("n", size=70)
    return attend(q, k, v, [i], [i - 20 + n], n)


def behind(q, k, v, table):
    i, n = rd.index("i"), rd.index("n", size=table.shape[0])
    return attend(q, k, v, [i], [i - n], n, where=n <= i, bias=table[n, 0])


def clamped(q, k, v, table):
    i, n = rd.index("i"), rd.index("n", size=33)
    return attend(q, k, v, [i], [corner(i, i.size, 33) + n], n)


def square(q, k, v, table):
    y, x, u, t = rd.indices("y x u t")
    return attend(q, k, v, [y, x], [u, t], (u, t), (rd.abs(y - u) <= 2) & (rd.abs(x - t) <= 5))


def flat_and_causal(q, k, v, table):
    i, j = rd.indices("i j")
    near = (rd.abs(i // 96 - j // 96) <= 3) & (rd.abs(i % 96 - j % 96) <= 3)
    return attend(q, k, v, [i], [j], j, near & (j <= i))


def offsets(q, k, v, table):
    y, x, n = *rd.indices("y x"), rd.index("n", size=63)
    return attend(q, k, v, [y, x], [corner(y, y.size, 7) + n // 9, corner(x, x.size, 9) + n % 9], n)


def two_offsets(q, k, v, table):
    y, x, r, s = *rd.indices("y x"), rd.index("r", size=7), rd.index("s", size=7)
    return attend(q, k, v, [y, x], [y + r - 3, x + 3 - s], (r, s), bias=table[r, s])


# The sizes of the rows as compiled, and as run.
CASES = {
    ahead: (["S"], [203]),
    behind: (["S"], [203]),
    clamped: (["S"], [203]),
    square: (["Y", 90], [11, 90]),
    flat_and_causal: (["S"], [17 * 96 + 5]),
    offsets: (["Y", "X"], [11, 21]),
    two_offsets: (["Y", "X"], [19, 11]),
}


@pytest.mark.parametrize("formula", CASES, ids=lambda formula: formula.__name__)
def test_a_window(formula):
    (declared, sizes), operator = CASES[formula], rd.operator(formula)
    x, typical = bf16["B", *declared, D], {"B": 16, "W": 256, "S": 96 * 96, "Y": 96, "X": 96}
    typical = {name: size for name, size in typical.items() if name in ("B", "W", *declared)}
    compiled = operator.compile(x, x, x, f32["W", 7], target=TARGET, typical=typical)
    (kernel,) = compiled.report["kernels"]
    assert not kernel["off_tensor_cores"]
    assert "member" in kernel["tiles"]["rows"]["index"]
    rng = np.random.default_rng(0)
    arguments = [accuracy.normal(rng, bf16, 1, *sizes, D) for _ in range(3)]
    arguments.append(accuracy.normal(rng, f32, 45, 7))
    assert (
        max(accuracy.errors(compiled.simulate(*arguments), operator.reference(*arguments))) < 2**-7
    )


def test_a_banded_matrix_and_a_second_result():
    @rd.operator
    def banded(band, x):
        i, n, e = rd.indices("i n e")
        return rd.sum(n, band[i, n] * x[i + n - 3, e]).axes(i, e), rd.max(n, band[i, n]).axes(i)

    compiled = banded.compile(bf16["S", 100], bf16["S", 128], target=TARGET, typical={"S": 2**20})
    assert not any(kernel["off_tensor_cores"] for kernel in compiled.report["kernels"])
    rng = np.random.default_rng(0)
    band, x = accuracy.normal(rng, bf16, 150, 100), accuracy.normal(rng, bf16, 150, 128)
    # It reaches only the rows whose windows hold it.
    x[140, 5] = np.inf
    for result, expected in zip(compiled.simulate(band, x), banded.reference(band, x), strict=True):
        assert max(accuracy.errors(result, expected)) < 2**-8
