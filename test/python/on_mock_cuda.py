"""Launches through test/unit/Runtime/MockCuda.cpp. test_drivers.py runs these."""

import contextlib
import gc
import re
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from gemm import gemm_transposed
from handwritten import clustered, plan, relaunched, scale, source, tile, tile_of
from mock_gpu import ARTIFACTS, CURRENT_STREAM, Tensor, state

import raddle as rd
from raddle import _dlpack, _native, _runtime
from raddle._vendor import NVIDIA

X = np.arange(60, dtype=np.float32).reshape(5, 12)


@pytest.fixture(autouse=True)
def artifacts():
    for compiled in (scale(), tile(), plan()):
        compiled.save(ARTIFACTS / compiled.name)
    yield
    assert state.context_depth == 0


@pytest.mark.parametrize("gpu", [0, 1])
def test_launches_on_the_current_stream_of_the_tensors_gpu(as_torch, gpu):
    x, waits = Tensor(X.T, gpu), state.synchronizations
    np.testing.assert_array_equal(scale()(x, 2).array, X.T * 2 + 1)
    assert (state.device, state.stream) == (gpu, CURRENT_STREAM + gpu)
    assert (x.exported_for, state.synchronizations) == ([_dlpack.NO_SYNCHRONIZATION], waits)


@pytest.mark.parametrize("stream", [64, SimpleNamespace(cuda_stream=64), SimpleNamespace(ptr=64)])
def test_another_stream_waits_for_the_tensors(as_torch, stream):
    x = Tensor(X)
    out = scale()(x, 2, stream=stream)
    assert (state.stream, x.exported_for, out.exported_for) == (64, [64], [64])


def test_an_unknown_framework_needs_out_and_is_waited_for():
    x, out, waits = Tensor(X), Tensor(X), state.synchronizations
    with pytest.raises(rd.Error, match=r"pass `out=` .* f32 and shape \(5, 12\)"):
        scale()(x, 2)
    assert scale()(x, 2, out=out) is out
    np.testing.assert_array_equal(out.array, X * 2 + 1)
    assert (out.exported_for, state.synchronizations) == ([1], waits + 1)


@pytest.mark.parametrize("x", [X, X[:0]])
def test_tensor_maps_and_large_shared_memory(as_torch, x):
    expected = np.pad(x, [(0, 8 - len(x)), (0, 20)])
    x, out = Tensor(x), Tensor(np.ones((8, 32), np.float32))
    before = state.allocations, state.synchronizations
    np.testing.assert_array_equal(tile()(x, out=out).array, expected)
    assert (state.allocations, state.synchronizations) == before


@pytest.mark.parametrize(("stream", "used_on"), [(None, []), (64, [64])])
def test_the_workspace_comes_from_the_framework(as_torch, stream, used_on):
    x, waits = Tensor(X), state.synchronizations
    corner, _ = plan()(2, x, stream=stream)
    np.testing.assert_array_equal(corner.array[:5, :12], X * 4 + 3)
    assert (x.newest.array.shape, x.newest.used_on) == ((256,), used_on)
    assert state.synchronizations == waits


def test_a_workspace_of_the_callers():
    x, out = Tensor(X), (Tensor(np.zeros((8, 32), np.float32)), Tensor(X))
    with pytest.raises(rd.Error, match=r"pass `workspace=` .* u8 and shape \(256,\)"):
        plan()(2, x, out=out)
    for workspace, message in [
        (Tensor(np.zeros(255, np.uint8)), "the workspace has 255 bytes, but plan needs 256"),
        (Tensor(np.zeros(256, np.uint8), gpu=1), "workspace tensor 'stored0' is on GPU 1"),
        (Tensor(X), "`workspace` must be a contiguous u8 tensor"),
    ]:
        with pytest.raises(rd.Error, match=message):
            plan()(2, x, out=out, workspace=workspace)
    plan()(2, x, out=out, workspace=Tensor(np.zeros(256, np.uint8)))
    np.testing.assert_array_equal(out[0].array[:5, :12], X * 4 + 3)


