"""The timing replay, on loops whose cycles can be counted by hand and on real kernels."""

import re

import listings
import ptx
import pytest
from gemm import gemm

import raddle as rd
from raddle import machine
from raddle.bench import sass
from raddle.bench.replay import replay, resident_blocks
from raddle.bench.replay.__main__ import main
from raddle.bench.replay._values import Values

WAIT = "WARPGROUP.DEPBAR.LE gsb0, 0x0"
# Never waited for, and too short to matter. It makes a loop a steady one.
TINY = "HGMMA.64x8x16.F32 R24, R4, gdesc[UR4], R24"


def product(columns, left="R4, "):
    return f"HGMMA.64x{columns}x16.F32 R24, {left}gdesc[UR4], R24, gsb0"


def run(body, groups=1, before="", **options):
    code = listings.code(f"{before}; .L_loop:; {body}; @P0 BRA `(.L_loop); EXIT")
    return replay(code, 128 * groups, **{"trips": 6} | options)


@pytest.mark.parametrize(
    ("body", "groups", "cycles"),
    [
        (f"{TINY}; " + "FADD R0;" * 10, 1, 12),
        (f"{TINY}; " + "FADD R0 {stall=4};" * 10, 1, 42),
        (f"{TINY}; " + "FADD R0 {yields=1};" * 10, 1, 22),
        (f"{TINY}; " + "FMNMX R0;" * 10, 1, 21),
        (f"{TINY}; " + "MUFU.EX2 R0;" * 10, 1, 80),
        (f"{TINY}; " + "SHFL.BFLY PT, R0;" * 10, 1, 40),
        (f"{TINY}; SHFL.BFLY PT, R0 {{write=2}}; FADD R0 {{wait=2}}", 1, 1 + 24 + 2),
        (f"{TINY}; @P1 BRA `(.L_on); FMUL R0 {{stall=15}}; .L_on:; FADD R0 {{stall=9}}", 1, 12),
        # The product, its latency, the wait and the branch.
        (f"{product(128)}; {WAIT}", 1, 64 + 64 + 2),
        (f"QGMMA.64x176x32.F32.E4M3.E4M3 R24, R4, gdesc[UR4], R24, gsb0; {WAIT}", 1, 88 + 64 + 2),
        (f"{product(256)}; WARPGROUP.DEPBAR.LE gsb0, 0x1", 1, 128),
        (f"{product(256)}; {WAIT}", 3, 3 * 128),
        # Reading 64 + 32 rows of 32 bytes takes longer than multiplying them.
        (f"{product(32, left='')}; WARPGROUP.DEPBAR.LE gsb0, 0x3", 1, 24),
        # Half of a cycle's bytes go to the product, and the 4 x 8 x 512 loaded ones come first.
        (f"{product(256)}; WARPGROUP.DEPBAR.LE gsb0, 0x1;" + "LDS.128 R0;" * 8, 1, 64 + 128),
    ],
)
def test_cycles(body, groups, cycles):
    assert run(body, groups).cycles == pytest.approx(cycles, abs=0.5)


def test_warps_share_their_schedulers_issue_slot():
    result = run(f"{TINY}; BAR.SYNC 0x0;" + "FADD R0;" * 100, groups=2, blocks=2)
    assert result.cycles == pytest.approx(2 * 103, rel=0.02)
    assert result.busy["issue"] == pytest.approx(1, rel=0.02)


def test_stalls_and_shares():
    result = run(f"{product(128)}; {WAIT}; FADD R0 {{stall=10}}")
    [role] = result.roles
    assert role.reasons == {"product": 127, "stall count": 9, "issue": 4}
    assert [(s.instruction.address, s.cycles) for s in role.stalls] == [(0x10, 127), (0x20, 9)]
    assert (result.busy["tensor"], result.busy["shared"]) == pytest.approx((64 / 140, 32 / 140))
    assert result.cycles_per(64 * 256 * 16) == pytest.approx(280)


def test_rates_and_latencies_come_from_the_machine():
    model = machine.load()
    model["rates"]["tensor"], model["latencies"]["product"] = 2048, 10
    assert run(f"{product(128)}; {WAIT}", machine=model).cycles == pytest.approx(128 + 10 + 2)


