"""The operators of attention_papers.py and layer_papers.py are right at ragged sizes."""

import accuracy
import attention_papers as attention
import layer_papers as layers
import numpy as np
import pytest
from accuracy import assert_accurate
from workloads import Workload, as_tuple, flip, sigmoid

from raddle import bf16, f32, i32

pytestmark = pytest.mark.filterwarnings("ignore::raddle.PerformanceWarning")

X, LONG, TRIAL = bf16["H", "S", 64], {"H": 32, "S": 8192}, {"H": 2, "S": 203}


def scores(product, q, k):
    return product(q, flip(k)) / 8


def positions(x):
    return np.arange(x.shape[1])[:, None], np.arange(x.shape[1])


def mix(product, s, v, seen=None):
    weights, total = accuracy.softmax_parts(
        s, np.tri(s.shape[1], dtype=bool) if seen is None else seen
    )
    return product(weights, v) / total


def scalable(product, q, k, v, scale):
    growth = np.log(positions(q)[0] + 1).astype(q.dtype)
    return mix(product, scores(product, q, k) * scale[:, None, None] * growth, v)


def gated(product, q, k, v, gate):
    q, k = (x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6) for x in (q, k))
    return mix(product, scores(product, q, k), v) * sigmoid(gate)


def diffusion(product, q, k, v):
    half = q.shape[1] // 2
    (i, j), seen = positions(q), np.zeros((2 * half + 1,) * 2, bool)
    noisy, clean = np.arange(half) // 32, np.arange(half + 1) // 32
    seen[:half, :half] = noisy[:, None] == noisy
    seen[:half, half:] = noisy[:, None] > clean
    seen[half:, half:] = clean[:, None] >= clean
    return mix(product, scores(product, q, k), v, seen[i, j])


