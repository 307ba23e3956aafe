"""Random weights in the formats of checkpoints, and what they stand for, by NumPy alone."""

from typing import NamedTuple

import numpy as np
import quantized

from raddle import bf16, e8m0, f4e2m1, f8e4m3, f16, f32, i32, u4, u8

E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


class Format(NamedTuple):
    operator: object
    activations: object
    #: Those of the arguments after the activations.
    types: tuple
    #: From a generator, N and K to those arguments and the weights, as [N, K].
    draw: object
    constants: dict | None = None


def to_bytes(codes):
    return (codes[..., 0::2] + 16 * codes[..., 1::2]).astype(np.uint8)


def to_words(codes):
    return np.ascontiguousarray(to_bytes(codes)).view(np.int32)


def draw_codes(rng, *shape):
    return rng.integers(0, 16, shape)


def draw_scales(rng, dtype, *shape):
    return rng.uniform(0.02, 0.2, shape).astype(dtype.numpy)


def spread(groups, length):
    return np.repeat(groups.astype(float), length, axis=1)


def draw_gptq(rng, n, k, groups=None):
    codes, zeros = draw_codes(rng, n, k), draw_codes(rng, n, k // 128)
    scales = draw_scales(rng, f16, n, k // 128)
    own = np.arange(k) // 128 if groups is None else groups
    weights = (codes - zeros[:, own] - 1) * scales[:, own].astype(float)
    return (to_words(codes).T.copy(), to_words(zeros.T), scales.T.copy()), weights


def draw_gptq_reordered(rng, n, k):
    groups = rng.permutation(np.arange(k) // 128).astype(np.int32)
    arguments, weights = draw_gptq(rng, n, k, groups)
    return (*arguments, groups), weights


def draw_awq(rng, n, k):
    def pack(codes):
        eights = codes.T.reshape(-1, n // 8, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]]
        return to_words(eights.reshape(-1, n))

    codes, zeros = draw_codes(rng, n, k), draw_codes(rng, n, k // 128)
    scales = draw_scales(rng, f16, n, k // 128)
    weights = (codes - spread(zeros, 128)) * spread(scales, 128)
    return (pack(codes), pack(zeros), scales.T.copy()), weights


def draw_int4(pack, dtype):
    def draw(rng, n, k):
        codes, scales = draw_codes(rng, n, k), draw_scales(rng, dtype, n, k // 128)
        return (pack(codes), scales), (codes - 8) * spread(scales, 128)

    return draw


def draw_mxfp4(rng, n, k):
    codes, powers = draw_codes(rng, n, k), rng.integers(120, 130, (n, k // 32))
    return (to_bytes(codes), powers.astype(np.uint8)), E2M1[codes] * spread(
        2.0 ** (powers - 127), 32
    )


def draw_mxfp8(rng, n, k):
    values = rng.normal(0, 20, (n, k)).astype(f8e4m3.numpy)
    powers = rng.integers(115, 125, (n, k // 32))
    return (values, powers.astype(np.uint8)), values.astype(float) * spread(
        2.0 ** (powers - 127), 32
    )


def draw_nvfp4(factor):
    def draw(rng, n, k):
        codes, scales = (
            draw_codes(rng, n, k),
            rng.uniform(1, 448, (n, k // 16)).astype(f8e4m3.numpy),
        )
        return (to_bytes(codes), scales, factor), E2M1[codes] * spread(scales, 16) / 1024

    return draw


def draw_two_of_four(rng, n, k):
    """The positions are in any order, and may be equal."""
    values, positions = rng.normal(0, 1, (n, k // 2)).astype(bf16.numpy), draw_codes(rng, n, k // 2)
    weights = np.zeros((n, k))
    columns = np.arange(k // 2) // 2 * 4 + positions % 4
    np.add.at(weights, (np.arange(n)[:, None], columns), values.astype(float))
    return (values, positions.astype(np.uint8)), weights


_ZEROS_AND_SCALES = i32["K//128", "N//8"], f16["K//128", "N"]
_GPTQ = i32["K//8", "N"], *_ZEROS_AND_SCALES
_NVFP4 = f4e2m1["N", "K"], f8e4m3["N", "K//16"], f32
FORMATS = {
    "gptq": Format(quantized.gptq, f16, _GPTQ, draw_gptq),
    "gptq_reordered": Format(
        quantized.gptq_reordered, f16, (*_GPTQ, i32["K"]), draw_gptq_reordered
    ),
    "awq": Format(quantized.awq, f16, (i32["K", "N//8"], *_ZEROS_AND_SCALES), draw_awq),
    "compressed": Format(
        quantized.compressed_int4,
        f16,
        (i32["N", "K//8"], f16["N", "K//128"]),
        draw_int4(to_words, f16),
    ),
    "int4": Format(
        quantized.int4, bf16, (u4["N", "K"], bf16["N", "K//128"]), draw_int4(to_bytes, bf16)
    ),
    "mxfp4": Format(quantized.mx_weights, bf16, (f4e2m1["N", "K"], e8m0["N", "K//32"]), draw_mxfp4),
    "mxfp8": Format(quantized.mx_weights, bf16, (f8e4m3["N", "K"], e8m0["N", "K//32"]), draw_mxfp8),
    "nvfp4_modelopt": Format(quantized.nvfp4, bf16, _NVFP4, draw_nvfp4(2**-10)),
    "nvfp4_compressed": Format(quantized.nvfp4, f16, _NVFP4, draw_nvfp4(1024), {"divides": True}),
    "two_of_four": Format(
        quantized.two_of_four, bf16, (bf16["N", "K//2"], u8["N", "K//2"]), draw_two_of_four
    ),
}


def compile_format(name, target, tokens=16, **options):
    """For a layer of 14336 outputs and 4096 inputs."""
    own = FORMATS[name]
    return own.operator.compile(
        own.activations["M", "K"],
        *own.types,
        target=target,
        typical={"M": tokens, "N": 14336, "K": 4096},
        constants=own.constants,
        **options,
    )
