"""Rehearses the kit that `tools/dev gpu-kit` has made, on the mock driver and PyTorch's CPU."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from lessons import ROOT

from raddle import _native

GEMM = "gemm-bf16-nk-8192x8192x8192"
# The real one watches only the real driver. This one ends in another way with each tool.
SANITIZER = """#!/bin/sh
[ "$1" = --version ] && exit
echo "========= COMPUTE-SANITIZER"
[ "$2" = racecheck ] && echo "========= Error: Race reported" && exit "$4"
[ "$2" = synccheck ] && echo "========= Error: process didn't terminate successfully" && exit
shift 6
"$@" && echo "========= ERROR SUMMARY: 0 errors"
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """A folder with a copy of the kit, and the only program on PATH."""
    folder = tmp_path_factory.mktemp("host")
    shutil.copytree(ROOT / "dist" / "gpu-kit", folder / "kit")
    (folder / "compute-sanitizer").write_text(SANITIZER)
    (folder / "compute-sanitizer").chmod(0o755)
    return folder


@pytest.fixture
def kit(host, tmp_path):
    """Runs the kit, and returns what it printed and its results by stage."""

    def run(*flags, status=0, mishaps=None, has_gpu=True):
        mock = _native.library_path().parents[1] / "test" / "mock-cuda"
        settings = {
            "HOME": host,
            "PATH": host,
            "PYTHONPATH": Path(__file__).with_name("stand_ins"),
            "LD_LIBRARY_PATH": mock if has_gpu else "",
            "MISHAPS": json.dumps(mishaps or {}),
            "OMP_NUM_THREADS": "1",
        }
        command = [sys.executable, host / "kit" / "run.py", *flags]
        done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        file = tmp_path / "kit-results" / "results.json"
        stages = json.loads(file.read_text())["stages"] if file.exists() else {}
        return done.stdout + done.stderr, stages

    return run


def statuses(stage):
    return {name: case["status"] for name, case in stage["cases"].items()}


def test_every_stage_runs_and_a_second_run_repeats_nothing(kit, tmp_path):
    only = [GEMM, "gemm-bf16-nk-1024x", "machine", "test_is_right[rotary]", "test_is_fused[rotary]"]
    flags = [f"--only={name}" for name in only]
    printed, stages = kit(*flags, status=1)
    assert {name: statuses(stage) for name, stage in stages.items()} == {
        "launch": {GEMM: "passed"},
        "tests": {
            "kernels/test_workloads.py::test_is_right[rotary]": "passed",
            "kernels/test_workloads.py::test_is_fused[rotary]": "skipped",
        },
        "graph": {GEMM: "passed"},
        "calibrate": {"machine model": "passed"},
        "time": {GEMM: "passed"},
        "sanitizer": {
            f"memcheck {GEMM}": "passed",
            f"synccheck {GEMM}": "failed",
            f"racecheck {GEMM}": "failed",
        },
        "sweep": {"gemm-bf16-nk-1024x1024x1024": "passed"},
    }
    assert stages["tests"]["total"] > 300
    assert sorted(os.listdir(tmp_path / "kit-results")) == ["results.json", "results.txt"]
    table = (tmp_path / "kit-results" / "results.txt").read_text()
    assert table in printed
    assert table.startswith("GPU: Mock GPU, target: sm_90a")
    assert re.search(rf"time +{GEMM} +passed +[\d.]+ us, .* to cuBLAS", table)
    assert re.search(r"calibrate .* rates.fma 64, not 128", table)
    assert re.search(rf"racecheck {GEMM} +failed +Error: Race reported", table)
    assert "to run" not in kit(*flags, status=1)[0]


def test_a_hang_a_crash_or_a_wrong_result_costs_one_case(kit):
    mishaps = {"softmax": "hangs", "layer_norm": "crashes", "rotary": "is wrong"}
    cases = ["softmax-8192", "layer-norm-8192", "rotary-8192", "transpose-8192"]
    flags = ["launch", "--jobs=1", *(f"--only={name}" for name in cases)]
    found = statuses(kit(*flags, status=1, mishaps=mishaps)[1]["launch"])
    assert [found[name] for name in cases] == ["hung", "failed", "differs", "passed"]
    printed, stages = kit(*flags, "--again")
    assert "launch: 3 to run" in printed
    assert set(statuses(stages["launch"]).values()) == {"passed"}


def test_the_tests_judge_the_gpus_results_and_a_graph_must_hold_the_launch(kit):
    _, stages = kit("tests", "--only=is_right[rotary]", status=1, mishaps={"rotary": "is wrong"})
    (case,) = stages["tests"]["cases"].values()
    assert case["status"] == "failed"
    assert "the result's error is" in case["summary"]
    printed, _ = kit("graph", "--only=softmax", status=1, mishaps={"softmax": "is not captured"})
    assert "the first replay differs" in printed


def test_the_gpu_gets_what_is_written_in_place_as_it_was(kit):
    _, stages = kit("tests", "--only=test_adam_in_place")
    assert [case["status"] for case in stages["tests"]["cases"].values()] == ["passed"]


def test_a_run_stops_in_time_and_blames_no_case(kit, tmp_path):
    flags = ["launch", "--only=softmax-8192"]
    printed, stages = kit(*flags, "--minutes=0.03", status=3, mishaps={"softmax": "hangs"})
    assert "Time ran out" in printed
    assert stages["launch"]["cases"] == {}
    assert statuses(kit(*flags)[1]["launch"]) == {"softmax-8192": "passed"}

    file = tmp_path / "kit-results" / "results.json"
    file.write_text(file.read_text().replace("Mock GPU", "Other"))
    assert "its GPU is Other, not Mock GPU" in kit(*flags, status=2)[0]


def test_the_example_runs_on_a_models_folder(kit, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "test" / "torch")
    from tiny_llama import VOCABULARY, save_tiny_llama

    save_tiny_llama(tmp_path, layers=1, end_tokens=list(range(VOCABULARY)))
    printed, _ = kit("llm", f"--model={tmp_path}")
    assert "passed: 1 tokens after" in printed
    assert "all ran first-choice, pipelined kernels. The tokens are the same" in printed
    assert "on the simulator" not in printed


def test_a_host_without_a_gpu_is_told_so(kit):
    if Path("/dev/nvidiactl").exists():
        pytest.skip("this host has one")
    assert "the kit needs an NVIDIA GPU" in kit(status=2, has_gpu=False)[0]
