"""The layers of examples/operators/recurrences.py, against their serial loops in float64."""

import functools
import inspect

import numpy as np
import pytest
import recurrences
import serial_loops
from accuracy import errors
from serial_loops import DECAYS, make_layers, nearly_equal
from targets import TARGET, uses_tensor_cores

import raddle as rd
from raddle import bf16, f16, f32, i32
from raddle.bench import simulated

on_hopper = pytest.mark.skipif(TARGET != "sm_90a", reason="the figures are Hopper's")
LAYERS = make_layers()
# A chunk's products round four factors to bf16, one after another.
ALLOWED = 4 * 2.0**-9


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@functools.cache
def compile_layer(name):
    return LAYERS[name].compile()


def check(compiled, layer, arguments, allowed=ALLOWED):
    results = compiled.simulate(*arguments.values())
    results = results if isinstance(results, tuple) else (results,)
    for result, expected in zip(results, layer.expect(arguments), strict=True):
        assert result.shape == expected.shape
        assert errors(result, expected)[0] <= allowed
    return results


def test_every_example_is_short():
    for name in [*LAYERS, "packed_deltanet"]:
        lines = inspect.getsource(getattr(recurrences, name)).splitlines()
        assert len([line for line in lines if line and line[0] != "@"]) <= 12, name


@pytest.mark.parametrize("name", LAYERS)
def test_layer(rng, name):
    layer, compiled = LAYERS[name], compile_layer(name)
    has_decay = {"g", "f", "decay", "dt"} & set(layer.types)
    for decays in DECAYS if has_decay else ["ordinary"]:
        check(compiled, layer, layer.draw(rng, 1, 150, decays))
    for sequences, tokens in (2, 64), (1, 1), (2, 0), (0, 5):
        check(compiled, layer, layer.draw(rng, sequences, tokens))

    if "beta" in layer.types:
        for beta in 1.0, 1.9:
            equal = {"k": nearly_equal, "beta": lambda _, shape, beta=beta: np.full(shape, beta)}
            check(compiled, layer, layer.draw(rng, 1, 150, "none", **equal))

    # A NaN reaches neither another sequence nor the past.
    arguments = layer.draw(rng, 2, 100)
    arguments["v" if "v" in arguments else "x"][0, 70] = np.nan
    y = check(compiled, layer, arguments)[0]
    assert np.isfinite(y[1]).all() and np.isfinite(y[0, :70]).all() and np.isnan(y[0, 71:]).all()


@pytest.mark.parametrize("name", ["gated_deltanet", "mlstm"])
def test_a_layer_is_its_own_decoding_step(rng, name):
    layer = make_layers(tokens=1)[name]
    check(layer.compile(typical={"B": 256}), layer, layer.draw(rng, 3, 1))


@pytest.mark.parametrize("name", ["cumulative_sum", "mamba2"])
def test_time_is_split_for_one_long_sequence(rng, name):
    layer = LAYERS[name]
    compiled = layer.compile(typical={"B": 1, "T": 2**17})
    assert len(compiled.kernels) > 1
    tokens = 70000 if name == "cumulative_sum" else 4500
    # Nothing fades, so each part needs all that came before it.
    slow = {"dt": lambda _, shape: np.full(shape, 1e-4)}
    check(compiled, layer, layer.draw(rng, 1, tokens, **slow))
    check(compiled, layer, layer.draw(rng, 1, 0))