def test_a_step_in_place_neither_allocates_nor_waits(as_torch):
    @rd.operator
    def step(cache, x, slot):
        t, f = rd.indices("t f")
        return cache.at[slot[t], f].set(x[t, f])

    types = rd.f32["S", 12], rd.f32["T", 12], rd.i32["T"]
    compiled = step.compile(*types, target="sm_90a", in_place=("cache",))
    cache, x, slot = Tensor(X), Tensor(-X[:3]), Tensor(np.int32([4, 1, 4]))
    workspace = Tensor(np.zeros(compiled.workspace_bytes(cache, x, slot), np.uint8))
    assert compiled(cache, x, slot, workspace=workspace) is cache
    before = state.allocations, state.synchronizations, state.modules
    assert compiled(cache, x, slot, workspace=workspace) is cache
    assert (state.allocations, state.synchronizations, state.modules) == before
    np.testing.assert_array_equal(cache.array, [X[0], -X[1], X[2], X[3], -X[2]])


def test_running_on_copies_brings_its_own_workspace():
    before = state.allocations
    np.testing.assert_array_equal(plan().run(2, X)[0][:5, :12], X * 4 + 3)
    assert state.allocations == before


def test_launch_attributes_reach_the_driver():
    clustered().save(ARTIFACTS / "clustered")
    np.testing.assert_array_equal(clustered().run(X[:4], 2), X[:4] * 2 + 1)
    for wrong in (relaunched(clustered(), cluster=1), relaunched(scale(), starts_early=True)):
        with pytest.raises(rd.Error, match="cannot launch kernel scale_0"):
            wrong.run(X[:4], 2)


def test_no_blocks_is_no_launch(as_torch):
    launches = state.launches
    assert scale()(Tensor(X[:0]), 2).array.shape == (0, 12)
    assert state.launches == launches


def test_errors_name_the_cause(as_torch):
    with pytest.raises(rd.Error, match=r"compiled for sm_90a, but GPU 2 \(Mock GPU\) is sm_80"):
        scale()(Tensor(X, gpu=2), 2)
    with pytest.raises(rd.Error, match="result 'out' is on GPU 1, but argument 'x' is on GPU 0"):
        scale()(Tensor(X), 2, out=Tensor(X, gpu=1))
    with pytest.raises(rd.Error, match="argument 'x' must be f32, but is f16"):
        scale()(Tensor(X.astype(np.float16)), 2)
    with pytest.raises(rd.Error, match="argument 'x' has the element type"):
        scale()(Tensor(X.astype(np.float64)), 2)
    on_host = Tensor(X)
    on_host.array = X
    with pytest.raises(rd.Error, match="argument 'x' is not in GPU memory"):
        scale()(on_host, 2)
    state.launch_error = 701
    with pytest.raises(rd.Error, match=r"cannot launch kernel scale_0: .*MOCK_ERROR_701"):
        scale()(Tensor(X), 2)


def test_each_gpu_gets_the_code_for_its_own_target(as_torch):
    @rd.operator
    def centre(x):
        i, j = rd.indices("i j")
        return (x[i, j] - rd.sum(i, x[i, j])).axes(i, j)

    types = [rd.f32["M", "N"]]
    centre.compile(*types, target=["sm_80", "sm_120", "sm_90a"]).save(ARTIFACTS / "several")
    several = rd.load(ARTIFACTS / "several")
    for gpu in (0, 2):
        np.testing.assert_allclose(several(Tensor(X, gpu=gpu)).array, X - X.sum(0), rtol=1e-6)
    with pytest.raises(rd.Error, match=r"for sm_120 and sm_90a, but GPU 2 \(Mock GPU\) is sm_80"):
        centre.compile(*types, target=["sm_120", "sm_90a"])(Tensor(X, gpu=2))


def test_gpu_problem():
    assert scale().gpu_problem() is None
    greedy = rd.compile_mlir(source("tile").replace("100000", "240000"), "sm_90a")
    assert "needs 240000 bytes of shared memory" in greedy.gpu_problem()


def test_running_on_copies_leaves_nothing_behind():
    assert scale().gpu_problem() is None
    before = state.allocations, state.modules
    compiled = rd.load(ARTIFACTS / "scale")
    for x in (X, X[::-1, ::2]):
        np.testing.assert_array_equal(compiled.run(x, 2), x * 2 + 1)
    with pytest.raises(rd.Error, match="result 'out' must be contiguous"):
        compiled.run(X, 2, out=np.asfortranarray(X))
    del compiled
    gc.collect()
    assert (state.allocations, state.modules) == before


def test_constants_go_to_the_gpu_once():
    compiled, out = tile_of(X), Tensor(np.ones((8, 32), np.float32))
    compiled.save(ARTIFACTS / "constants")
    before = state.allocations
    for result in (compiled(out=out).array, compiled.run()):
        np.testing.assert_array_equal(result, np.pad(X, [(0, 3), (0, 20)]))
    assert state.allocations == before + 1
    # A captured graph may still use them, and waiting would break a capture under way.
    kept = state.allocations, state.modules, state.synchronizations
    del compiled
    gc.collect()
    assert (state.allocations, state.modules, state.synchronizations) == kept
    assert rd.load(ARTIFACTS / "constants").gpu_problem() is None
    assert (state.allocations, state.modules, state.synchronizations) == kept


