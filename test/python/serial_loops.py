"""The operators of examples/operators/recurrences.py as loops over tokens, and data for them.

A loop takes NumPy or PyTorch as `xp`, and then the operator's arguments in float64.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import recurrences
from targets import TARGET

import raddle as rd
from raddle import bf16, f32, sizes

HEADS = 2
TYPICAL = {"B": 256, "T": 2048}


def sigmoid(xp, x):
    return 1 / (1 + xp.exp(-x))


def outer(value, key):
    return value[..., :, None] * key[..., None, :]


def read(state, query):
    return (state * query[..., None, :]).sum(-1)


def run(xp, step, state, like, *tensors):
    """The outputs of `step`, stacked to the shape of `like`, and the last state."""
    outputs = []
    for t in range(like.shape[1]):
        state, y = step(state, *(x[:, t] for x in tensors))
        outputs.append(y)
    return xp.stack(outputs, 1) if outputs else like, state


def cumulative_sum(xp, x):
    return run(xp, lambda s, x: (s + x, s + x), 0, x, x)[:1]


def rg_lru(xp, x, recurrence_gate, input_gate, rate, state):
    def step(s, x, r, i):
        a = xp.exp(-8 * xp.log1p(xp.exp(rate)) * sigmoid(xp, r))
        s = a * s + xp.sqrt(1 - a * a) * sigmoid(xp, i) * x
        return s, s

    return run(xp, step, state, x, x, recurrence_gate, input_gate)


def decaying(xp, q, k, v, decay, state):
    def step(s, q, k, v, a):
        s = a[..., None, :] * s + outer(v, k)
        return s, read(s, q)

    return run(xp, step, state, v, q, k, v, decay)


def delta_rule(xp, q, k, v, decay, beta, state):
    def step(s, q, k, v, a, beta):
        s = a[..., None, :] * s
        s = s + outer(beta[..., None] * (v - read(s, k)), k)
        return s, read(s, q)

    return run(xp, step, state, v, q, k, v, decay, beta)


def linear_attention(xp, q, k, v, state):
    return decaying(xp, q, k, v, xp.ones_like(k), state)


def mamba2(xp, q, k, v, dt, rate, state):
    return decaying(xp, q, k, dt[..., None] * v, xp.exp(dt * rate)[..., None], state)


def gated_linear_attention(xp, q, k, v, g, state):
    return decaying(xp, q, k, v, xp.exp(g), state)


def gated_deltanet(xp, q, k, v, g, beta, state):
    return delta_rule(xp, q, k, v, xp.exp(g)[..., None], beta, state)


def kimi_delta_attention(xp, q, k, v, g, beta, state):
    return delta_rule(xp, q, k, v, xp.exp(g), beta, state)


def rwkv7(xp, r, k, v, decay, a, gain, state):
    def step(s, r, k, v, decay, a, gain):
        s = decay[..., None, :] * s + outer(read(s, a), gain) + outer(v, k)
        return s, read(s, r)

    return run(xp, step, state, v, r, k, v, decay, a, gain)


def mlstm(xp, q, k, v, f, i, *states):
    def step(states, q, k, v, f, i):
        m, c, z = states
        top = xp.maximum(m + f, i)
        keep, add = xp.exp(m + f - top)[..., None], xp.exp(i - top)[..., None] * k
        c, z = keep[..., None] * c + outer(v, add), keep * z + add
        return (top, c, z), read(c, q) / xp.maximum(abs((q * z).sum(-1)), xp.exp(-top))[..., None]

    y, last = run(xp, step, states, v, q, k, v, f, i)
    return y, *last


def scores(xp, q, k):
    return xp.einsum("bihd,bjhd->bihj", q, k) / q.shape[-1] ** 0.5


def forgetting_attention(xp, q, k, v, g):
    x, rows = scores(xp, q, k), []
    bias = g[:, :0].swapaxes(1, 2)
    for i in range(q.shape[1]):
        bias = xp.concatenate([bias + g[:, i, :, None], xp.zeros_like(g[:, i, :, None])], -1)
        weights = xp.exp(x[:, i, :, : i + 1] + bias)
        total = xp.einsum("bhj,bjhe->bhe", weights, v[:, : i + 1])
        rows.append(total / weights.sum(-1)[..., None])
    return (xp.stack(rows, 1) if rows else v,)


def stick_breaking_attention(xp, q, k, v):
    share, y = sigmoid(xp, scores(xp, q, k)), xp.zeros_like(v)
    for j in range(q.shape[1]):
        taken = y + share[..., j, None] * (v[:, j, None] - y)
        y = xp.concatenate([y[:, : j + 1], taken[:, j + 1 :]], 1)
    return (y,)


# Each maps a generator and a shape to an array.


def normal(rng, shape):
    return rng.normal(0.25, 1, shape)


def unit(rng, shape):
    x = normal(rng, shape)
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def nearly_equal(rng, shape):
    x = unit(rng, shape[-1:]) + 1e-3 * rng.normal(size=shape)
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def fraction(rng, shape):
    return rng.uniform(0.05, 1, shape)


def log_of(decays):
    """Logarithms, of the size of any decays that are negative."""

    def draw(rng, shape):
        with np.errstate(divide="ignore"):
            return np.log(np.abs(decays(rng, shape)))

    return draw


DECAYS = {
    "ordinary": lambda rng, shape: rng.uniform(0.85, 1, shape),
    "none": lambda _, shape: np.ones(shape),
    "strong": lambda rng, shape: np.exp(rng.uniform(-10, -5, shape)),
    "extreme": lambda rng, shape: rng.choice(
        [0, 1e-30, 1, 0.9, -0.9], shape, p=[0.05] * 2 + [0.3] * 3
    ),
}


@dataclass(frozen=True)
class Layer:
    operator: rd.Operator
    loop: Callable
    # By name, in the operator's order.
    types: dict

    def compile(self, **options):
        options.setdefault("typical", TYPICAL)
        return self.operator.compile(*self.types.values(), target=TARGET, **options)

    def draw(self, rng, sequences, tokens, decays="ordinary", **makers):
        """Arguments by name."""
        decay = DECAYS[decays]
        makers = {
            **dict.fromkeys(("k", "a"), unit),
            **dict.fromkeys(("g", "f"), log_of(decay)),
            "decay": decay,
            "beta": fraction,
            "dt": lambda *x: np.minimum(0.05 - log_of(decay)(*x), 1e3),
            "rate": lambda *x: -fraction(*x),
        } | makers
        known = {"B": sequences, "T": tokens}
        drawn = {
            name: makers.get(name, normal)(rng, sizes.evaluate(x.shape, known))
            for name, x in self.types.items()
        }
        if "gain" in drawn:
            drawn["gain"] = (
                -0.5 * drawn["a"] * np.minimum(abs(drawn["decay"]), 1) * np.sign(drawn["decay"])
            )
        return {name: x.astype(self.types[name].dtype.numpy) for name, x in drawn.items()}

    def expect(self, arguments):
        with np.errstate(all="ignore"):
            return self.loop(np, *(x.astype(np.float64) for x in arguments.values()))


def make_layers(d=64, e=64, heads=HEADS, tokens="T", dtype=bf16):
    each = "B", tokens, heads
    key, gate, gates = dtype[*each, d], f32[*each], f32[*each, d]
    qkv = {"q": key, "k": key, "v": dtype[*each, e]}
    state, wide = {"state": f32["B", heads, e, d]}, dtype["B", tokens, heads * d]
    types = {
        cumulative_sum: {"x": f32["B", tokens]},
        rg_lru: dict.fromkeys(("x", "recurrence_gate", "input_gate"), wide)
        | {"rate": f32[heads * d], "state": f32["B", heads * d]},
        linear_attention: qkv | state,
        mamba2: qkv | {"dt": gate, "rate": f32[heads]} | state,
        gated_linear_attention: qkv | {"g": gates} | state,
        gated_deltanet: qkv | {"g": gate, "beta": gate} | state,
        kimi_delta_attention: qkv | {"g": gates, "beta": gate} | state,
        rwkv7: qkv | {"decay": gates, "a": key, "gain": key} | state,
        mlstm: qkv
        | {"f": gate, "i": gate, "m0": f32["B", heads], "c0": state["state"]}
        | {"z0": f32["B", heads, d]},
        forgetting_attention: qkv | {"g": gate},
        stick_breaking_attention: qkv,
    }
    return {
        loop.__name__: Layer(getattr(recurrences, loop.__name__), loop, own)
        for loop, own in types.items()
    }
