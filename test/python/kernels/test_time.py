"""The model of time, against published timings and against the simulator's counts."""

import json
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
from attention import attention_with_lse
from gemm import gemm
from workloads import WORKLOADS

import raddle as rd
from raddle import _compiler, bf16, f16, f32
from raddle.bench import sass, simulated

H100 = json.loads((Path(__file__).parents[3] / "machines" / "h100-sxm.json").read_text())

SUSTAINED_RATE = 4096 * 132 * 1520e6

# FlashAttention-3's forward pass in f16 at 1500 MHz, in microseconds, by batch and length. From
# Nsight Compute runs that the FlashGPU-Sim project published. The model was fitted to `FITTED`.
ATTENTION = {
    (16, 512): (119.39, 88.16, 71.71, 65.31),
    (64, 512): (465.92, 336.45, 268.26, 244.06),
    (32, 1024): (804.06, 515.30, 457.60, 305.12),
    (16, 2048): (1240, 734.40, 842.72, 470.14),
    (8, 4096): (2350, 1300, 1610, 841.18),
    (4, 8192): (4380, 2330, 3110, 1590),
}
FITTED = {(16, 512), (32, 1024), (8, 4096)}
ATTENTION_COLUMNS = [
    (64, False, "rows i=192 columns e=64 loop j=192 block 64 persistent 1 boxes"),
    (64, True, "rows i=192 columns e=64 loop j=128 block 64 persistent 1 boxes"),
    (128, False, "rows i=128 columns e=128 loop j=176 block 64 persistent 1 cluster 2"),
    (128, True, "rows i=128 columns e=128 loop j=128 block 64 persistent 1 boxes"),
]
# TFLOP/s at M = N = 8192, by K, without and with persistence. From Triton's Gluon tutorial.
GEMM = {
    512: (491.74, 485.01),
    1024: (554.24, 575.02),
    2048: (573.87, 594.72),
    4096: (609.36, 630.10),
    8192: (629.44, 646.22),
    16384: (653.79, 660.29),
}


@pytest.fixture
def machine(tmp_path):
    def write(**changes):
        (tmp_path / "machine.json").write_text(json.dumps(H100 | changes))
        return f"machine={tmp_path / 'machine.json'}"

    return write


def predict(text, tilings, sizes, machine="", fused_for=None):
    """The seconds of each stage's kernel. No schedule is needed for that."""

    def typical(sizes):
        return "typical=" + ",".join(f"{name}={size}" for name, size in sizes.items())

    pinned = ",".join(f'"{tiling}"' for tiling in tilings)
    flags = [
        f"--raddle-fuse={typical(fused_for or sizes)}",
        f"--raddle-plan-tiles={typical(sizes)} {machine} tiling={{{pinned}}}",
    ]
    planned = _compiler.transform(text, flags)
    return list(map(float, re.findall(r"kernel @\w+_0 .* predicted_seconds = (\S+)", planned)))