def test_overlap_can_be_taken_out():
    body = f"{product(256)};" + "FADD R0 {stall=10};" * 20 + WAIT
    assert run(body).cycles == pytest.approx(1 + 200 + 2)
    assert run(body, overlap=False).cycles == pytest.approx(128 + 64 + 200 + 2)


def test_a_short_queue_holds_up_the_warp():
    body = f"{product(256)};" * 3 + "FADD R0 {stall=10};" * 40 + WAIT
    assert run(body).cycles == pytest.approx(3 * 128 + 64 + 2)
    assert run(body, queue=1).cycles == pytest.approx(2 * 128 + 1 + 400 + 2)


# Warpgroup g waits on barrier g + 1 and arrives on the next one's.
THREE_TURNS = """
    S2R R0, SR_TID.X
    SHF.R.U32.HI R0, RZ, 0x7, R0
    VIADD R1, R0, 0x1
    ISETP.NE.AND P1, PT, R0, 0x2, PT
    IADD3 R2, R1, 0x1, RZ
    SEL R2, R2, 0x1, P1
"""
TURN = f"BAR.SYNC R1, 0x100; {TINY}; FADD R0 {{stall=9}}; BAR.ARV R2, 0x100"


@pytest.mark.parametrize("first_turn", ["@!P1 BAR.ARV 0x1, 0x100", ""], ids=["primed", "not"])
def test_turns_through_barriers_in_registers(first_turn):
    before = THREE_TURNS + first_turn
    assert run(TURN, 3, before).cycles == pytest.approx(3 * (40 + 1 + 9))
    assert run(TURN, 3, before, overlap=False).cycles < 100


def test_a_loader_keeps_pace_and_its_bytes_cross_shared_memory():
    code = listings.code(f"""
        S2R R0, SR_TID.X; ISETP.GE.AND P0, PT, R0, 0x80, PT; @P0 BRA `(.L_load)
        .L_compute:
        {product(256)}; WARPGROUP.DEPBAR.LE gsb0, 0x1; @P1 BRA `(.L_compute); EXIT
        .L_load:
        SYNCS.PHASECHK.TRANS64.TRYWAIT P0, [UR4], R0
        MOV R1, 0x8000; SYNCS.ARRIVE.TRANS64 RZ, [UR4], R1; UTMALDG.2D [UR8], [UR4]
        @P1 BRA `(.L_load); EXIT
        """)
    result = replay(code, 256)
    assert result.cycles == pytest.approx(64 + 0x8000 / 128)
    assert [role.warps for role in result.roles] == [(0, 1, 2, 3), (4,)]
    assert sum(result.roles[1].reasons.values()) == pytest.approx(result.cycles)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("IMAD R1, R0, -0x2, 0x200", 0x100),
        ("LEA.HI R1, R0, 0x1, RZ, 0x19", 2),
        ("ULEA UR4, R0, 0x3, 0x1; IMAD.U32 R1, RZ, RZ, UR4", 0x103),
        ("LOP3.LUT R1, R0, 0x81, RZ, 0x3c, !PT", 1),
        ("IADD3 R1, -R0, RZ, RZ; SHF.R.S32.HI R1, RZ, 0x7, R1", 0xFFFFFFFF),
        ("SHF.L.U32 R1, R0, 0x1, RZ; SGXT.U32 R1, R1, 0x8", 0),
        ("PRMT R1, R0, 0x4404, RZ", 0x8000),
        ("VIMNMX R1, R0, -0x1, !PT", 0x80),
        ("HFMA2.MMA R1, -RZ, RZ, 0, 1.78813934326171875e-07", 3),
        ("SHFL.IDX PT, R1, R0, RZ, 0x1f", 0x80),
        ("ISETP.GT.OR P0, PT, R0, RZ, P5; SEL R1, 0x1, R9, P0", 1),
        ("ISETP.GT.AND P0, PT, R0, RZ, P5; SEL R1, 0x1, RZ, P0", None),
        ("ISETP.GT.AND P0, PT, R0, RZ, PT; VOTEU.ANY UP0, P0; SEL R1, 0x1, RZ, P0", 1),
        ("MOV R1, 0x1; @P5 MOV R1, 0x2", None),
        ("MOV R1, 0x1; LDS.64 R0, [R4]", None),
    ],
)
def test_values_of_the_first_lane(text, expected):
    values = Values.at_entry(0x80)
    for instruction in listings.code(f"S2R R0, SR_TID.X; {text}").instructions:
        values.execute(instruction)
    assert values.read("R1") == expected


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("FADD R0", {}, "no loop around a wgmma"),
        (f"{TINY}; BAR.SYNC R9, 0x80", {}, "cannot tell which barrier warp 0 means at 0010"),
        (f"{TINY}; BAR.SYNC 0x1, 0x100", {}, "wait for each other at the barriers at 0010"),
        (TINY, {"groups": 9}, "multiple of 32 up to 1024"),
        (TINY, {"blocks": 0}, "`blocks` must be an integer from 1 up"),
        (TINY, {"blocks": 17}, "exceed 64 warps"),
        (TINY, {"machine": {}}, "the machine lacks 'format_version'"),
        (TINY, {"machine": "missing.json"}, "cannot read the machine file"),
    ],
)
def test_errors(body, options, message):
    with pytest.raises(rd.Error, match=message):
        run(body, **options)


