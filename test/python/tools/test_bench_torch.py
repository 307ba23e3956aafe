"""The benchmark's formulas, check, peers and timing, in a PyTorch with no GPU."""

import json
import math
import os
import re
import subprocess
from pathlib import Path

import pytest

from raddle.bench.cases import all_cases, representatives

PYTHON = os.environ.get("RADDLE_TORCH_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="run by tools/dev test-torch-mlir")

NEEDS_A_GPU = "No viable backend|0 active drivers|per-tensor scaling for CPU|Invalid scaling"


@pytest.fixture(scope="module")
def found():
    script = Path(__file__).parents[1] / "bench_on_torch.py"
    settings = os.environ | {"PYTHONPATH": str(script.parents[2] / "python")}
    done = subprocess.run([PYTHON, script], env=settings, check=True, stdout=subprocess.PIPE)
    return json.loads(done.stdout)


@pytest.mark.parametrize("variant", [case.variant for case in representatives(all_cases())])
def test_pytorch_computes_what_the_spec_says(found, variant):
    case = found["variants"][variant]
    # A whole program's spec rounds between its layers, and the exact formula does not.
    is_program = variant in ("llama", "resnet18", "block-gradient")
    assert case["formula"] < (2**-5 if is_program else 1e-14)
    assert case["right"] <= 1 < min([case["wrong"], *case.get("rows", ())])
    # A peer's distance is from the spec, so it includes the spec's own from the formula.
    most = 0.01 + case["formula"]
    for distance in case["peers"].values():
        assert re.search(NEEDS_A_GPU, distance) if isinstance(distance, str) else distance < most


def test_timing_gives_the_mean_call_with_or_without_a_graph(found):
    assert found["seconds"] == pytest.approx([3e-4, 3e-4])


def test_tuning_runs_compares_and_times(found):
    assert found["tuning"]["result"] == [[0, 2, 4], [6, 8, 10]]
    assert found["tuning"]["differences"] == pytest.approx([0, 0.25, math.nan], nan_ok=True)
    assert found["tuning"]["seconds"] == pytest.approx([2e-4, 1e-4])