def test_attention_takes_its_published_times(machine):
    rates = H100["rates"] | {"dram": H100["rates"]["dram"] * H100["clock_mhz"] / 1500}
    # With 192 keys in a trip, FlashAttention-3 passes weights through shared memory to fit.
    roles = H100["roles"] | {"reserved_registers": 8}
    slowed = machine(clock_mhz=1500, product_clock_mhz=1500, rates=rates, roles=roles)
    errors = {True: [], False: []}
    for column, (d, causal, tiling) in enumerate(ATTENTION_COLUMNS):
        text = attention_with_lse.mlir(
            *[f16["B", 2048 // d, "S", d]] * 3, constants={"causal": causal}
        )
        for (batch, length), published in ATTENTION.items():
            (seconds,) = predict(text, [tiling], {"B": batch, "S": length}, slowed)
            errors[(batch, length) in FITTED].append(abs(seconds * 1e6 / published[column] - 1))
    for is_fitted, half in errors.items():
        print(f"fitted: {is_fitted}, worst: {max(half):.1%}, mean: {np.mean(half):.1%}")
        assert max(half) <= 0.15
        assert np.mean(half) <= 0.08


def test_gemm_keeps_its_published_ratios():
    def rate(k, depth=64, tactics=" persistent 1 boxes"):
        tiling = f"rows m=128 columns n=256 loop k={depth} block 64{tactics}"
        (seconds,) = predict(text, [tiling], {"M": 8192, "N": 8192, "K": k})
        return k / seconds

    text = gemm.mlir(f16["M", "K"], f16["K", "N"])
    best = rate(16384)
    ratios = [
        rate(k, tactics=tactics) / best / (published / GEMM[16384][1])
        for k, row in GEMM.items()
        for tactics, published in zip((" boxes", " persistent 1 boxes"), row, strict=True)
    ]
    # Two slots of 128, against four of 64.
    ratios.append(rate(16384, depth=128) / best / (489.26 / 669.16))
    errors = np.abs(np.array(ratios) - 1)
    print(f"worst: {errors.max():.1%}, mean: {errors.mean():.1%}")
    assert errors.max() <= 0.15
    assert errors.mean() <= 0.08


@pytest.mark.parametrize("workload", WORKLOADS.values(), ids=list(WORKLOADS))
def test_no_prediction_is_below_the_counted_work(workload, machine):
    """On one multiprocessor, so that a small call has no idle ones to hide behind."""
    compiled, trial, counts = workload.compiled, workload.trials[0], {}
    compiled.simulate(
        *workload.arguments(np.random.default_rng(0), trial), counts=counts, sm_count=1
    )
    kernels = compiled.report["kernels"]
    text = workload.operator.mlir(*workload.types, constants=workload.constants)
    tilings = [kernel["tiling"] for kernel in kernels]
    sizes = {name: trial.get(name, size) for name, size in workload.typical.items()}
    predicted = predict(text, tilings, sizes, machine(multiprocessors=1), workload.typical)
    assert kernels[0]["name"] in counts
    rates = H100["rates"]
    tensor = rates["tensor"] * {"i8": 2, "f32": 0.5}.get(str(workload.types[0].dtype), 1)
    for kernel, seconds in zip(kernels, predicted, strict=True):
        if not (work := counts.get(kernel["name"])):
            continue
        least = {
            "tensor": work.tensor_flops / tensor,
            "issue": work.instructions * 32 / rates["issue"],
            "l2": sum(map(sum, work.traffic.values())) / rates["l2"],
        }
        cycles = seconds * H100["clock_mhz"] * 1e6
        assert max(least.values()) <= cycles, least


@pytest.mark.parametrize("name", ["gemm-tf32", "gemm-int8", "conv-3x3", "conv-strided", "conv-1x1"])
def test_is_pipelined_near_its_bound(name):
    workload = WORKLOADS[name]
    compiled = workload.compiled
    (kernel,) = compiled.report["kernels"]
    assert (len(kernel["schedules"]), kernel["loop_spills"], kernel["declined"]) == (1, 0, [])
    assert compiled.report["predicted_seconds"] <= 1.6 * compiled.report["bound_seconds"]
    arguments = workload.arguments(np.random.default_rng(0), workload.trials[0])
    in_loops, _, accesses = simulated.bank_conflicts(compiled, arguments)
    assert in_loops == 0, accesses


def test_the_f32_loop_is_mostly_multiply_adds():
    code = sass.disassemble(WORKLOADS["gemm-f32"].compiled.kernels[0].cubin)
    loop = max(code.plain_loops(), key=lambda loop: loop.count("FFMA"))
    assert loop.count("FFMA") >= 0.8 * len(loop)
    assert loop.spills == 0


@pytest.mark.parametrize("target", ["sm_89", "sm_90a"])
def test_the_parts_of_a_split_sum_pay_for_all_their_terms(target):
    workload = WORKLOADS["gemm-16-rows"]
    compiled = workload.operator.compile(*workload.types, target=target, typical=workload.typical)
    assert compiled.report["predicted_seconds"] >= compiled.report["bound_seconds"]


def test_a_long_sum_inside_a_short_one_gets_the_lanes():
    @rd.operator
    def totals(x):
        b, h, j = rd.indices("b h j")
        return rd.sum((b, j), x[b, h, j]).axes(h)

    compiled = totals.compile(f32[8, 2, 4096], target="sm_90a", regions="whole")
    assert compiled.report["predicted_seconds"] < 50e-6
    x = np.arange(8 * 2 * 4096, dtype=np.float32).reshape(8, 2, 4096) % 7
    np.testing.assert_array_equal(compiled.simulate(x), x.sum((0, 2)))


def test_the_bound_counts_what_masks_keep():
    plain, causal = (
        attention_with_lse.compile(
            *[bf16[4, 16, "S", 128]] * 3,
            target="sm_90a",
            typical={"S": 4096},
            constants={"causal": x},
        ).report["bound_seconds"]
        for x in (False, True)
    )
    assert plain == pytest.approx(4 * 64 * 4096**2 * 128 / SUSTAINED_RATE, rel=0.01)
    assert causal == pytest.approx(plain / 2, rel=0.02)


def test_a_batch_is_not_taken_for_what_labels_select():
    @rd.operator
    def within(x, label):
        b, i, j, d = rd.indices("b i j d")
        same = label[b, i] == label[b, j]
        return rd.max(j, rd.sum(d, x[b, i, d] * x[b, j, d]), where=same).axes(b, i)

    report = within.compile(bf16[8, "S", 128], rd.i32[8, "S"], target="sm_90a").report
    assert report["bound_seconds"] == pytest.approx(
        2 * 8 * 4096**2 * 128 / SUSTAINED_RATE, rel=0.01
    )


def test_a_slow_operator_warns_and_says_why():
    types, odd = (bf16["M", "K"], bf16["K", "N"]), {"M": 4096, "N": 4097, "K": 4097}
    with pytest.warns(rd.PerformanceWarning, match=r"gemm.py:\d+: .* pad the last axis") as caught:
        compiled = gemm.compile(*types, target="sm_90a", typical=odd, regions="whole")
    assert caught[0].filename == __file__
    opening = compiled.explain().splitlines()[1:3]
    assert re.match(r"Predicted: .* which is \d+% of the speed", opening[0])
    assert opening[1].startswith("Largest loss: ")
    assert "Declined: gemm.py" in compiled.explain()


def test_a_fast_or_brief_operator_does_not_warn():
    with warnings.catch_warnings(action="error"):
        for size in 4096, 17:
            typical = dict.fromkeys("MNK", size)
            gemm.compile(bf16["M", "K"], bf16["K", "N"], target="sm_90a", typical=typical)


def test_a_call_that_takes_a_slow_fallback_warns_once():
    def compile_for(size):
        typical = dict.fromkeys("MNK", size)
        return gemm.compile(f16["M", "K"], f16["K", "N"], target="sm_90a", typical=typical)

    large, small = compile_for(4096), compile_for(16)
    b = np.ones((16, 16), np.float16)
    broadcast = np.broadcast_to(b[:, :1], b.shape)
    with warnings.catch_warnings(action="error"):
        large.simulate(b, b)
        assert large.kernels_for(broadcast, b) != large.kernels_for(b, b)
        small.simulate(broadcast, b)
    with pytest.warns(rd.PerformanceWarning, match=r"because .*\ba\b.*contiguous") as caught:
        for _ in range(2):
            np.testing.assert_array_equal(large.simulate(broadcast, b), 16)
    assert [warning.filename for warning in caught] == [__file__]


def test_a_reported_tiling_can_be_pinned():
    workload = WORKLOADS["conv-3x3"]
    tiling = workload.compiled.report["kernels"][0]["runners_up"][-1]
    compiled = workload.operator.compile(
        *workload.types, target="sm_90a", typical=workload.typical, tiling=tiling
    )
    assert compiled.report["kernels"][0]["tiling"] == tiling
    with pytest.raises(rd.Error, match="is not a tiling; the best that fits"):
        gemm.compile(f32["M", "K"], f32["K", "N"], target="sm_90a", tiling="quick")


@pytest.mark.parametrize("depth", [768, 4096])
def test_a_long_epilogue_leaves_the_loop_pipelined(depth):
    @rd.operator
    def layer(x, w):
        m, n, k = rd.indices("m n k")
        return rd.gelu(rd.sum(k, x[m, k] * w[n, k])).to(f16).axes(m, n)

    types = f16["M", depth], f16[3072, depth]
    compiled = layer.compile(*types, target="sm_90a", typical={"M": 16384})
    assert " loop k=" in compiled.report["kernels"][0]["tiling"]
