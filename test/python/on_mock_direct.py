"""Direct calls and the native launcher, on either mock driver. test_drivers.py runs these."""

import dataclasses
import os

import numpy as np
import pytest
from mock_gpu import ARTIFACTS, CURRENT_STREAM, Tensor, state

import raddle as rd
from raddle import _compiler

TARGET = "sm_90a" if "cuda" in os.environ["MOCK_LIBRARY"] else "gfx942"
X = np.arange(60, dtype=np.float32).reshape(5, 12)


def scale(x, factor, *, offset=0):
    i, j = rd.indices("i j")
    return (x[i, j] * factor + offset).axes(i, j)


@pytest.fixture(autouse=True)
def compiles(monkeypatch):
    """Counts the compiler's runs, and shows the mock driver what they make."""
    runs, compile_to_files = [], _compiler.compile_to_files

    def spy(text, command):
        runs.append(compile_to_files(text, command))
        rd.Compiled(runs[-1]).save(ARTIFACTS / f"direct{len(list(ARTIFACTS.iterdir()))}")
        return runs[-1]

    monkeypatch.setattr(_compiler, "compile_to_files", spy)
    return runs


@pytest.mark.parametrize("framework", ["as_torch", "as_new_torch"])
def test_a_direct_call_compiles_once_for_the_tensors_gpu(request, framework, compiles):
    request.getfixturevalue(framework)
    op = rd.operator(scale)
    for x, gpu in ((X, 0), (X.T, 1), (X[:3].copy(), 0)):
        np.testing.assert_array_equal(op(Tensor(x, gpu), 2.5).array, x * 2.5)
        assert (state.device, state.stream) == (gpu, CURRENT_STREAM + gpu)
    assert op.compiled_for(Tensor(X), 2.5).target == TARGET
    # The second framework finds what the first left on disk.
    assert len(compiles) == (framework == "as_torch")


def test_each_call_gets_the_kernel_for_its_types_and_constants(as_new_torch):
    op, whole = rd.operator(scale), X.astype(np.int32)
    for _ in range(2):
        for factor, offset, dtype in ((2.0, 1, np.float32), (2, 1, np.int64), (2, 1.0, np.float32)):
            x = Tensor(whole)
            result = op(x, factor, offset=offset).array
            np.testing.assert_array_equal(result, (whole * 2 + 1).astype(dtype), strict=True)
            assert x.exported_for == []


def test_a_call_sees_what_the_spec_captures_as_it_is_now(as_new_torch):
    settings = {"scale": 2}
    op = rd.operator(lambda x: (x[i := rd.index("i")] * settings["scale"]).axes(i))
    for settings["scale"], size in ((2, 64), (2, 64), (3, 64), (3, 65), (2, 65)):
        result = op(Tensor(np.ones(size, np.float32))).array
        np.testing.assert_array_equal(result, settings["scale"])


def test_constants_are_told_apart_by_type_and_value(as_new_torch):
    @dataclasses.dataclass(eq=False)
    class Mutable:
        factor: int

    op = rd.operator(lambda x, *, by: (x[i := rd.index("i")] * by[0]).axes(i))
    x = Tensor(np.int32([2**30]))
    assert op(x, by=(4,)).array.tolist() == [0]
    assert op(x, by=(4.0,)).array.tolist() == [4294967296.0]
    with pytest.raises(rd.Error, match="cannot change, but by holds a Mutable"):
        op(x, by=(4, Mutable(2)))


def test_what_a_direct_call_refuses(as_new_torch):
    op, x = rd.operator(scale), Tensor(X)
    op(x, 2.5)
    for arguments, constants, message in [
        ((X, 2.5), {}, "only on GPU tensors"),
        ((x,), {}, "takes 2 parameters"),
        ((x, rd.f32), {}, "not the type f32"),
        ((x, "2"), {}, "factor needs a type"),
        ((x, 2.5), {"offset": [1]}, "cannot change, but offset holds a list"),
        ((x, 2.5), {"shift": 1}, "no constant 'shift'"),
    ]:
        with pytest.raises(rd.Error, match=f"on_mock_direct.py:.*{message}"):
            op(*arguments, **constants)
    x.requires_grad = True
    with pytest.raises(rd.Error, match="requires a gradient"):
        op(x, 2.5)


@rd.operator
def unrelated(x, flag, count):
    """Its results take a kernel each."""
    i, j = rd.indices("i j")
    return rd.sum(j, x[i, j] * flag).axes(i), (rd.max(i, x[i, j]) + count).axes(j)