def test_an_older_driver_compiles_the_ptx(monkeypatch):
    @rd.operator
    def fifth(x):
        i = rd.index("i")
        return (x[i] + 5).axes(i)

    compiled = fifth.compile(rd.f32["N"], target="sm_90a")
    monkeypatch.setattr(state, "version", 12020)
    assert re.search(r"driver for CUDA 12.2, .* needs driver 580", compiled.gpu_problem())
    monkeypatch.setattr(state, "version", 12030)
    np.testing.assert_array_equal(compiled.run(X[0]), X[0] + 5)


@pytest.mark.parametrize(("gpu", "target"), [(3, "sm_86"), (4, "sm_103a"), (5, "sm_121")])
def test_a_product_on_a_later_chip_with_small_and_large_tensors(as_torch, gpu, target):
    assert _runtime.target_of(NVIDIA, gpu) == target
    compiled = gemm_transposed.compile(rd.f16[64, 512], rd.f16[128, 512], target=target)
    compiled.save(ARTIFACTS / target)
    # On Blackwell, the mock refuses a launch unless bit 85 is clear for the first alone.
    a, b = np.ones((64, 512), np.float16), np.ones((128, 512), np.float16)
    tensors = Tensor(a, gpu), Tensor(b, gpu)
    assert ("cp.async.bulk.tensor" in compiled.kernels_for(*tensors)[0].ptx) == (gpu > 3)
    np.testing.assert_array_equal(compiled(*tensors).array, 512)


@pytest.mark.parametrize("torch", ["as_torch", "as_new_torch"])
def test_a_tensor_that_pytorch_has_yet_to_negate(request, torch):
    request.getfixturevalue(torch)
    compiled, x = rd.load(ARTIFACTS / "scale"), Tensor(X)
    compiled(x, 2)
    x.negated = True
    np.testing.assert_array_equal(compiled(x, 2).array, -X * 2 + 1)
    with pytest.raises(rd.Error, match="result 'out' has PyTorch's negative bit"):
        compiled(Tensor(X), 2, out=x)
    with pytest.raises(rd.Error, match="argument 'x' has PyTorch's negative bit"):
        compiled(x, 2, stream=64)


def test_cupy_takes_the_workspace_on_the_launchs_stream(monkeypatch):
    streams, taken_on = [0], []

    @contextlib.contextmanager
    def from_external(stream):
        version, handle = stream.__cuda_stream__()
        assert version == 0
        streams.append(handle)
        yield
        streams.pop()

    def empty(shape, dtype):
        taken_on.append(streams[-1])
        return Tensor(np.zeros(shape, dtype))

    cuda = SimpleNamespace(
        get_current_stream=lambda: SimpleNamespace(ptr=0),
        Stream=SimpleNamespace(from_external=from_external),
    )
    cupy = SimpleNamespace(ndarray=Tensor, cuda=cuda, empty=empty)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(Tensor, "device", contextlib.nullcontext(), raising=False)
    corner, _ = plan()(2, Tensor(X), stream=64)
    np.testing.assert_array_equal(corner.array[:5, :12], X * 4 + 3)
    assert taken_on == [0, 0, 64]


def test_jax_makes_an_i64_result_wide(monkeypatch):
    wide = []

    @contextlib.contextmanager
    def enable_x64(is_on):
        wide.append(is_on)
        yield
        wide.pop()

    def zeros(shape, dtype, device):
        return np.zeros(shape, np.int32 if dtype == np.int64 and not any(wide) else dtype)

    jax = SimpleNamespace(Array=Tensor, enable_x64=enable_x64, numpy=SimpleNamespace(zeros=zeros))
    monkeypatch.setitem(sys.modules, "jax", jax)
    monkeypatch.setattr(Tensor, "device", None, raising=False)
    assert _dlpack.framework_of(Tensor(X), 0).empty((3,), rd.i64).dtype == np.int64


def test_raddle_run(tmp_path):
    np.save(tmp_path / "x.npy", X)
    command = [_native.tool("raddle-run"), ARTIFACTS / "tile", "--device=cuda"]
    subprocess.run([*command, "--input=x.npy", "--output=out.npy"], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), np.pad(X, [(0, 3), (0, 20)]))