def test_packed_sequences_update_a_pool(rng):
    layer, heads, lengths = LAYERS["gated_deltanet"], serial_loops.HEADS, [70, 0, 1, 64, 130]
    key, gate = bf16["P", heads, 64], f32["P", heads]
    compiled = recurrences.packed_deltanet.compile(
        *(key, key, key, gate, gate, i32["N+1"], f32["S", heads, 64, 64], i32["N"]),
        target=TARGET,
        typical={"P": 2**19, "N": 256, "S": 512},
        in_place=("pool",),
    )
    assert any(map(uses_tensor_cores, compiled.kernels))
    start, slot = np.int32(np.cumsum([0, *lengths])), np.int32([5, 0, 3, 6, 2])
    tokens = layer.draw(rng, 1, start[-1] + 3)
    del tokens["state"]
    tokens["v"][0, 100] = np.nan
    pool = layer.draw(rng, 7, 0)["state"]
    expected_y, expected_pool = np.zeros(tokens["v"].shape[1:]), pool.astype(float)
    for first, end, place in zip(start, start[1:], slot, strict=False):
        own = {name: x[:, first:end] for name, x in tokens.items()} | {"state": pool[None, place]}
        (expected_y[first:end],), (expected_pool[place],) = layer.expect(own)

    y, updated = compiled.simulate(*(x[0] for x in tokens.values()), start, pool, slot)
    assert updated is pool
    assert errors(y, expected_y)[0] <= ALLOWED
    assert errors(pool, expected_pool)[0] <= ALLOWED


def test_a_reset_stops_a_nan(rng):
    @rd.operator
    def documents(q, k, v, first):
        b, t, d, e = rd.indices("b t d e")
        s = rd.scan(t, lambda s: 0.99 * rd.where(first[b, t] != 0, 0, s) + k[b, t, d] * v[b, t, e])
        return rd.sum(d, q[b, t, d] * s).axes(b, t, e)

    x = bf16["B", "T", 64]
    compiled = documents.compile(
        x, x, x, i32["B", "T"], target=TARGET, typical={"B": 512, "T": 2048}
    )
    assert any(map(uses_tensor_cores, compiled.kernels))
    q, k, v = rng.normal(0.25, 1, (3, 1, 150, 64)).astype(bf16.numpy)
    first = np.int32(np.isin(np.arange(150), [20, 64, 90]))[None]
    k[0, 70, 3] = np.nan
    y = compiled.simulate(q, k, v, first)
    assert np.isnan(y[0, 70:90]).all() and np.isfinite(np.delete(y[0], range(70, 90), 0)).all()
    assert errors(y, documents.reference(q, k, v, first))[0] <= ALLOWED


def test_decays_above_one_overflow_no_sooner_than_the_loop(rng):
    """The product of a chunk's decays is beyond f32, but it multiplies a state of 0."""
    layer = LAYERS["mamba2"]
    arguments = layer.draw(rng, 1, 128, dt=lambda _, shape: np.full(shape, 0.05))
    arguments["state"][:], arguments["v"][:, :60], arguments["dt"][:, :60] = 0, 0, -4
    arguments["rate"][:] = -1
    assert np.isfinite(check(compile_layer("mamba2"), layer, arguments)[0]).all()


def test_a_state_beyond_the_range_of_f16(rng):
    layer = make_layers(dtype=f16)["linear_attention"]
    arguments = layer.draw(rng, 1, 150, q=lambda *x: 1e-3 * serial_loops.normal(*x))
    arguments["state"] *= 1e6
    compiled = layer.compile()
    # There the serial kernel is predicted to be faster.
    assert TARGET == "sm_89" or any(map(uses_tensor_cores, compiled.kernels))
    assert np.isfinite(check(compiled, layer, arguments, allowed=4 * 2.0**-12)[0]).all()


@on_hopper
@pytest.mark.parametrize(
    ("name", "most"), [("linear_attention", 1.2), ("mamba2", 1.3), ("gated_deltanet", 2.6)]
)
def test_one_kernel_moves_the_least_bytes(rng, name, most):
    layer = make_layers(128, 128, heads=1)[name]
    compiled = layer.compile(typical={"B": 512, "T": 2048})
    assert compiled.report["predicted_seconds"] <= most * compiled.report["bound_seconds"]
    arguments = [simulated.aligned(x) for x in layer.draw(rng, 1, 2048).values()]
    results, counts = tuple(map(simulated.aligned, compiled.simulate(*arguments))), {}
    compiled.simulate(*arguments, out=results, counts=counts)
    (own,) = counts.values()
    least = sum(x.nbytes for x in (*arguments, *results))
    assert sum(x.read + x.written for x in own.traffic.values()) <= 1.1 * least
