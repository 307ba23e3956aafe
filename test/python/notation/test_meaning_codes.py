"""What u4, f4e2m1 and e8m0 mean, in the reference and in compiled code."""

import subprocess

import numpy as np
import pytest
from checkpoints import E2M1, to_bytes

import raddle as rd
from raddle import _native, bf16, e8m0, f4e2m1, f32, i32, u4

TARGETS = ["sm_90a", "gfx942"]
CODES = np.arange(16, dtype=np.uint8)


@rd.operator
def widen(a, b, c):
    """Each is read from one before its start to past its end."""
    i = rd.index("i", size=260)
    return tuple(x[i - 1].to(f32).axes(i) for x in (a, b, c))


@pytest.mark.parametrize("target", TARGETS)
def test_reads(target):
    powers = np.arange(256, dtype=np.uint8)
    values = CODES, E2M1, [*2.0 ** np.arange(-127, 128), np.nan]
    expected = [np.pad(np.float32(x), (1, 259 - len(x))) for x in values]
    compiled = widen.compile(u4["A"], f4e2m1["B"], e8m0["C"], target=target)
    unpacked = CODES.view(u4.numpy), CODES.view(f4e2m1.numpy), powers.view(e8m0.numpy)
    for results in (
        widen.reference(*unpacked),
        compiled.simulate(*unpacked),
        compiled.simulate(to_bytes(CODES), to_bytes(CODES), powers),
    ):
        np.testing.assert_array_equal(results, expected)
        assert np.signbit(results[1][9])


@rd.operator
def narrow(x, n):
    i = rd.index("i")
    stored = x[i].to(f4e2m1).axes(i), x[i].to(e8m0).axes(i), x[i].to(u4).axes(i)
    return *stored, n[i].to(u4).axes(i), (x[i].to(f4e2m1) + stored[2][i + 1]).axes(i)


@pytest.mark.parametrize("target", TARGETS)
def test_casts(target):
    x = np.float32([0.25, 0.26, 0.75, 1.25, 1.75, 2.5, 3.5, 5, 5.1, 99, -0.1, -3, np.inf, np.nan])
    x = np.float32([*x, 0, 2**-127, 1.4 * 2**-127, 1.5 * 2**-127])
    n = np.arange(-1, 17, dtype=np.int32)
    floats = [0, 0.5, 1, 1, 2, 2, 4, 4, 6, 6, -0.0, -3, 6, 0, 0, 0, 0, 0]
    powers = [-2, -2, 0, 0, 1, 1, 2, 2, 2, 7, -127, -127, 127, np.nan, -127, -127, -127, -126]
    whole = [0, 0, 0, 1, 1, 2, 3, 5, 5, 15, 0, 0, 15, 0, 0, 0, 0, 0]
    expected = floats, 2.0 ** np.array(powers), whole, n % 16, np.add(floats, [*whole[1:], 0])
    for result, values in zip(narrow.reference(x, n), expected, strict=True):
        np.testing.assert_array_equal(result.astype(float), values)

    results = narrow.compile(f32["N"], i32["N"], target=target).simulate(x, n)
    codes = np.array(floats).astype(f4e2m1.numpy).view(np.uint8)
    stored = to_bytes(codes), expected[1], to_bytes(np.array(whole)), to_bytes(n % 16), expected[4]
    for result, values in zip(results, stored, strict=True):
        np.testing.assert_array_equal(result.astype(float), values)


@rd.operator
def append(cache, new, slot):
    t, d = rd.indices("t d")
    return cache.at[slot[t], d].set(new[t, d], unique=True)


def test_rows_are_set_in_place():
    types = f4e2m1["P", 16], bf16["T", 16], i32["T"]
    compiled = append.compile(*types, target="sm_90a", in_place=("cache",))
    cache = np.full((3, 8), 7, np.uint8)
    compiled.simulate(cache, np.array([E2M1, E2M1], bf16.numpy), np.int32([2, -1]))
    np.testing.assert_array_equal(cache, [[7] * 8, [7] * 8, to_bytes(CODES)])


