"""The benchmark's cases, its handling of bad kernels, and its bundle."""

import os
import re
import shutil
import subprocess
import sys

import bench_steps
import pytest
from handwritten import scale

import raddle as rd
from raddle import _native
from raddle.bench import artifacts, gpu
from raddle.bench.cases import Attention, Gemm, all_cases


def measure(behaviours, timeout=120):
    cases = [Gemm(rd.bf16, False, m, 1000, 1000) for m in behaviours]
    worker = gpu.Worker("bench_steps", timeout)
    try:
        return gpu.measure(cases, {case.spec.name: scale() for case in cases}, worker)
    finally:
        worker.stop()


def test_cases_are_distinct_and_trace():
    cases = all_cases()
    assert len({case.name for case in cases}) == len(cases)
    for case in {case.variant: case for case in cases}.values():
        assert f"@{case.spec.operator}(" in artifacts.trace(case.spec)


def test_attention_counts_flops_as_published_figures_do():
    case = Attention(d=128, causal=True, length=4096)
    assert case.shapes[0] == (4, 16, 4096, 128)
    assert case.flops == 4 * 16 * (4 * 4096**2 * 128) // 2


def test_only_right_kernels_are_timed():
    steps = bench_steps
    outcomes = measure([steps.WRONG, steps.RAISES, steps.CRASHES, steps.RIGHT])
    assert [bool(outcome.seconds) for outcome in outcomes] == [False, False, False, True]
    text = "\n".join(gpu.report(outcomes))
    assert re.search(r"kn-1x1000x1000 +0.25 +2.0 +1.0 +0.5 +2.0 +0.50\n", text)
    assert "kn-2x1000x1000 is WRONG" in text
    assert "kn-4x1000x1000 failed in its check step: RuntimeError: illegal address" in text
    assert "kn-5x1000x1000 failed in its check step: the worker process died" in text


def test_a_kernel_that_hangs_is_given_up():
    (outcome,) = measure([bench_steps.HANGS], timeout=0.1)
    assert "no answer within 0.1 s" in outcome.problem


def test_a_bundle_runs_elsewhere_without_the_compiler(tmp_path):
    case = Gemm(rd.f16, True, 1024, 1024, 1024)
    artifacts.make_bundle([case], tmp_path / "made")
    moved = shutil.move(tmp_path / "made", tmp_path / "moved")
    assert not list(moved.rglob("raddle-compile"))
    # -E keeps this checkout off the path.
    command = [sys.executable, "-E", "-m", "raddle.bench", "--static", case.name]
    settings = os.environ | {"PATH": str(_native.cuda_tool("nvdisasm").parent)}
    done = subprocess.run(command, cwd=moved, env=settings, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(rf"{case.name} +optimal .* per 64x256x64", done.stdout)


def test_a_bundle_does_not_replace_other_files(tmp_path):
    (tmp_path / "raddle").mkdir()
    with pytest.raises(rd.Error, match="is not part of an earlier bundle"):
        artifacts.make_bundle(all_cases(), tmp_path)
