"""Finding loops in machine code."""

import pytest
from handwritten import scale

import raddle as rd
from raddle.bench import sass

# Two roles. The first has a peeled product, a steady loop and a masked loop in a persistent one.
LISTING = """
    @P0 BRA `(.L_second)
.L_tiles:
    @!P1 BRA `(.L_retry)
.L_ready:
    HGMMA.64x8x16.F32 R8, gdesc[UR4], RZ, !UPT, gsb0
.L_steady:
    HGMMA.64x64x16.F32 R8, gdesc[UR4], RZ, !UPT, gsb0
    HGMMA.64x64x16.F32 R40, R4, gdesc[UR8], R40, gsb0
    WARPGROUP.DEPBAR.LE gsb0, 0x1
    MUFU.EX2 R8, R8
    WARPGROUP.DEPBAR.LE gsb0, 0x0
    @P2 BRA `(.L_steady)
.L_masked:
    HGMMA.64x128x16.F32 R8, gdesc[UR4], R8, gsb0
    HGMMA.64x8x16.F16 RZ, gdesc[URZ], RZ, !UPT, gsb0
    WARPGROUP.DEPBAR.LE gsb0, 0x0
    FSEL R8, R8, -INF, P3
    STL [R1], R8
    LDL.LU R8, [R1]
    BRA.U UP0, `(.L_masked)
    @P4 BRA `(.L_tiles)
    EXIT
.L_second:
    @!P1 BRA `(.L_retry2)
.L_ready2:
    HGMMA.64x8x16.F32 R8, gdesc[UR4], RZ, !UPT, gsb0
    BRA `(.L_gemm)
.L_retry2:
    BRA `(.L_ready2)
.L_gemm:
    HGMMA.64x256x16.F32 R8, gdesc[UR4], R8, gsb0
    WARPGROUP.DEPBAR.LE gsb0, 0x1
    @P2 BRA `(.L_gemm)
    EXIT
.L_retry:
    @!P1 BRA `(.L_retry)
    BRA `(.L_ready)
"""


@pytest.fixture
def code():
    lines = LISTING.strip("\n").splitlines()
    numbered = (
        line if line.endswith(":") else f"  /*{16 * i:04x}*/ {line} ;"
        for i, line in enumerate(lines)
    )
    return sass.Code("\n".join(numbered))


def test_neither_outer_loops_nor_retries_count(code):
    assert [len(loop) for loop in code.loops()] == [6, 7, 3]


def test_each_role_has_one_steady_loop(code):
    assert [len(loop) for loop in code.steady_loops()] == [6, 3]


def test_counts(code):
    steady, masked, gemm = code.loops()
    assert steady.mix() == {"matrix": 2, "sync": 2, "special": 1, "other": 1}
    assert (steady.spills, masked.spills) == (0, 2)
    assert steady.multiply_adds == masked.multiply_adds == 64 * 128 * 16
    assert gemm.length_per(64 * 256 * 64) == 12


def test_overlap_runs_to_the_wait_that_covers_a_group(code):
    def between(loop):
        return [[i.mnemonic for i in overlap.between] for overlap in loop.overlaps()]

    steady, _, gemm = code.loops()
    assert between(steady) == [["HGMMA"], ["WARPGROUP", "MUFU"]]
    assert between(gemm) == [["WARPGROUP", "BRA", "HGMMA"]]


def test_reads_a_real_cubin():
    code = sass.disassemble(scale().kernels[0].cubin)
    arithmetic = [i.mnemonic for i in code.instructions if i.kind == "float"]
    assert arithmetic == ["FMUL", "FADD"]
    assert code.loops() == []
    with pytest.raises(rd.Error, match="nvdisasm cannot read the cubin"):
        sass.disassemble(b"not a cubin")