def test_resident_blocks():
    assert resident_blocks(128, 161, 0) == 3
    assert resident_blocks(128, 32, 77 * 1024) == 2
    assert resident_blocks(1024, 16, 0) == 2


def test_what_ptxas_makes_of_shared_code_with_a_rare_block(tmp_path):
    tile = [f"%r{i}" for i in range(16, 32)]
    body = f"""
        shr.u32 %r0, %thread, 7; add.u32 %r1, %r0, 1;
        add.u32 %r2, %r0, 2; setp.eq.u32 %p0, %r0, 2; selp.u32 %r2, 1, %r2, %p0;
        @%p0 bar.arrive 1, 256;
        ld.global.v2.u32 {{%r3, %r4}}, [%arg0];
      tiles:
        mov.u32 %r5, 0; {"".join(f"mov.u32 {r}, 0;" for r in tile)}
      steady:
        .pragma "nounroll";
        bar.sync %r1, 256;
        wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n32k32.f32.e4m3.e4m3
            {{{", ".join(tile)}}}, %arg0, %arg0, 1, 1, 1;
        wgmma.commit_group.sync.aligned;
        bar.arrive %r2, 256;
        wgmma.wait_group.sync.aligned 0;
        setp.gt.f32 %p1, %r16, 8.0; vote.sync.any.pred %p1, %p1, -1;
        @!%p1 bra.uni skip;
        {"".join(f"ex2.approx.ftz.f32 {r}, {r};" for r in tile)}
      skip:
        add.u32 %r5, %r5, 1; setp.lt.u32 %p2, %r5, %r3; @%p2 bra.uni steady;
        {"".join(f"st.global.u32 [%arg0+{8 * i}], {r};" for i, r in enumerate(tile))}
        sub.u32 %r4, %r4, 1; setp.ne.u32 %p3, %r4, 0; @%p3 bra.uni tiles;
    """
    code = sass.disassemble(listings.assemble(ptx.kernel(body, None), tmp_path).read_bytes())
    [loop] = code.steady_loops()
    assert (loop.count("MUFU"), sass.mix(loop.conditional)["special"]) == (0, 16)
    result = replay(code, 384, trips=4)
    assert result.busy["exponential"] == 0
    assert result.multiply_adds == 3 * 64 * 32 * 32
    assert all(role.reasons["barrier"] > 0 for role in result.roles)
    assert result.cycles >= 3 * 40


def test_command_on_a_compiled_gemm(tmp_path, capsys):
    sizes = dict.fromkeys("MNK", 8192)
    compiled = gemm.compile(rd.bf16["M", "K"], rd.bf16["K", "N"], target="sm_90a", typical=sizes)
    compiled.save(tmp_path)
    assert main([str(tmp_path)]) == 0
    interval = compiled.report["kernels"][0]["schedules"][0]["ii"]
    output = capsys.readouterr().out
    solved, replayed = map(int, re.search(r"(\d+) solved, (\d+) replayed", output).groups())
    assert solved == interval == pytest.approx(replayed, rel=0.02)
    assert main([str(tmp_path / "report.json")]) == 1
    assert "a cubin needs --threads" in capsys.readouterr().err
