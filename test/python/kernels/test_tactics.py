"""Persistent blocks, clusters, stores through TMA and the other ways to a faster kernel."""

import functools
import json
import re

import accuracy
import numpy as np
import pytest
import rows
from accuracy import assert_accurate, normal
from gemm import gemm, gemm_transposed
from tilings import kernels_run, tiled
from workloads import WORKLOADS

import raddle as rd
from raddle import bf16, f16, f32, i32
from raddle.bench import sass

MATRICES = bf16["M", "K"], bf16["K", "N"]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def passes_over(compiled, name, tensor, *arguments):
    """How many times the kernels read the tensor, which must be `aligned`."""
    counts = {}
    compiled.simulate(*arguments, counts=counts)
    return sum(x.traffic[name].read for x in counts.values() if name in x.traffic) / tensor.nbytes


def aligned(array):
    """A copy that starts on a cache line."""
    room = np.empty(array.nbytes + 128, np.uint8)
    copy = room[-room.ctypes.data % 128 :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def assert_product(result, a, b):
    assert_accurate(result, a.astype(np.float64) @ b.astype(np.float64), accuracy.product(a, b))


@functools.cache
def clustered_gemm(columns=256):
    tiling = f"rows m=128 columns n={columns} loop k=64 block 64 persistent 1 cluster 2 boxes"
    return tiled(gemm, tiling, *MATRICES)


def test_a_large_gemm_takes_every_tactic():
    typical = dict.fromkeys("MNK", 8192)
    (kernel,) = gemm.compile(*MATRICES, target="sm_90a", typical=typical).report["kernels"]
    assert kernel["tiling"] == clustered_gemm().report["kernels"][0]["tiling"]


@pytest.mark.parametrize("sm_count", [1, 4, 5, 132])
def test_blocks_take_any_number_of_tiles(rng, sm_count):
    # Five tiles of rows leave one block of the last cluster with nothing to store.
    a, b = normal(rng, bf16, 600, 136), normal(rng, bf16, 136, 264)
    result, ran = kernels_run(clustered_gemm(), a, b, sm_count=sm_count, seed=sm_count)
    assert ran == ["gemm_0"]
    assert_product(result, a, b)


def test_a_cluster_reads_a_shared_tile_once(rng):
    a, b = normal(rng, bf16, 256, 128), aligned(normal(rng, bf16, 128, 256))
    assert passes_over(clustered_gemm(), "b", b, a, b) == 1


@pytest.mark.parametrize("columns", [256, 224, 208])
def test_boxes_of_every_swizzle(rng, columns):
    compiled = clustered_gemm(columns)
    assert "stmatrix" in compiled.kernels[0].ptx
    a, b = normal(rng, bf16, 140, 64), normal(rng, bf16, 64, 488)
    assert_product(compiled.simulate(a, b, sm_count=2), a, b)


@pytest.mark.parametrize(
    "view",
    [np.s_[:70, :40], np.s_[:70, 1:41], np.s_[:70, :80:2], np.s_[:70, :35]],
    ids=["aligned", "misaligned", "strided", "ending inside a vector"],
)
def test_a_result_that_is_a_view_leaves_its_neighbours_alone(rng, view):
    whole = np.full((80, 96), 7, bf16.numpy)
    out = whole[view]
    a, b = normal(rng, bf16, 70, 64), normal(rng, bf16, 64, 40)[:, : out.shape[1]]
    _, ran = kernels_run(clustered_gemm(), a, b, out=out)
    assert ran == ["gemm_0"]
    assert_product(out, a, b)
    out[...] = 7
    assert (whole == 7).all()


@rd.operator
def attend(q, k, v, *, causal=False):
    b, i, j, d, e = rd.indices("b i j d e")
    s = rd.sum(d, q[b, i, d] * k[b, j, d]) / 8
    seen = j <= i + j.size - i.size if causal else None
    return rd.sum(j, rd.softmax(j, s, where=seen) * v[b, j, e]).to(q.dtype).axes(b, i, e)


def small_attention(tactics, dtype=bf16, causal=False):
    keys = dtype["B", "T", 64]
    tiling = f"rows i=64 columns e=64 loop j=64 block 64 {tactics}".strip()
    return tiled(attend, tiling, dtype["B", "S", 64], keys, keys, constants={"causal": causal})


@pytest.mark.parametrize("slots", [1, 2])
def test_long_and_short_tiles_pair_up(rng, slots):
    compiled = small_attention(f"persistent {slots} boxes", causal=True)
    for queries, keys in (300, 300), (256, 100), (10, 70):
        q, k, v = (normal(rng, bf16, 2, n, 64) for n in (queries, keys, keys))
        expected = accuracy.attention(q, k, v, accuracy.causal(queries, keys))
        assert_accurate(compiled.simulate(q, k, v, sm_count=2), *expected)


@pytest.mark.parametrize("dtype", [bf16, f16], ids=str)
def test_a_lagging_maximum_catches_up(rng, dtype):
    compiled = small_attention("", dtype)
    (loop,) = sass.disassemble(compiled.kernels[0].cubin).steady_loops()
    assert [x.opcode for x in loop.conditional] == ["FMUL"] * 32

    q, k, v = (normal(rng, dtype, 1, n, 64) for n in (64, 640, 640))
    # From block to block, each row's scores climb or fall at a rate of its own.
    q[..., 0], k[..., 0] = np.linspace(-2, 14, 64), np.arange(640) // 64 * 4
    assert_accurate(compiled.simulate(q, k, v), *accuracy.attention(q, k, v))


@rd.operator
def sum_of_powers(x, w):
    i, j, d = rd.indices("i j d")
    return rd.sum(j, rd.exp2(rd.sum(d, x[i, d] * w[j, d]))).axes(i)


def test_the_polynomial_is_as_good_as_the_instruction():
    tiling = "rows i=64 columns -=16 loop j=64 block 64 polynomial 4/8"
    compiled = tiled(sum_of_powers, tiling, f16["M", 16], f16["N", 16], typical={"M": 1 << 20})
    (loop,) = sass.disassemble(compiled.kernels[0].cubin).steady_loops()
    assert loop.count("MUFU.EX2") == 16

    exponents = [*np.linspace(-125.9, 127.9, 997), 0, 1, -127, -6e4, 128, 6e4, np.inf, -np.inf]
    x = np.zeros((len(exponents) + 1, 16), np.float16)
    x[:, 0] = [*exponents, np.nan]
    with np.errstate(over="ignore"):
        expected = np.exp2(x[:, 0].astype(np.float64)).astype(np.float32)
    # The one term is each thread's first, which the polynomial takes.
    result = compiled.simulate(x, np.eye(1, 16, dtype=np.float16))
    np.testing.assert_allclose(result, expected, rtol=2.0**-22, atol=2.0**-126)


@rd.operator
def labelled(q, k, v, label, valid):
    i, j, d, e = rd.indices("i j d e")
    s = rd.sum(d, q[i, d] * k[j, d]) / 8
    seen = (label[i] == label[j]) & valid[j]
    return rd.sum(j, rd.softmax(j, s, where=seen) * v[j, e]).to(q.dtype).axes(i, e)


@functools.cache
def compiled_labelled():
    types = *[bf16["S", 64]] * 3, i32["S"], rd.bool_["S"]
    tiling = "rows i=64 columns e=64 loop j=64 block 64"
    return tiled(labelled, tiling, *types, typical={"S": 1 << 15})


POSITIONS = np.arange(500)


@pytest.mark.parametrize(
    ("label", "valid"),
    [
        (POSITIONS // 170, POSITIONS >= 0),
        (POSITIONS // 128 % 2, POSITIONS < 470),
        (-POSITIONS // 300, POSITIONS != 100),
        (POSITIONS * 7919 % 5, POSITIONS % 3 > 0),
        (POSITIONS * 0, (POSITIONS > 70) & (POSITIONS < 333)),
        (POSITIONS * 0, POSITIONS < 0),
    ],
    ids=["runs", "a label comes back", "a hole", "scattered", "padding", "nothing"],
)
def test_a_survey_holds_for_any_data(rng, label, valid):
    q, k, v = (normal(rng, bf16, 500, 64) for _ in range(3))
    expected = accuracy.attention(q, k, v, (label[:, None] == label) & valid)
    k[~valid] = v[~valid] = np.nan
    assert_accurate(compiled_labelled().simulate(q, k, v, np.int32(label), valid), *expected)


def test_a_survey_skips_what_no_row_sees(rng):
    q, k, v = (aligned(normal(rng, bf16, 512, 64)) for _ in range(3))
    label = np.arange(512, dtype=np.int32) // 128
    # Each of the two tiles of a label reads its keys, and no others.
    assert passes_over(compiled_labelled(), "k", k, q, k, v, label, label >= 0) == 2


@rd.operator
def swap_pairs(x):
    i, d = rd.indices("i d")
    return (x[i, d] + 2 * x[i, d ^ 1] + 4 * x[i, d + 64]).axes(i, d)


def test_other_positions_of_a_row_come_from_registers(rng):
    compiled = tiled(
        swap_pairs, "rows i=16 columns d=128 block 128 across 8 patch 1x4", f32["M", 128]
    )
    x = aligned(rng.integers(-99, 99, (50, 128)).astype(np.float32))
    expected = x + 2 * x[:, np.arange(128) ^ 1] + 4 * np.pad(x[:, 64:], ((0, 0), (0, 64)))
    np.testing.assert_array_equal(compiled.simulate(x), expected)
    assert passes_over(compiled, "x", x, x) == 1


def test_unstated_rows_get_a_kernel_for_few(rng):
    compiled = gemm.compile(*MATRICES, target="sm_90a", typical={"N": 4096, "K": 4096})
    b = normal(rng, bf16, 72, 40)
    for count, kernel in (1, "gemm_thin0"), (64, "gemm_thin0"), (2100, "gemm_0"):
        a = normal(rng, bf16, count, 72)
        result, ran = kernels_run(compiled, a, b)
        assert ran == [kernel]
        assert_product(result, a, b)


def test_kernels_start_early_and_the_last_lets_no_stranger_overtake_the_one_before():
    compiled = WORKLOADS["decode-batch-1"].compiled
    assert all(x["starts_early"] for x in json.loads(compiled._files["manifest.json"])["kernels"])
    first, last = (re.findall(r"griddepcontrol\.(\w+)", x.ptx) for x in compiled.kernels)
    assert (first, last) == (["launch_dependents", "wait"], ["wait", "launch_dependents"])
    assert not any("ld.global.nc" in kernel.ptx for kernel in compiled.kernels)


@pytest.mark.parametrize("columns", [256, 204, 202, 201])
def test_lanes_swap_their_pairs_to_store_whole_sectors(rng, columns):
    tiling = "rows m=128 columns n=256 loop k=64 block 64"
    compiled = tiled(gemm_transposed, tiling, bf16["M", "K"], bf16["N", "K"])
    assert "st.global.v2.b32" in compiled.kernels[0].ptx
    a, b = normal(rng, bf16, 131, 72), normal(rng, bf16, columns, 72)
    result, ran = kernels_run(compiled, a, b)
    assert ran == [compiled.kernels[0].name]
    assert_product(result, a, b.T)


def test_the_reads_of_a_trip_are_in_flight_together():
    tiling = "rows i=32 columns j=128 walked block 128 across 16 patch 4x8"
    compiled = tiled(rows.layer_norm, tiling, bf16["M", "N"], bf16["N"], bf16["N"])
    code = sass.disassemble(compiled.kernels[0].cubin).instructions
    order = [x.mnemonic for x in code if x.mnemonic in ("LDG", "SHFL")]
    first = order.index("LDG")
    assert order[first : first + 5] == ["LDG"] * 4 + ["SHFL"]


def test_a_threads_reads_along_a_row_share_an_address():
    tiling = "rows -=1 columns j=4096 walked block 4096 across 128 patch 1x8"
    ptx = tiled(rows.softmax, tiling, bf16["M", "N"]).kernels[0].ptx
    reads = re.findall(r"ld\.global\.v4.*\[(%rd\d+)\+(\d+)\]", ptx)[:4]
    assert reads == [(reads[0][0], str(2048 * n)) for n in range(4)]


def test_the_report_counts_the_spills_that_the_listing_shows():
    tiling = "rows m=128 columns n=256 loop k=64 block 64"
    compiled = tiled(gemm, tiling, *MATRICES)
    kernel, entry = compiled.kernels[0], compiled.report["kernels"][0]
    listed = [loop.spills for loop in sass.disassemble(kernel.cubin).loops()]
    assert (entry["loop_spills"], listed) == (0, [0])

    # A fallback is not compiled again when it spills.
    compiled = WORKLOADS["attention-plain-d256"].compiled
    kernel, entry = compiled.kernels[0].fallback, compiled.report["kernels"][0]["fallback"]
    listed = [loop.spills for loop in sass.disassemble(kernel.cubin).loops()]
    assert entry["loop_spills"] == sum(listed) > 0


MISFIT = "rows x=3 columns y=5 block 16"


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("{", "is not JSON"),
        pytest.param("[" * 10**6, "is not JSON: line 1: brackets are nested", id="deep"),
        ({"format_version": 2}, "must have format_version 1"),
        ({"target": "gfx942"}, "is not for sm_90a"),
        ({"stages": {"softmax": 3}}, "must give stage 'softmax' a string"),
        ({"stages": {"other": MISFIT}}, "names 'other', which is no stage here"),
        ({"stages": {"softmax": MISFIT}}, f"asks for '{MISFIT}', which does not fit"),
        ({"stages": {"softmax": "rows x=3"}}, "gives .* 'rows x=3', which is not a tiling"),
    ],
)
def test_a_bad_tuning_file_is_refused_by_name(tmp_path, contents, message):
    file, good = tmp_path / "tuned.json", {"format_version": 1, "target": "sm_90a", "stages": {}}
    file.write_text(contents if isinstance(contents, str) else json.dumps(good | contents))
    with pytest.raises(rd.Error, match=f"tuned.json' {message}"):
        rows.softmax.compile(bf16["M", "N"], target="sm_90a", tuning=file)


def test_packed_rows_of_fixed_sizes_are_no_box(rng):
    @rd.operator
    def linear(x, w):
        b, t, n, k = rd.indices("b t n k")
        return rd.sum(k, x[b, t, k] * w[n, k]).to(bf16).axes(b, t, n)

    typical = {"N": 32768, "K": 256}
    compiled = linear.compile(bf16[32, 16, "K"], bf16["N", "K"], target="sm_90a", typical=typical)
    assert compiled.report["kernels"][0]["tiles"]["rows"]["index"] in ("b,t", "t,b")
    x, w = normal(rng, bf16, 32, 16, 16), normal(rng, bf16, 16, 16)
    assert_accurate(compiled.simulate(x, w), linear.reference(x, w), accuracy.product(x, w.T))


def test_two_blocks_may_share_a_multiprocessor(rng):
    compiled = tiled(
        gemm, "rows m=64 columns n=128 loop k=64 block 64 persistent 1 resident 2", *MATRICES
    )
    (kernel,) = json.loads(compiled._files["manifest.json"])["kernels"]
    assert 2 * (kernel["shared_bytes"] + 1024) <= 228 * 1024
    a, b = normal(rng, bf16, 520, 200), normal(rng, bf16, 200, 264)
    assert_product(compiled.simulate(a, b, sm_count=2), a, b)
