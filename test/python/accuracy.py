"""The rule by which a kernel's result counts as right.

The error is ‖result - reference‖ / ‖reference‖, over the whole result and over its worst row. It
may be twice that of a plain implementation with the same storage types, plus one rounding.
"""

import ml_dtypes
import numpy as np

from raddle import bf16


def normal(rng, dtype, *shape, mean=0.25):
    """Random data whose mean is not 0, so that a lost or repeated term shows."""
    return rng.normal(mean, 1, shape).astype(dtype.numpy)


def single(*arrays):
    """The arrays in f32, in which a plain implementation computes."""
    return [np.asarray(array, np.float32) for array in arrays]


def errors(result, reference):
    """The relative error of the whole result, and of its worst row."""
    reference = np.atleast_1d(np.asarray(reference, np.float64))
    result = np.atleast_1d(np.asarray(result, np.float64))
    finite = np.isfinite(reference)
    np.testing.assert_array_equal(result[~finite], reference[~finite])
    reference = np.where(finite, reference, 0)
    difference = np.where(finite, result, 0) - reference

    def relative(axis):
        error, size = (np.sqrt(np.sum(x * x, axis)) for x in (difference, reference))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.max(np.where(error == 0, 0, error / size), initial=0)

    return relative(None), relative(-1)


def assert_accurate(result, reference, plain):
    """`plain` is the plain implementation's result, before or after it is rounded for storage."""
    assert result.shape == np.shape(reference)
    rounding = float(ml_dtypes.finfo(result.dtype).eps) / 2
    allowed = errors(np.asarray(plain).astype(result.dtype), reference)
    for what, error, base in zip(
        ("result", "row"), errors(result, reference), allowed, strict=True
    ):
        limit = 2 * base + rounding
        assert error <= limit < np.inf, f"the {what}'s error is {error:.3g}; {limit:.3g} is allowed"


def assert_close(result, expected, dtype):
    """Within some tens of roundings of `dtype`, in the norm."""
    allowed = 2**-5 if dtype == bf16 else 2**-17
    assert errors(result, expected)[0] <= allowed


def _truncated(x):
    """x rounded towards zero to f32."""
    nearest = x.astype(np.float32)
    return np.where(np.abs(nearest) > np.abs(x), np.nextafter(nearest, np.float32(0)), nearest)


def product(a, b):
    """a @ b as tensor cores compute it: 16 exact products at a time, into a truncated f32 sum."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    total = (a[..., :0] @ b[..., :0, :]).astype(np.float32)
    for k in range(0, a.shape[-1], 16):
        total = _truncated(total + a[..., k : k + 16] @ b[..., k : k + 16, :])
    return total


def to_tf32(x):
    """x rounded to 11 bits, with ties to even."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.round(fraction * 2**11), exponent - 11)


def f32_product(a, b):
    """a @ b by one fused multiply-add at a time."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    total = (a[..., :0] @ b[..., :0, :]).astype(np.float32)
    for k in range(a.shape[-1]):
        total = (total + a[..., k : k + 1] @ b[..., k : k + 1, :]).astype(np.float32)
    return total


def softmax_parts(scores, seen):
    """The unnormalised weights and their divisor, in the type of `scores`."""
    top = np.max(scores, -1, keepdims=True, initial=-np.inf, where=seen)
    with np.errstate(all="ignore"):
        weights = np.where(seen, np.exp(scores - top), 0)
    total = weights.sum(-1, keepdims=True)
    return weights, np.where(total == 0, 1, total)


def attention(q, k, v, seen=True, modify=np.positive):
    """The float64 reference and the plain result. `modify` maps the scaled scores."""
    scale, keys = q.shape[-1] ** -0.5, np.swapaxes(k, -1, -2)
    scores = q.astype(np.float64) @ keys.astype(np.float64) * scale
    weights, total = softmax_parts(modify(scores), seen)
    reference = weights @ v.astype(np.float64) / total
    weights, total = softmax_parts(*single(modify(product(q, keys) * np.float32(scale))), seen)
    return reference, product(weights.astype(v.dtype), v) / total


def causal(queries, keys):
    """Which keys each query sees when the last query lines up with the last key."""
    return np.tri(queries, keys, keys - queries, dtype=bool)
