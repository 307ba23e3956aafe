"""An operator that is rewritten by identities keeps its results and its predicted time."""

import numpy as np
import pytest
from accuracy import assert_accurate
from planning import predict
from respelling import respell
from targets import TARGET
from workloads import WORKLOADS, as_tuple

NAMES = ["swiglu", "attention-causal-d64", "window", "packed", "cross-entropy-128k", "k-means"]


def slower(name, seed, reason):
    return pytest.param(
        name, seed, marks=pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)
    )


def respelled(name, seed):
    workload = WORKLOADS[name]
    operator, log = respell(workload.operator, workload.constants, seed)
    text = operator.mlir(*workload.types)
    assert log
    return operator, text


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        *((name, seed) for name in NAMES for seed in range(3)),
        slower("conv-3x3", 0, "a shift is not taken for a quotient"),
        slower("experts", 0, "a negated `|` is not taken for two bounds"),
    ],
)
def test_the_prediction_stays(name, seed):
    workload = WORKLOADS[name]
    written = workload.operator.mlir(*workload.types, constants=workload.constants)
    before, after = (
        predict(text, "best", workload.typical) for text in (written, respelled(name, seed)[1])
    )
    assert 1 / 1.3 <= after / before <= 1.3


@pytest.mark.parametrize(("seed", "name"), list(enumerate(NAMES)))
def test_the_results_stay(seed, name):
    workload = WORKLOADS[name]
    operator, _ = respelled(name, seed)
    compiled = operator.compile(*workload.types, target=TARGET, typical=workload.typical)
    arguments = workload.arguments(np.random.default_rng(seed), workload.trials[0])
    results = as_tuple(compiled.simulate(*arguments, seed=seed, sm_count=3))
    for result, (reference, plain) in zip(results, workload.evaluate(arguments), strict=True):
        if result.dtype.kind == "i":
            np.testing.assert_array_equal(result, reference)
        else:
            assert_accurate(result, reference, plain)
