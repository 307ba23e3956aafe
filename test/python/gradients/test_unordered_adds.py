"""With `unordered_adds`, blocks add to results in memory."""

import functools
import re

import accuracy
import numpy as np
import pytest
from test_gradient_kernels import tilted
from tilings import without_copiers

import raddle as rd
from raddle import bf16, f32, i32
from raddle.bench import sass


@functools.cache
def compiled(d, **options):
    types = bf16["B", "S", d], bf16["B", "T", d], bf16["B", "T", d], f32["B", "S"]
    forward, backward = rd.vjp(tilted, ("q", "k", "v"), saved=True)
    more = *forward.result_types(*types), types[0]
    typical = {"B": 64, "S": 4096, "T": 4096}
    options |= {"target": "sm_90a", "typical": typical, "unordered_adds": True}
    return forward, backward, backward.compile(*types, *more, **options)


def inputs(d, queries, keys):
    rng = np.random.default_rng(0)
    q, k, v, cotangent = (
        accuracy.normal(rng, bf16, 2, n, d) for n in (queries, keys, keys, queries)
    )
    arguments = [q, k, v, np.zeros((2, queries), np.float32)]
    out, *residuals = compiled(d)[0].reference(*arguments)
    return [*arguments, out.astype(bf16.numpy), *accuracy.single(*residuals), cotangent]


def assert_right(d, arguments, seed=0, **options):
    _, backward, kernels = compiled(d, **options)
    found = without_copiers(kernels).simulate(*arguments, seed=seed, sm_count=2)
    for ours, exact in zip(found, backward.reference(*arguments), strict=True):
        # The weights and the result are each rounded to bf16 once.
        assert accuracy.errors(ours, exact)[0] <= 2 * 2.0**-9


@pytest.mark.parametrize("d", [64, 128])
def test_attention_takes_five_products_in_one_specialized_loop(d):
    kernels = compiled(d)[2]
    ((kernel, entry),) = [
        (kernel, entry)
        for kernel, entry in zip(kernels.kernels, kernels.report["kernels"], strict=True)
        if "wgmma" in kernel.ptx
    ]
    (schedule,) = entry["schedules"]
    assert len(schedule["roles"]) > 2 and not entry["ptxas_notes"]
    code = sass.disassemble(kernel.cubin)
    assert not any(loop.spills for loop in code.loops())
    scores = 64 * entry["tiles"]["loop"]["extent"]
    assert code.steady_loops()[0].multiply_adds == 5 * scores * d


@pytest.mark.parametrize("d", [64, 128])
def test_attention_is_right_at_any_length(d):
    for seed, lengths in enumerate([(330, 330), (201, 70), (1, 129), (64, 0)]):
        assert_right(d, inputs(d, *lengths), seed)


@pytest.mark.parametrize("seed", range(2))
def test_any_schedule_of_deposits_is_right(seed):
    assert_right(64, inputs(64, 300, 200), seed, any_schedule=seed)


def test_the_fallback_adds_too():
    q, *others = inputs(64, 100, 90)
    assert_right(64, [np.repeat(q, 2, axis=-1)[..., ::2], *others])


def test_a_key_reaches_only_the_queries_that_see_it():
    arguments = inputs(64, 200, 200)
    kernels = compiled(64)[2]
    clean = kernels.simulate(*arguments)[0].astype(np.float64)
    arguments[1][:, 150] = np.nan
    dq = kernels.simulate(*arguments)[0].astype(np.float64)
    assert np.isnan(dq[:, 150:]).all()
    np.testing.assert_allclose(dq[:, :150], clean[:, :150], rtol=2**-7, atol=1e-6)


@rd.operator
def embed(table, token):
    b, t, e = rd.indices("b t e")
    return table[token[b, t], e].axes(b, t, e)


@rd.operator
def pick(x, column):
    b, t = rd.indices("b t")
    return rd.where(t % 3 > 0, rd.tanh(x[b, column[b, t]]), 0.0).axes(b, t)


@pytest.mark.parametrize(
    ("operator", "source", "shape"),
    [
        (embed, f32["V", 40], (50, 40)),
        (embed, bf16["V", "E"], (50, 9)),
        (pick, f32["B", "V"], (3, 50)),
    ],
)
def test_a_gather_by_data_is_undone_by_adds(operator, source, shape):
    types = source, i32["B", "T"]
    types += operator.result_types(*types)
    gradient, rng = rd.vjp(operator), np.random.default_rng(0)
    options = {"target": "sm_90a", "typical": {"V": 50000}}
    kernels = gradient.compile(*types, **options, unordered_adds=True)
    adds_floats = re.compile(r"red\.relaxed\S*\.f32").search
    assert any(adds_floats(kernel.ptx) for kernel in kernels.kernels)
    assert not any(adds_floats(x.ptx) for x in gradient.compile(*types, **options).kernels)

    # Positions repeat, and some are out of range.
    arguments = accuracy.normal(rng, source.dtype, *shape), rng.integers(-5, 55, (3, 77), np.int32)
    arguments += (accuracy.normal(rng, types[2].dtype, *operator.reference(*arguments).shape),)
    (ours,), (exact,) = kernels.simulate(*arguments), gradient.reference(*arguments)
    assert max(accuracy.errors(ours, exact)) <= (2.0**-8 if source.dtype == bf16 else 2.0**-21)