@rd.operator
def dot(x, w):
    n, k = rd.indices("n k")
    return rd.sum(k, x[k] * w[n, k]).axes(n)


def test_a_packed_axis_of_the_wrong_length():
    compiled = dot.compile(f32["K"], u4["N", "K"], target="sm_90a")
    with pytest.raises(rd.Error, match=r"'w' has size 8 on axis 1, .* = 4, since a byte holds two"):
        compiled.simulate(np.ones(8, np.float32), np.ones((2, 8), np.uint8))
    with pytest.raises(rd.Error, match="two elements of 'w', so its last axis must have an even"):
        compiled.simulate(np.ones(9, np.float32), np.ones((2, 4), np.uint8))
    with pytest.raises(rd.Error, match="'w' must be u4, with two to a uint8, but is int8"):
        compiled.simulate(np.ones(8, np.float32), np.ones((2, 4), np.int8))
    with pytest.raises(rd.Error, match=r"(?s)test_meaning_codes.py:\d+.*must have an even length"):
        dot.compile(f32[7], u4[2, 7], target="sm_90a")


def test_what_cannot_be_done_with_them():
    @rd.operator
    def set_one(w, place):
        return w.at[place[0]].set(3)

    with pytest.raises(rd.Error, match="an update must set whole rows"):
        set_one.compile(u4["N"], i32[1], target="sm_90a")
    with pytest.raises(rd.Error, match="x cannot be a scalar of type e8m0"):
        dot.compile(e8m0, u4[2, 8], target="sm_90a")
    with pytest.raises(rd.Error, match="too coarse to hold a gradient"):
        rd.vjp(dot, "w").mlir(f32[16], f4e2m1[1, 16], f32[1])


def test_a_gradient_passes_frozen_weights():
    compiled = rd.vjp(dot).compile(f32["K"], f4e2m1["N", "K"], f32["N"], target="sm_90a")
    (result,) = compiled.simulate(np.ones(16, np.float32), to_bytes(CODES[None]), np.float32([2]))
    np.testing.assert_array_equal(result, 2 * E2M1)


SCALING = """
func.func @scale(%w: tensor<16xf4E2M1FN>, %s: tensor<16xf8E8M0FNU>, %q: tensor<16xi4>)
    -> (tensor<16xf32>, tensor<16xf4E2M1FN>, tensor<16xi32>, tensor<16xi32>) {
  %wide = arith.scaling_extf %w, %s : tensor<16xf4E2M1FN>, tensor<16xf8E8M0FNU> to tensor<16xf32>
  %back = arith.scaling_truncf %wide, %s
      : tensor<16xf32>, tensor<16xf8E8M0FNU> to tensor<16xf4E2M1FN>
  %signed = arith.extsi %q : tensor<16xi4> to tensor<16xi32>
  %unsigned = arith.extui %q : tensor<16xi4> to tensor<16xi32>
  return %wide, %back, %signed, %unsigned
      : tensor<16xf32>, tensor<16xf4E2M1FN>, tensor<16xi32>, tensor<16xi32>
}
"""


def test_from_mlir_and_npy_files(tmp_path):
    rd.compile_mlir(SCALING, "sm_90a").save(tmp_path)
    packed, flags = to_bytes(CODES), []
    for name, array in {"w": packed, "s": (CODES + 120).view(e8m0.numpy), "q": packed}.items():
        np.save(tmp_path / name, array)
        flags.append(f"--input={tmp_path / name}.npy")
    flags += [f"--output={tmp_path / str(n)}.npy" for n in range(4)]
    subprocess.run([_native.tool("raddle-run"), tmp_path, "--device=sim", *flags], check=True)
    expected = E2M1 * 2.0 ** np.arange(-7, 9), packed, (np.arange(16) ^ 8) - 8, CODES
    for n, values in enumerate(expected):
        np.testing.assert_array_equal(np.load(tmp_path / f"{n}.npy"), values)