def tiles(product, q, k, v):
    places = np.stack(np.unravel_index(positions(q)[1] // 16, (16, 3, 3)))
    return mix(
        product, scores(product, q, k), v, (abs(places[..., None] - places[:, None]) <= 1).all(0)
    )


def dilated(product, q, k, v):
    i, j = positions(q)
    seen = (i // 128 == j // 128) & (i % 4 == j % 4) & (j <= i)
    return mix(product, scores(product, q, k), v, seen)


def prefix(product, q, k, v, length):
    i, j = positions(q)
    return mix(product, scores(product, q, k), v, (j < length[:, None, None]) | (j <= i))


def pointwise(product, q, k, v):
    s = scores(product, q, k)
    return product(np.tril(s * sigmoid(s)), v) / q.shape[1]


def exponential(product, q, k, v):
    top = v.max(1, keepdims=True)
    return np.log(mix(product, scores(product, q, k), np.exp(v - top))) + top


def relu_linear(product, q, k, v):
    s = product(np.maximum(q, 0), flip(np.maximum(k, 0)))
    return product(s, v) / (s.sum(-1, keepdims=True) + 1e-6)


def affinity(product, q, k):
    whole = k[:, : k.shape[1] // 32 * 32]
    return product(q, flip(whole.reshape(len(k), -1, 32, 64).mean(2)))


def votes(product, q, k):
    weights, total = accuracy.softmax_parts(scores(product, q, k), True)
    return (weights / total).sum(1)


def adaptive(product, x, shift, scale):
    centred = x - x.mean(-1, keepdims=True)
    return (
        centred / np.sqrt(x.var(-1, keepdims=True) + 1e-6) * (1 + scale[:, None]) + shift[:, None]
    )


def response(product, x, gain, bias):
    energy = np.sqrt((x * x).sum((1, 2), keepdims=True))
    return x * (1 + gain * energy / (energy.mean(-1, keepdims=True) + 1e-6)) + bias


def swiglu(product, x, w, bias):
    both = np.minimum(product(x, w.T) + bias, 7)
    return both[:, ::2] * sigmoid(1.702 * both[:, ::2]) * (np.maximum(both[:, 1::2], -7) + 1)


def rotated(product, x, hadamard):
    y = product(x.reshape(len(x), -1, len(hadamard)), hadamard.T).reshape(x.shape)
    scale = abs(y).max(1) / 127
    return y / scale[:, None], scale


def shifted(product, x, blends):
    before = np.pad(x, ((0, 0), (1, 0), (0, 0)))[:, :-1]
    return x + (before - x) * blends[:, None, None]


def divergence(product, *logits):
    p, q = (x - np.logaddexp.reduce(x, 1, keepdims=True) for x in logits)
    return (np.exp(p) * (p - q)).sum(1)


def autoencoder(product, x, w, bias, threshold):
    a = product(x, w) + bias
    return np.where(a > threshold, a, 0), (a > threshold).sum(1)


def over_heads(operator, formula, types=(X, X, X), **details):
    return Workload(operator, types, formula, LONG, [TRIAL], **details)


def layer(operator, types, formula, trial, **details):
    return Workload(operator, types, formula, dict.fromkeys(trial, 4096), [trial], **details)


ROWS, GAIN = bf16["M", 512], bf16[512]
CASES = [
    over_heads(attention.scalable_softmax, scalable, (X, X, X, f32["H"])),
    over_heads(attention.gated_normalized, gated, (X, X, X, X)),
    over_heads(attention.block_diffusion, diffusion),
    over_heads(attention.sliding_tiles, tiles, constants={"tile": 16, "side": 3}),
    over_heads(attention.dilated, dilated, constants={"segment": 128}),
    over_heads(
        attention.prefix_lm,
        prefix,
        (X, X, X, i32["H"]),
        special=lambda rng, size: {3: np.int32([150, 9])},
    ),
    over_heads(attention.pointwise, pointwise),
    over_heads(attention.exponential_values, exponential),
    over_heads(attention.relu_linear, relu_linear),
    over_heads(attention.block_affinity, affinity, (X, X), constants={"block": 32}),
    over_heads(attention.key_votes, votes, (bf16["H", 64, 64], X)),
    layer(
        layers.dynamic_tanh_linear,
        (ROWS, f32, GAIN, bf16["N", 512]),
        lambda product, x, alpha, gain, w: product(np.tanh(alpha * x) * gain, w.T),
        {"M": 70, "N": 136},
        special=lambda rng, size: {1: np.float32(0.5)},
    ),
    layer(layers.adaptive_norm, (bf16[2, "M", 512], *[bf16[2, 512]] * 2), adaptive, {"M": 7}),
    layer(
        layers.hyper_connection,
        (bf16["M", 4, 512], f32["M", 4, 4], ROWS, f32["M", 4]),
        lambda product, x, mixing, y, weight: mixing @ x + weight[..., None] * y[:, None],
        {"M": 7},
    ),
    layer(layers.response_norm, (bf16["M", 7, 7, 512], GAIN, GAIN), response, {"M": 3}),
    layer(layers.clamped_swiglu, (ROWS, bf16["N", 512], bf16["N"]), swiglu, {"M": 270, "N": 400}),
    layer(layers.rotate_and_quantize, (ROWS, bf16[128, 128]), rotated, {"M": 70}),
    layer(layers.token_shift, (bf16[2, "M", 512], bf16[6, 512]), shifted, {"M": 7}),
    layer(layers.reverse_kl, (bf16["M", "N"],) * 2, divergence, {"M": 5, "N": 3000}),
    layer(layers.sparse_autoencoder, (ROWS, bf16[512, 512], GAIN, GAIN), autoencoder, {"M": 70}),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.operator.__name__)
def test_is_right(case):
    arguments = case.arguments(np.random.default_rng(0), case.trials[0])
    results = as_tuple(case.compiled.simulate(*arguments, sm_count=4))
    for result, (reference, plain) in zip(results, case.evaluate(arguments), strict=True):
        if result.dtype.kind == "i":
            # The reference is not rounded.
            assert abs(result - reference).max() <= 0.5001
        else:
            assert_accurate(result, reference, plain)


@pytest.mark.parametrize("name", ["dilated", "clamped_swiglu"])
def test_rows_a_step_apart_feed_one_pipelined_kernel(name):
    case = next(case for case in CASES if case.operator.__name__ == name)
    (kernel,) = case.compiled.report["kernels"]
    assert kernel["off_tensor_cores"] == []
    assert len(kernel["schedules"]) == 1