def test_the_launcher_takes_scalars_and_out_and_never_waits(as_new_torch):
    compiled = unrelated.compile(
        rd.f32["M", "N"], rd.bool_, rd.i32, target=TARGET, typical={"M": 64}
    )
    x, waits = Tensor(X, gpu=1), state.synchronizations
    sums, peaks = compiled(x, True, -3)
    np.testing.assert_array_equal(sums.array, X.sum(1))
    np.testing.assert_array_equal(peaks.array, X.max(0) - 3)
    allocations = state.allocations
    assert compiled(x, False, 1, out=(sums, peaks)) == (sums, peaks)
    np.testing.assert_array_equal(sums.array, np.zeros(5))
    assert (x.exported_for, state.synchronizations, state.allocations) == ([], waits, allocations)

    for call, message in [
        (lambda: compiled(x, True, 2**31), "does not fit i32"),
        (lambda: compiled(x, 1, 1), "must be a scalar of type bool"),
        (lambda: compiled(sums, True, 1), "must have 2 axes"),
        (lambda: compiled(x, True, 1, out=(peaks, sums)), "axis 0"),
        (lambda: compiled(Tensor(X), True, 1, out=(sums, peaks)), "is on GPU 1"),
    ]:
        with pytest.raises(rd.Error, match=f"on_mock_direct.py:.*{message}"):
            call()
    compiled(x, True, 1, stream=64)
    assert state.stream == 64


def test_the_launcher_brings_a_workspace(as_new_torch):
    @rd.operator
    def total(x):
        i, j = rd.indices("i j")
        return rd.sum((i, j), x[i, j]).axes()

    compiled, x = total.compile(rd.f32["M", "N"], target=TARGET), Tensor(X)
    assert compiled.report["workspace_bytes"] > 0
    assert (compiled(x).array, x.exported_for) == (X.sum(), [])


def compile_product():
    @rd.operator
    def product(a, b):
        m, n, k = rd.indices("m n k")
        return rd.sum(k, a[m, k] * b[k, n]).axes(m, n)

    return product.compile(rd.f16["M", "K"], rd.f16["K", "N"], target=TARGET)


SQUARE = np.arange(256, dtype=np.float16).reshape(16, 16)
IDENTITY = np.eye(16, dtype=np.float16)


@pytest.mark.filterwarnings("error")
def test_a_view_is_copied_into_the_frameworks_memory(as_new_torch):
    compiled, view = compile_product(), Tensor(SQUARE.T)
    for stream in None, 64:
        launches = state.launches
        result = compiled(view, Tensor(IDENTITY), stream=stream)
        np.testing.assert_array_equal(result.array, SQUARE.T)
        assert state.launches == launches + 2
    np.testing.assert_array_equal(compiled.run(SQUARE.T, IDENTITY), SQUARE.T)


@pytest.mark.filterwarnings("ignore::raddle.PerformanceWarning")
@pytest.mark.parametrize(("room", "launches"), [(None, 1), (511, 1), (512, 2)])
def test_a_view_needs_no_room_for_its_copy(room, launches):
    compiled, out = compile_product(), Tensor(np.zeros((16, 16), np.float32))
    workspace, before = room and Tensor(np.zeros(room, np.uint8)), state.launches
    compiled(Tensor(SQUARE.T), Tensor(IDENTITY), out=out, workspace=workspace)
    np.testing.assert_array_equal(out.array, SQUARE.T)
    assert state.launches == before + launches


def test_the_launcher_warns_once_of_a_slow_fallback(as_new_torch):
    compiled, ones = compile_product(), np.ones((16, 16), np.float16)
    b, broadcast = Tensor(ones), Tensor(np.broadcast_to(ones[:, :1], ones.shape))
    with pytest.warns(rd.PerformanceWarning, match="takes the kernel") as caught:
        for a in b, broadcast, broadcast:
            np.testing.assert_array_equal(compiled(a, b).array, 16)
    assert ([warning.filename for warning in caught], broadcast.exported_for) == ([__file__], [])


def test_the_target_and_the_kernels_of_a_call_are_known_without_a_launch():
    assert rd.gpu_target() == TARGET
    compiled = rd.operator(scale).compile(rd.f32["M", "N"], rd.f32, target=TARGET, cache=True)
    launches = state.launches
    assert compiled.kernels_for(Tensor(X), 2, out=Tensor(X)) == compiled.kernels_for(X, 2) != ()
    assert state.launches == launches
