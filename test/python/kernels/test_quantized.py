"""Products with quantised weights, against a dequantisation in NumPy."""

import functools

import numpy as np
import pytest
import quantized
from accuracy import assert_accurate, normal
from checkpoints import E2M1, FORMATS, compile_format, draw_codes, spread, to_bytes, to_words
from targets import TARGET

import raddle as rd
from raddle import bf16, e8m0, f4e2m1, f8e4m3, f8e5m2, f16, f32, i8, i32, u4, u8

LAYER = {"M": 16, "N": 14336, "K": 4096}
UNPACKS = not TARGET.startswith("gfx")
compiled_format = functools.cache(functools.partial(compile_format, target=TARGET))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def check(result, x, weights):
    wide = x.astype(float)
    assert_accurate(result, wide @ weights.T, wide @ weights.astype(x.dtype).astype(float).T)


def assert_unpacked(compiled):
    """The first kernel is the product, and decodes its weights in pairs."""
    if UNPACKS:
        assert compiled.report["kernels"][0]["schedules"]
        assert "unpack" in compiled.explain()


@pytest.mark.parametrize("name", FORMATS)
def test_checkpoints_as_they_are_stored(rng, name):
    own, compiled = FORMATS[name], compiled_format(name)
    for m, n, k in (19, 160, 1536), (1, 32, 128):
        arguments, weights = own.draw(rng, n, k)
        x = normal(rng, own.activations, m, k)
        check(compiled.simulate(x, *arguments), x, weights)


@pytest.mark.parametrize("name", ["int4", "mxfp4", "gptq", "awq"])
def test_decoding_is_one_pipelined_kernel(name):
    compiled = compile_format(name, "sm_90a")
    (kernel,) = compiled.report["kernels"]
    assert (kernel["loop_spills"], kernel["ptxas_notes"], len(kernel["schedules"])) == (0, [], 1)
    assert compiled.report["predicted_seconds"] < 2.5 * compiled.report["bound_seconds"]


@pytest.mark.parametrize(
    "typical", [{"M": 4096}, {"N": 4096, "K": 14336}], ids=["many tokens", "split sum"]
)
def test_other_shapes_of_layer(rng, typical):
    own = FORMATS["int4"]
    compiled = own.operator.compile(
        bf16["M", "K"], *own.types, target=TARGET, typical=LAYER | typical
    )
    # With mma.sync, many tokens pay for a kernel that stores the weights.
    if "M" not in typical or TARGET in ("sm_90a", "sm_100a"):
        assert_unpacked(compiled)
    arguments, weights = own.draw(rng, 72, 1408)
    x = normal(rng, bf16, 21, 1408)
    check(compiled.simulate(x, *arguments), x, weights)


def test_a_lone_token(rng):
    own = FORMATS["int4"]
    compiled = own.operator.compile(
        bf16[1, "K"], *own.types, target=TARGET, typical={"N": 14336, "K": 4096}
    )
    assert_unpacked(compiled)
    arguments, weights = own.draw(rng, 200, 640)
    x = normal(rng, bf16, 1, 640)
    check(compiled.simulate(x, *arguments), x, weights)


def shift(word, number):
    return (word >> 4 * number) & 15


def in_halves(codes):
    """In each 32, a byte holds terms j and j + 16."""
    return to_bytes(codes.reshape(len(codes), -1, 2, 16).swapaxes(2, 3).reshape(codes.shape))


LEVELS = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]


def listed(code, levels):
    return functools.reduce(lambda x, y: rd.where(code == y[0], y[1], x), enumerate(levels), 0.0)


