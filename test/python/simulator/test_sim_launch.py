"""raddle.sim.launch: its arguments, its trace, and input that is not what it should be."""

import functools
import signal
import threading

import mutation
import numpy as np
import ptx
import pytest
import triton_cases

import raddle as rd
from raddle import sim

WORDS = np.zeros((8, 64), np.uint32)
CODE = ptx.kernel("", WORDS, attributes=".reqntid 32")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"entry": "other"}, "no entry named other; it has test"),
        ({"args": []}, "takes 1 arguments, not 0"),
        ({"args": [np.int32(1)]}, "argument 0 of test has 4 bytes, but the parameter has 8"),
        ({"args": [1]}, "argument 0 must be a NumPy array"),
        ({"block": 64}, r"\.reqntid demands \(32, 1, 1\)"),
        ({"grid": 0}, r"the grid \(0, 1, 1\) must lie between"),
        ({"grid": (1, 1, 1, 1)}, "1 to 3 dimensions"),
        ({"grid": -1}, "each size of grid must be an integer"),
        ({"shared_bytes": 232449}, "exceed the limit of 232448"),
        ({"cluster": 2}, "not a multiple of the cluster"),
        ({"cluster": 16, "grid": 16}, r"the cluster \(16, 1, 1\) must lie between"),
        ({"cluster": (1, 2), "grid": (1, 2)}, "unsupported: .* clusters along x"),
        ({"code": CODE.replace(".reqntid 32", ".explicitcluster")}, "has no cluster"),
        (
            {"code": CODE.replace("reqntid 32", "maxclusterrank 2"), "cluster": 4, "grid": 4},
            "maxclusterrank allows 2",
        ),
        ({"code": "void f() {}"}, "unsupported: PTX line 1: expected a PTX directive"),
        ({"args": [sim.TensorMap(WORDS, (8, 64))]}, "argument 0: .* more than the swizzle's 128"),
        ({"args": [sim.TensorMap(WORDS, (300, 32))]}, "1 to 256 elements, not 300"),
        ({"args": [sim.TensorMap(WORDS[:, 1:], (8, 32))]}, "misaligned: .* the address"),
        ({"args": [sim.TensorMap(WORDS[:, ::2], (8, 32))]}, "last axis .* contiguous"),
        ({"args": [sim.TensorMap(WORDS[:, :33].copy(), (8, 32))]}, "132 bytes, not a multiple"),
        ({"args": [sim.TensorMap(WORDS, (32,))]}, "same 1 to 5 axes"),
    ],
)
def test_bad_launch_names_the_cause(change, words):
    call = {"code": CODE, "entry": "test", "grid": 1, "block": 32, "args": [WORDS]}
    sim.launch(**call)
    with pytest.raises(rd.Error, match=words):
        sim.launch(**call | change)


def trace_of(body, seed):
    trace = []
    ptx.run(body, threads=128, grid=2, seed=seed, trace=trace)
    return trace


def test_trace_follows_the_seed_and_the_barriers():
    body = "add.u32 %r0, %thread, 1;\nbar.sync 0;\n@%first_warp add.u32 %r0, %r0, 2;"
    before = ptx.kernel(body).splitlines().index("bar.sync 0;")
    traces = [trace_of(body, seed) for seed in range(4)]
    assert traces[0] == trace_of(body, 0)
    assert len({tuple(trace) for trace in traces}) == 4
    for trace in traces:
        assert [warp for warp, line in trace if line == before + 2] == [0]
        earlier = trace[: trace.index((0, before + 2))]
        assert sorted(warp for warp, line in earlier if line == before) == [0, 1, 2, 3]


def test_damaged_ptx_faults_and_never_crashes():
    case = triton_cases.tma_gemm("bf16", 64, 64, 128, b_is_k_major=False)
    assert mutation.faults_under_damage(case.code, case.run, "09{}[],;.%-@", tries=200) > 50


@pytest.mark.parametrize("route", ["launch", "simulate"])
def test_ctrl_c_stops_the_simulator(route):
    """Either run would take many minutes."""
    x = np.broadcast_to(np.float32(1), (1 << 15, 1 << 15))

    @rd.operator
    def total(x):
        i, j = rd.indices("i j")
        return rd.sum(j, x[i, j]).axes(i)

    if route == "simulate":
        run = functools.partial(total.compile(rd.f32["M", "N"], target="sm_90a").simulate, x)
    else:
        run = functools.partial(ptx.run, "", grid=2**31 - 1)
    # A shell's background job starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threads = threading.active_count()
    timer = threading.Timer(0.2, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        run()
    timer.join()
    assert threading.active_count() == threads
    ptx.run("")
