"""What `.at`, `topk`, `argsort` and random numbers mean, and what `in_place=` refuses."""

import numpy as np
import pytest
import updates

import raddle as rd
from raddle import bf16, f32, i32

X, KEY, VALUE = np.float32([1, 2, 3]), np.int32([2, 0, 2, -1, 3]), np.float32([5, -6, 4, 9, 9])


@pytest.mark.parametrize(
    ("how", "expected", "gradients"),
    [
        ("set", [-6, 2, 4], ([0, 20, 0], [0, 10, 30, 0, 0])),
        ("add", [-5, 2, 12], ([10, 20, 30], [30, 10, 30, 0, 0])),
        ("max", [1, 2, 5], ([10, 20, 0], [30, 0, 0, 0, 0])),
        ("min", [-6, 2, 3], ([0, 20, 30], [0, 10, 0, 0, 0])),
    ],
)
def test_an_update(how, expected, gradients):
    @rd.operator
    def update(x, key, value):
        t = rd.index("t")
        return getattr(x.at[key[t]], how)(value[t])

    np.testing.assert_array_equal(update.reference(X, KEY, VALUE), expected)
    for found, wanted in zip(
        rd.vjp(update).reference(X, KEY, VALUE, 10 * X), gradients, strict=True
    ):
        np.testing.assert_array_equal(found, wanted)


def test_writers_are_ordered_as_their_indices_were_declared():
    @rd.operator
    def last(x):
        i, j = rd.indices("i j")
        return rd.zeros(3, f32).at[i + j].set(x[j, i])

    np.testing.assert_array_equal(last.reference(np.float32([[1, 2], [3, 4]])), [1, 2, 4])


def test_ranks():
    @rd.operator
    def ranked(x):
        j, p = rd.indices("j p")
        r = rd.index("r", size=5)
        values, positions = rd.topk(j, x[j], r, where=j != 3)
        return values.axes(r), positions.axes(r), rd.argsort(j, x[j], p).axes(p)

    values, positions, order = ranked.reference(np.float32([1, np.nan, 2, 7, 2]))
    np.testing.assert_array_equal(values, [np.nan, 2, 2, 1, -np.inf])
    assert (list(positions), list(order)) == ([1, 2, 4, 0, -1], [0, 2, 4, 3, 1])


@rd.operator
def draws(seed):
    i, j = rd.index("i", size=512), rd.index("j", size=512)
    return rd.uniform(seed, i, j).axes(i, j), rd.random_bits(seed, i, j).to(rd.i64).axes(i, j)


def test_draws_are_even_and_unrelated():
    (x, bits), (other, _) = draws.reference(1), draws.reference(2)
    assert 0 <= x.min() < x.max() < 1
    assert 0 <= bits.min() < bits.max() < 2**32
    # Each bound is five standard deviations.
    assert np.abs(np.histogram(x, 64, (0, 1))[0] - 4096).max() < 5 * 64
    assert np.abs((bits[..., None] >> np.arange(32) & 1).mean((0, 1)) - 0.5).max() < 5 / 1024
    for y in other, np.roll(x, 1, 0), np.roll(x, 1, 1), x.T[::-1]:
        assert abs(np.corrcoef(x.ravel(), y.ravel())[0, 1]) < 5 / 512


def test_the_kernels_draw_the_same():
    results = draws.compile(rd.i64, target="sm_90a").simulate(-77)
    for result, expected in zip(results, draws.reference(-77), strict=True):
        np.testing.assert_array_equal(result, expected)


TYPES = bf16["S", 16], bf16["T", 16], i32["T"]


@pytest.mark.parametrize(
    ("in_place", "cause"),
    [
        (("cach",), "no tensor parameter of paged_append; it has cache, new, slot"),
        (("new",), "no results of paged_append are updates of new"),
        ({"cache": 1}, "numbered from 0 to 0"),
        ({"new": 0}, "cannot be written into new"),
    ],
)
def test_a_result_must_fit_its_argument(in_place, cause):
    with pytest.raises(rd.Error, match=cause):
        updates.paged_append.compile(*TYPES, target="sm_90a", in_place=in_place)


def test_an_argument_that_cannot_be_written_is_left_alone(tmp_path):
    updates.paged_append.compile(*TYPES, target="sm_90a", in_place=("cache",)).save(
        tmp_path / "saved"
    )
    compiled = rd.load(tmp_path / "saved")
    cache, new, slot = np.zeros((8, 16), bf16.numpy), np.ones((2, 16), bf16.numpy), np.int32([5, 6])
    repeated = np.lib.stride_tricks.as_strided(cache, strides=(0, 2))
    for arguments, out, cause in [
        (
            (np.broadcast_to(cache, cache.shape), new),
            None,
            "'cache' is written in place, but is read-only",
        ),
        ((repeated, new), None, "'cache' is written in place, but has strides"),
        ((cache, cache[:2]), None, "'cache' is written in place, but overlaps argument 'new'"),
        ((cache, new), cache.copy(), "must be the same tensor as argument 'cache'"),
    ]:
        with pytest.raises(rd.Error, match=cause):
            compiled.simulate(*arguments, slot, out=out)
    assert not cache.any()
    assert compiled.kernels_for(cache, new, slot) == compiled.kernels