# The type of the codes, how a spec reads one, how they are stored, and the level of each.
LAYOUTS = {
    "by remainders": (
        u8["N", "K//2"],
        lambda w, n, k: rd.where(k % 2 == 0, w[n, k // 2] % 16, w[n, k // 2] // 16) - 8,
        to_bytes,
        np.arange(16) - 8,
    ),
    "high nibble first": (
        u8["N", "K//2"],
        lambda w, n, k: shift(w[n, k // 2], 1 - k % 2),
        lambda codes: to_bytes(codes.reshape(-1, 2)[:, ::-1].reshape(codes.shape)),
        np.arange(16),
    ),
    "signed": (
        i32["N", "K//8"],
        lambda w, n, k: (shift(w[n, k >> 3], k & 7) ^ 8) - 8,
        to_words,
        (np.arange(16) ^ 8) - 8,
    ),
    "halves": (
        u8["N", "K//2"],
        lambda w, n, k: shift(w[n, k // 32 * 16 + k % 16], k // 16 % 2) - 8,
        in_halves,
        np.arange(16) - 8,
    ),
    "pairs of rows": (
        u8["K", "N//2"],
        lambda w, n, k: listed(shift(w[k, n // 2], n % 2), E2M1),
        lambda codes: to_bytes(codes.T).copy(),
        E2M1,
    ),
    "uneven levels": (
        u4["N", "K"],
        lambda w, n, k: listed(w[n, k], [x // 4 for x in LEVELS]),
        to_bytes,
        np.array(LEVELS) // 4,
    ),
    "levels with no short way": (
        u4["N", "K"],
        lambda w, n, k: listed(w[n, k], LEVELS),
        to_bytes,
        np.array(LEVELS),
    ),
    "bytes": (u8["N", "K"], lambda w, n, k: w[n, k] - 3, np.uint8, np.arange(256) - 3),
    "signed bytes across": (
        i8["K", "N"],
        lambda w, n, k: w[k, n],
        lambda codes: codes.T.astype(np.int8, order="C"),
        np.arange(256).astype(np.int8),
    ),
}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, bf16) for name in LAYOUTS] + [(name, f16) for name in ("signed", "halves", "bytes")],
    ids=str,
)
def test_a_layout_is_only_subscripts(rng, name, dtype):
    """The identity shows each weight, which must be the formula's to the bit."""
    type_, read, store, levels = LAYOUTS[name]

    @rd.operator
    def product(x, w, scale):
        m, n, k = rd.indices("m n k")
        return rd.sum(k, x[m, k] * (read(w, n, k) * scale[n, k // 64]).to(x.dtype)).axes(m, n)

    compiled = product.compile(
        dtype["M", "K"], type_, dtype["N", "K//64"], target=TARGET, typical=LAYER
    )
    assert_unpacked(compiled)
    codes, scale = rng.integers(0, len(levels), (96, 320)), normal(rng, dtype, 96, 5)
    result = compiled.simulate(np.eye(320, dtype=dtype.numpy), store(codes), scale)
    weights = (levels[codes] * spread(scale, 64)).astype(dtype.numpy)
    np.testing.assert_array_equal(result, weights.T.astype(np.float32))


def test_levels_from_a_table(rng):
    compiled = quantized.nf4.compile(
        bf16["M", "K"], u8["N", "K//2"], f32["N", "K//64"], f32[16], target=TARGET, typical=LAYER
    )
    assert_unpacked(compiled)
    codes, scale, levels = draw_codes(rng, 70, 320), normal(rng, f32, 70, 5), normal(rng, f32, 16)
    packed = (16 * codes[:, 0::2] + codes[:, 1::2]).astype(np.uint8)
    result = compiled.simulate(np.eye(320, dtype=bf16.numpy), packed, scale, levels)
    weights = (levels[codes] * np.repeat(scale, 64, 1)).astype(bf16.numpy)
    np.testing.assert_array_equal(result, weights.T)


FORMS = {
    "zero point": (u8, lambda q, s, z: (q - z) * s),
    "wide zero point": (i32, lambda q, s, z: (q - z) * s),
    "real zero point": (bf16, lambda q, s, z: (q - z) * s),
    "addend": (bf16, lambda q, s, z: (q - 8) * s + z),
    "quotient": (bf16, lambda q, s, z: (q - 8) / s - z),
}


@pytest.mark.parametrize("name", FORMS)
def test_what_changes_by_groups(rng, name):
    other, form = FORMS[name]

    @rd.operator
    def product(x, w, s, z):
        m, n, k = rd.indices("m n k")
        weight = form(w[n, k], s[n, k // 32], z[n, k // 128])
        return rd.sum(k, x[m, k] * weight.to(bf16)).axes(m, n)

    types = bf16["M", "K"], u4["N", "K"], bf16["N", "K//32"], other["N", "K//128"]
    compiled = product.compile(*types, target=TARGET, typical=LAYER)
    codes, s = draw_codes(rng, 40, 384), normal(rng, bf16, 40, 12, mean=4)
    z = rng.uniform(0, 1000 if other == i32 else 255, (40, 3)).astype(other.numpy)
    result = compiled.simulate(np.eye(384, dtype=bf16.numpy), to_bytes(codes), s, z)
    # The rounding to bf16, and a few of f32 before it.
    np.testing.assert_allclose(
        result, form(codes, spread(s, 32), spread(z, 128)).T, 2**-8 + 2**-20, 2**-14
    )


@pytest.mark.parametrize("codes", [f4e2m1, f8e4m3, f8e5m2], ids=str)
def test_every_code_under_extreme_scales(codes):
    types = bf16["M", "K"], codes["N", "K"], e8m0["N", "K//32"]
    compiled = quantized.mx_weights.compile(*types, target=TARGET, typical=LAYER)
    count = 16 if codes == f4e2m1 else 256
    pairs = np.array([(c, s) for c in range(count) for s in (0, 20, 127, 230, 254, 255)], np.uint8)
    w, x = np.zeros((len(pairs), 64), np.uint8), np.zeros((1, 64), bf16.numpy)
    w[:, 37], x[0, 37] = pairs[:, 0], 1
    scale = np.stack([np.full(len(pairs), 127, np.uint8), pairs[:, 1]], 1)
    result = compiled.simulate(x, w.view(codes.numpy), scale)[0].astype(float)
    with np.errstate(all="ignore"):
        values = pairs[:, 0].view(codes.numpy).astype(float) * 2.0 ** (pairs[:, 1] - 127.0)
        expected = np.where(pairs[:, 1] == 255, np.nan, values).astype(bf16.numpy).astype(float)
    np.testing.assert_allclose(result, expected, 0, 2**-126)


def test_both_factors_in_four_bits(rng):
    types = f4e2m1["M", "K"], e8m0["M", "K//32"], f4e2m1["N", "K"], e8m0["N", "K//32"]
    compiled = quantized.mx_gemm.compile(*types, target=TARGET)
    assert not any(kernel["off_tensor_cores"] for kernel in compiled.report["kernels"])
    (a, left), (b, right) = (FORMATS["mxfp4"].draw(rng, n, 352) for n in (70, 136))
    assert_accurate(compiled.simulate(*a, *b), left @ right.T, left @ right.T)


def test_f16_weights_beyond_its_range(rng):
    """Uncast, a level times its scale is not an f16."""
    codes, scale = draw_codes(rng, 32, 256), np.full((32, 2), 60000, np.float16)
    x = (normal(rng, f32, 3, 256) / 4096).astype(np.float16)
    result = compiled_format("compressed").simulate(x, to_words(codes), scale)
    expected = x.astype(float) @ ((codes - 8) * 60000.0).T
    assert_accurate(result, expected, expected)


def test_views_of_packed_weights(rng):
    (w, scale), weights = FORMATS["int4"].draw(rng, 48, 256)
    x = normal(rng, bf16, 5, 256)
    check(compiled_format("int4").simulate(x, np.asfortranarray(w), scale), x, weights)


def test_quantising_to_mxfp4(rng):
    x = normal(rng, bf16, 9, 96) * (2.0 ** rng.integers(-20, 20, (9, 1))).astype(bf16.numpy)
    x[3, :32] = 0
    codes, scale = quantized.quantize_mxfp4.compile(bf16["M", "K"], target=TARGET).simulate(x)
    largest = np.abs(x.astype(float)).reshape(9, 3, 32).max(2)
    powers = np.where(largest > 0, np.frexp(largest)[1] - 3, -127)
    np.testing.assert_array_equal(scale.view(np.uint8), powers + 127)
    expected = (x.astype(float) / spread(2.0**powers, 32)).clip(-6, 6).astype(f4e2m1.numpy)
    np.testing.assert_array_equal(codes, to_bytes(expected.view(np.uint8)))


@pytest.mark.parametrize(
    ("level", "first", "second"),
    [
        (lambda w, z, y: w - (z - y), 2**30 + 3, 2**30),
        (lambda w, z, y: w - (z - 2**30) + y, 2**30 + 3, 0),
        (lambda w, z, y: w * 2**26 - z + y, 2**28 + 3, 0),
    ],
    ids=["two offsets", "a constant", "large levels"],
)
def test_integer_offsets_cancel_exactly(rng, level, first, second):
    @rd.operator
    def product(x, w, z, y):
        m, n, k = rd.indices("m n k")
        weight = level(w[n, k], z[n, k // 64], y[n, k // 64]).to(bf16)
        return rd.sum(k, x[m, k] * weight).axes(m, n)

    offsets = i32["N", "K//64"]
    types = bf16["M", "K"], u4["N", "K"], offsets, offsets
    compiled = product.compile(*types, target=TARGET, typical=LAYER)
    codes = draw_codes(rng, 32, 128)
    z, y = (np.full((32, 2), value, np.int32) for value in (first, second))
    result = compiled.simulate(np.eye(8, 128, dtype=bf16.numpy), to_bytes(codes), z, y)
    expected = level(codes.astype(np.int64), first, second).astype(np.float32).astype(bf16.numpy)
    np.testing.assert_array_equal(result, expected.T[:8].astype(np.float32))
