"""An operator that is rewritten by identities keeps its results and its predicted time."""

import operator as ops
import random

import numpy as np
import pytest
from accuracy import assert_accurate
from planning import predict
from respelling import respell
from targets import TARGET
from workloads import WORKLOADS, as_tuple

import raddle as rd

NAMES = ["swiglu", "attention-causal-d64", "window", "packed", "cross-entropy-128k", "k-means"]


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
        ("conv-3x3", 0),
        ("experts", 0),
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


def random_integer(rng, leaves, depth):
    if depth == 0:
        return rng.choice(leaves) + rng.choice([0, 0, -5, 1])
    a, b = (random_integer(rng, leaves, rng.randrange(depth)) for _ in range(2))
    power = rng.choice([2, 4, 8])
    bits = rng.choice([power - 1, -power, 3 * power, 5])
    forms = [a + b, a - b, a * power, a // power, a % power, a & bits, a * 4 | b % power]
    return rng.choice([*forms, abs(a - b), rd.maximum(a, b), rd.minimum(a, b)])


def random_condition(rng, leaves, depth):
    if depth == 0:
        compare = rng.choice([ops.lt, ops.le, ops.gt, ops.ge, ops.eq, ops.ne])
        return compare(*(random_integer(rng, leaves, rng.randrange(3)) for _ in range(2)))
    p, q = (random_condition(rng, leaves, rng.randrange(depth)) for _ in range(2))
    return rng.choice([p & q, p | q, ~(p & q), ~(p | q)])


@pytest.mark.parametrize("seed", range(4))
def test_positions_and_conditions_keep_their_values(seed):
    @rd.operator
    def written(data):
        rng = random.Random(seed)
        i, j = rd.index("i", size=data.shape[0]), rd.index("j", size=24)
        leaves = [i, j, i, j, data[i]]
        flags = sum(rd.where(random_condition(rng, leaves, 2), 1 << n, 0) for n in range(24))
        total = sum(random_integer(rng, leaves, 3) * (2 * n + 1) for n in range(24))
        return flags.to(rd.i32).axes(i, j), total.to(rd.i32).axes(i, j)

    data = np.random.default_rng(seed).integers(-20, 20, 37, np.int32)
    compiled = respell(written, {}, seed)[0].compile(rd.i32["N"], target=TARGET)
    np.testing.assert_array_equal(compiled.simulate(data), written.reference(data))
