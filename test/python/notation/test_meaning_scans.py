"""What `rd.scan` means, and what it refuses."""

import numpy as np
import pytest

import raddle as rd

X = np.float32([1, 2, 3, 4])


@pytest.mark.parametrize(
    ("options", "before", "after", "final"),
    [
        ({}, [5, 11, 24, 51], [11, 24, 51, 106], 106),
        ({"reverse": True}, [64, 31, 14, 5], [129, 64, 31, 14], 129),
    ],
)
def test_the_states_before_after_and_at_the_end(options, before, after, final):
    @rd.operator
    def doubling(x):
        t = rd.index("t")
        s = rd.scan(t, lambda s: 2 * s + x[t], 5, **options)
        return s.before.axes(t), s.axes(t), s.final.axes()

    assert [x.tolist() for x in doubling.reference(X)] == [before, after, final]
    assert [x.tolist() for x in doubling.reference(X[:0])] == [[], [], 5]


def test_a_removed_step_passes_the_state_on_and_gets_no_gradient():
    @rd.operator
    def product(x):
        t = rd.index("t")
        return rd.cumprod(t, x[t], where=t != 1).axes(t)

    x = np.float32([2, np.nan, 0, 4])
    assert product.reference(x).tolist() == [2, 2, 0, 0]
    assert np.ravel(rd.vjp(product).reference(x, X)).tolist() == [3, 0, 38, 0]


def test_a_step_may_read_its_state_elsewhere():
    @rd.operator
    def rotate(x):
        t, i = rd.index("t", size=3), rd.index("i", size=4)
        return rd.scan(t, lambda s: s.axes(i)[(i + 1) % 4], x[i]).final.axes(i)

    assert rotate.reference(X).tolist() == [4, 1, 2, 3]


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        (lambda x, t: rd.scan(t, x[t]), "takes a function from the state to the next"),
        (lambda x, t: rd.scan(t + 1, abs), "takes indices"),
        (lambda x, t: rd.scan(t, abs, x[t]), "do not depend on index t"),
        (lambda x, t: rd.scan(t, lambda s: (s, x[t])), "must return one value"),
        (lambda x, t: rd.scan(t, lambda a, b: a + x[t], (0, 0)), "a tuple of 2 values"),
        (lambda x, t: rd.scan(t, lambda s: x[t] + s.axes(t)[t - 1]), "only at its own position"),
        (lambda x, t: rd.scan(t, lambda s: x[t] + rd.sum(t, s)), "only at its own position"),
        (lambda x, t: rd.scan(t, lambda s: rd.cumsum(t, s + x[t])), "cannot sort, update or scan"),
    ],
)
def test_mistakes_name_their_line(formula, cause):
    @rd.operator
    def mistaken(x):
        t = rd.index("t")
        return formula(x, t).axes(t)

    with pytest.raises(rd.Error, match=cause) as caught:
        mistaken.mlir(rd.f32["T"])
    assert str(caught.value).startswith(f"{__file__}:{formula.__code__.co_firstlineno}: ")
