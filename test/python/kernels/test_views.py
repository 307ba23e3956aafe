"""A view that the best kernel cannot read is copied, and gives the same bits as a dense tensor."""

import functools

import accuracy
import numpy as np
import pytest
from gemm import gemm
from targets import TARGET

import raddle as rd
from raddle import bf16, f16, i8, i32

pytestmark = pytest.mark.filterwarnings("error::raddle.PerformanceWarning")

HAS_TMA = TARGET in ("sm_90a", "sm_100a", "sm_103a", "sm_120", "sm_121")


def shifted(x):
    return np.concatenate([x.ravel()[:1], x.ravel()])[1:].reshape(x.shape)


VIEWS = {
    "shifted": shifted,
    "odd pitch": lambda x: np.concatenate([x, x[..., :1]], -1)[..., :-1],
    "every other": lambda x: np.repeat(x, 2, -1)[..., ::2],
    "first axis along memory": np.asfortranarray,
    "reversed": lambda x: x[::-1].copy()[::-1],
}


@functools.cache
def product():
    return gemm.compile(f16["M", "K"], f16["K", "N"], target=TARGET)


def factors(m, k, n):
    rng = np.random.default_rng(0)
    return accuracy.normal(rng, f16, m, k), accuracy.normal(rng, f16, k, n)


def names(kernels):
    return [kernel.name for kernel in kernels]


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_takes_the_kernels_of_a_dense_tensor(view):
    a, b = factors(70, 72, 136)
    dense = names(product().kernels_for(a, b))
    for arguments in (view(a), b), (view(a), view(b)):
        assert names(product().kernels_for(*arguments)) == ["copy_f16_0", *dense]
        np.testing.assert_array_equal(product().simulate(*arguments), product().simulate(a, b))


@pytest.mark.skipif(not HAS_TMA, reason="only TMA takes a row that ends within a vector")
def test_odd_rows_need_not_be_typical():
    a, b = factors(67, 133, 75)
    assert names(product().kernels_for(a, b))[1:] == names(
        product().kernels_for(*factors(67, 8, 8))
    )
    exact = a.astype(np.float64) @ b.astype(np.float64)
    accuracy.assert_accurate(product().simulate(a, b), exact, accuracy.product(a, b))


def test_nothing_is_copied_beside_a_broadcast_view():
    a, b = factors(70, 72, 136)
    launched = product().kernels_for(shifted(a), np.broadcast_to(b[:, :1], b.shape))
    assert launched == product().kernels[0].alternatives[-1:]


def test_arguments_of_several_ranks_and_types_and_stages(tmp_path):
    @rd.operator
    def layers(x, first, rows, second):
        b, t, h, k, n, r = rd.indices("b t h k n r")
        hidden = rd.relu(rd.sum(k, x[b, t, h, k] * first[n, k])).to(bf16)
        out = rd.sum(n, hidden * first[n, k]).to(bf16).axes(b, t, h, k)
        return out, rd.sum(k, rows[r, k] * second[n, k]).to(i32).axes(r, n)

    types = bf16["B", "T", 2, "K"], bf16["N", "K"], i8["R", "K"], i8["N", "K"]
    layers.compile(*types, target=TARGET, typical={"B": 2}).save(tmp_path)
    compiled, rng = rd.load(tmp_path), np.random.default_rng(0)
    dense = [accuracy.normal(rng, bf16, *shape) for shape in [(2, 37, 2, 32), (48, 32)]]
    dense += [rng.integers(-128, 128, (rows, 32), np.int8) for rows in (5, 48)]
    views = list(map(np.asfortranarray, dense))
    copiers = ["copy_bf16_0", "copy_i8_0"]
    assert names(compiled.kernels_for(*views)) == copiers + names(compiled.kernels_for(*dense))
    for result, expected in zip(compiled.simulate(*views), compiled.simulate(*dense), strict=True):
        np.testing.assert_array_equal(result, expected)


def test_a_tensor_of_which_data_picks_a_part_is_never_copied():
    @rd.operator
    def picked(x, w, which):
        b, m, n, k = rd.indices("b m n k")
        return rd.sum(k, x[b, m, k] * w[which[b], n, k]).to(f16).axes(b, m, n)

    types = f16["B", "M", "K"], f16["E", "N", "K"], i32["B"]
    compiled = picked.compile(*types, target=TARGET, typical={"B": 2, "E": 2})
    x, which = np.ones((2, 16, 16), np.float16), np.int32([1, 0])
    assert names(compiled.kernels_for(shifted(x), x, which))[0] == "copy_f16_0"
    assert compiled.kernels_for(x, shifted(x), which) == compiled.kernels[0].alternatives[-1:]
