"""Each check of the simulator, on a correct program and on the same program with one mistake."""

import numpy as np
import ptx
import pytest

from raddle import sim

FULL, EMPTY = "smem+8000", "smem+8008"
INIT = f"""
    @%first mbarrier.init.shared.b64 [{FULL}], 1;
    @%first mbarrier.init.shared.b64 [{EMPTY}], 1;
    bar.sync 0;"""
ARRIVE = "mbarrier.arrive.shared.b64 _,"
LOAD = "cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes"
TMA_LOAD = f"""{INIT}
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [{FULL}], 1024;
    @%first {LOAD} [smem+0], [%arg1, {{0, 0}}], [{FULL}];
    {ptx.wait(FULL, 0)}
    ld.shared.u32 %r0, [%word];"""
FILL = """
    mov.u32 %r9, %word; mov.u32 %r10, 0;
    fill: st.shared.u32 [%r9], %thread;
    add.u32 %r9, %r9, 512; add.u32 %r10, %r10, 1; setp.lt.u32 %p7, %r10, 8;
    @%p7 bra fill;
    fence.proxy.async; bar.sync 0;"""
TMA_STORE = f"""{FILL}
    @%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%arg1, {{0, 0}}], [smem];
    cp.async.bulk.commit_group;
    cp.async.bulk.wait_group.read 0;"""
# Each warp passes a piece of its own on, and then fills that piece again.
OUTBOX = """
    mov.u32 %r0, smem; mad.lo.u32 %r0, %warp, 128, %r0; mad.wide.u32 %rd0, %warp, 128, %arg0;
    and.b32 %r1, %thread, 7; mad.lo.u32 %r1, %r1, 16, %r0; elect.sync _|%p0, -1;
    stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r1], {%thread};
    fence.proxy.async; bar.warp.sync -1;
    @%p0 cp.async.bulk.global.shared::cta.bulk_group [%rd0], [%r0], 128;
    cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; bar.warp.sync -1;
    st.shared.u32 [%word], -1;"""
MMA = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0,%r1,%r2,%r3}, {%r4,%r5,%r6,%r7}, %rd0"
ZERO_A = "mov.b32 %r4, 0; mov.b32 %r5, 0; mov.b32 %r6, 0; add.u32 %r7, %r6, 0;"
FENCE, COMMIT = "wgmma.fence.sync.aligned;", "wgmma.commit_group.sync.aligned;"
WAIT = "wgmma.wait_group.sync.aligned 0;"
WGMMA = f"""{FILL}
    mov.b64 %rd0, 0x80040; {ZERO_A} {FENCE}
    {MMA}, 0, 1, 1, 0;
    {COMMIT} {WAIT}"""
USE = "add.f32 %r8, %r0, %r0;"
REUSE = "bar.sync 0; st.shared.u32 [%word], 0;"
# Warp 0 hands two values to warp 1 through one slot.
RING = f"""{INIT}
    setp.eq.u32 %p0, %thread, 32;
    @%p0 bra consumer;
    @!%first ret;
    st.shared.u32 [smem], 1; {ARRIVE} [{FULL}];
    {ptx.wait(EMPTY, 0)} st.shared.u32 [smem], 2; {ARRIVE} [{FULL}];
    ret;
    consumer:
    {ptx.wait(FULL, 0)} ld.shared.u32 %r0, [smem]; {ARRIVE} [{EMPTY}];
    {ptx.wait(FULL, 1)} ld.shared.u32 %r1, [smem];"""
NEIGHBOUR = "xor.b32 %r1, %word, {}; ld.shared.u32 %r0, [%r1];"
OWN = "mad.wide.u32 %rd0, %thread, 4, %arg0;"

# The name, then the fault's kind and words, the correct program, and the edit that breaks it.
MISTAKES = {
    "read after write": (
        "race", "nothing orders this",
        f"st.shared.u32 [%word], 1; bar.sync 0; {NEIGHBOUR.format(128)}", "bar.sync 0;", "",
    ),
    "lanes of one warp": (
        "race", "nothing orders this read",
        f"st.shared.u32 [%word], 1; bar.warp.sync -1; {NEIGHBOUR.format(4)}",
        "bar.warp.sync -1;", "",
    ),
    "one lane arrives for the others": (
        "race", "nothing orders this read",
        f"""{INIT} @%first_warp st.shared.u32 [%word], 1; bar.warp.sync -1;
            @%first {ARRIVE} [{FULL}]; {ptx.wait(FULL, 0)}
            @!%first_warp ld.shared.u32 %r0, [smem+4];""", "bar.warp.sync -1;", "",
    ),
    "different values to one word": (
        "race", "nothing orders this write", "st.shared.u32 [smem], 7;", "7", "%warp",
    ),
    "bar.arrive does not acquire": (
        "race", "nothing orders this",
        """@%first st.shared.u32 [smem], 1; @%first_warp bar.arrive 1, 128;
           @!%first_warp bar.sync 1, 128; @!%first_warp ld.shared.u32 %r0, [smem];""",
        "@!%first_warp bar.sync", "@!%first_warp bar.arrive",
    ),
    "two pairs of warps on one barrier": (
        "race", "previous round", "shr.u32 %r0, %warp, 1; bar.sync %r0, 64;", "%r0, 64", "1, 64",
    ),
    "reduction that only some warps join": (
        "protocol", "only some warps reduce",
        "@%first_warp bar.red.or.pred %p0, 0, %first; @!%first_warp bar.red.or.pred %p1, 0, 0;",
        "bar.red.or.pred %p1, 0, 0", "bar.sync 0",
    ),
    "slot released before it is read": (
        "race", "nothing orders this", RING,
        f"ld.shared.u32 %r0, [smem]; {ARRIVE} [{EMPTY}];",
        f"{ARRIVE} [{EMPTY}]; ld.shared.u32 %r0, [smem];",
    ),
    "wrong parity": ("race", "", RING, ptx.wait(FULL, 1), ptx.wait(FULL, 0)),
    "arrival that may fall in either phase": (
        "race", "no wait that saw phase 0",
        f"{INIT} @!%first ret; {ARRIVE} [{FULL}]; {ptx.wait(FULL, 0)} {ARRIVE} [{FULL}];",
        ptx.wait(FULL, 0), "",
    ),
    "waiter that may be lapped": (
        "race|deadlock", "miss its phase|waits for the mbarrier",
        f"""{INIT} @%first {ARRIVE} [{FULL}]; {ptx.wait(FULL, 0)}
            bar.sync 1; @%first {ARRIVE} [{FULL}];""", "bar.sync 1;", "",
    ),
    "mbarrier used before its initialisation shows": (
        "race|uninitialized", "", TMA_LOAD, "bar.sync 0;", "",
    ),
    "read of a copy in flight": ("race", "nothing orders this", TMA_LOAD, ptx.wait(FULL, 0), ""),
    "too many bytes expected": ("deadlock", "0 of 1 arrivals and 16", TMA_LOAD, "1024", "1040"),
    "too few bytes expected": ("deadlock", "-16 bytes", TMA_LOAD, "1024", "1008"),
    "exit with a load in flight": (
        "protocol", "in flight when the block exits",
        TMA_LOAD.replace("ld.shared.u32 %r0, [%word];", ""), ptx.wait(FULL, 0), "",
    ),
    "misaligned tile": ("misaligned", "multiple of 128", TMA_LOAD, "[smem+0]", "[smem+64]"),
    "misaligned box": ("misaligned", "byte 8 of a row", TMA_LOAD, "{0, 0}", "{4, 0}"),
    "tile past shared memory": ("out-of-bounds", "shared", TMA_LOAD, "[smem+0]", "[smem+8064]"),
    "store over an mbarrier": (
        "protocol", "live barrier", f"{INIT} st.shared.u32 [smem], 0;", "[smem]", f"[{FULL}]",
    ),
    "missing proxy fence": ("race", "no proxy fence", TMA_STORE, "fence.proxy.async;", ""),
    "proxy fence too early": (
        "race", "no proxy fence", TMA_STORE,
        "fence.proxy.async;", "fence.proxy.async; st.shared.u32 [%word], 0;",
    ),
    "one lane copies what all stored": (
        "race", "nothing orders this read", OUTBOX, "async; bar.warp.sync -1;", "async;",
    ),
    "one lane waits for its copy": (
        "race", "nothing orders this write", OUTBOX, "0; bar.warp.sync -1;", "0;",
    ),
    "misaligned vector of adds": (
        "misaligned", "multiple of 8",
        "red.global.add.v2.f32 [%arg0+8], {%thread, %thread};", "+8", "+4",
    ),
    "exit with a store in flight": ("protocol", "never waited", TMA_STORE, "read 0", "read 1"),
    "store at a negative coordinate": ("out-of-bounds", "negative", TMA_STORE, "{0, 0}", "{0, -1}"),
    "accumulator read in flight": ("race", "%r0 is read", WGMMA + USE, WAIT + USE, USE + WAIT),
    "accumulator read through a copy": (
        "race", "%r11 is read",
        WGMMA.replace(WAIT, f"mov.b32 %r11, %r0; mov.b32 %r0, %r11; {WAIT} neg.f32 %r8, %r11;"),
        WAIT, "",
    ),
    "A overwritten in flight": ("race", "%r4 is written", WGMMA, WAIT, f"mov.b32 %r4, 1; {WAIT}"),
    "B overwritten in flight": (
        "race", "asynchronous read", WGMMA + REUSE, WAIT + REUSE, REUSE + WAIT,
    ),
    "missing commit": ("race", "not been committed", WGMMA + USE, COMMIT, ""),
    "missing wgmma.fence": ("protocol", "no wgmma.fence", WGMMA, FENCE, ""),
    "A computed after the fence": (
        "protocol", "access to %r7", WGMMA, f"{ZERO_A} {FENCE}", f"{FENCE} {ZERO_A}",
    ),
    "exit with a wgmma in flight": ("protocol", "never waited", WGMMA, WAIT, ""),
    "descriptors differ between warps": (
        "protocol", "different operands", WGMMA,
        "mov.b64 %rd0, 0x80040;", "mad.wide.u32 %rd0, %warp, 16, 0x80040;",
    ),
    "accumulating onto nothing": ("uninitialized", "%r0", WGMMA, ", 0, 1, 1, 0", ", 1, 1, 1, 0"),
    "wgmma on unwritten memory": ("uninitialized", "shared address", WGMMA, "0x80040", "0x80140"),
    "blocks write one element": (
        "race", "of block 0",
        "mov.u32 %r0, %ctaid.x; mad.wide.u32 %rd0, %r0, 4, %arg0; st.global.u32 [%rd0], %r0;",
        "[%rd0]", "[%arg0]",
    ),
    "plain update in place of an atomic": (
        "race", "global address", "red.global.add.u32 [%arg0], 1;", "red.global.add.u32 [%arg0], 1",
        "ld.global.u32 %r0, [%arg0]; add.u32 %r0, %r0, 1; st.global.u32 [%arg0], %r0",
    ),
    "read past an array": (
        "out-of-bounds", "outside every buffer", f"{OWN} ld.global.u32 %r0, [%rd0+0];", "+0", "+4",
    ),
    "misaligned vector": (
        "misaligned", "multiple of 8", "ld.global.v2.u32 {%r0, %r1}, [%arg0+8];", "+8", "+4",
    ),
    "unwritten shared word stored": (
        "uninitialized", "depends on uninitialized data",
        """st.shared.u32 [%word], 1; ld.shared.u32 %r0, [%word]; add.u32 %r1, %r0, 1;
           st.global.u32 [%arg0], %r1;""", "st.shared.u32 [%word], 1;", "",
    ),
    "unwritten half of a pair": (
        "uninitialized", "%r3",
        """mov.b32 %r0, 7; mov.b64 %rd0, {%r0, %r1}; mov.b64 {%r3, %r2}, %rd0;
           st.global.u32 [%arg0], %r3;""", "{%r3, %r2}", "{%r2, %r3}",
    ),
    "undefined register selected": (
        "uninitialized", "%r0",
        "mov.b32 %r2, %r1; selp.b32 %r0, %r2, 5, 0; st.global.u32 [%arg0], %r0;", "5, 0", "5, 1",
    ),
    "branch on an undefined predicate": (
        "uninitialized", "%p0 was never written", "mov.pred %p0, 1; @%p0 ret;", "%p0, 1", "%p1, 1",
    ),
    "barrier that lacks a warp": (
        "deadlock", "barrier 1, which expects 2 warps and has warp 0",
        "@%first_warp bar.sync 1, 32;", "1, 32", "1, 64",
    ),
    "mbarrier that lacks an arrival": (
        "deadlock", "lacks 1 of 1 arrivals", RING, f"{ARRIVE} [{EMPTY}];", "",
    ),
    "barrier under a divergent guard": (
        "protocol", "must execute this together", "bar.sync 0;", "bar", "@%first bar",
    ),
    "unknown instruction": ("unsupported", "brkpt", "mov.u32 %r0, 1;", "mov.u32 %r0, 1", "brkpt"),
    "unknown modifier": ("unsupported", r"\.f4e", "prmt.b32 %r0, 1, 2, 3;", "b32", "b32.f4e"),
}  # fmt: skip


def launch(body, seed):
    tile = sim.TensorMap(np.zeros((8, 64), np.float16), (8, 64))
    grid = 2 if "%ctaid" in body else 1
    ptx.run(body, np.zeros(128, np.uint32), tile, threads=128, grid=grid, seed=seed)


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_is_reported_under_every_seed(name):
    kinds, words, correct, old, new = MISTAKES[name]
    assert correct.count(old) == 1
    for seed in range(6):
        launch(correct, seed)
        with pytest.raises(sim.Fault, match=words or None) as raised:
            launch(correct.replace(old, new), seed)
        assert raised.value.kind in kinds.split("|")


def test_fault_names_block_warp_and_line():
    body = "setp.eq.u32 %p0, %thread, 70; mov.u32 %r0, %ctaid.x; setp.eq.and.u32 %p0, %r0, 1, %p0;"
    body += "\n@%p0 trap;"
    line = ptx.kernel(body).splitlines().index("@%p0 trap;") + 1
    with pytest.raises(sim.Fault, match=f"test, block 1: warp 2, PTX line {line} `@%p0 trap`"):
        ptx.run(body, threads=96, grid=2)


def test_views_are_bounded_by_their_own_elements():
    whole = np.zeros((4, 8), np.uint32)
    view = whole[::-1, 2:6]
    ptx.run("st.global.u32 [%arg0+-84], 9;", view)
    assert view[3, 3] == 9
    with pytest.raises(sim.Fault, match=r"out-of-bounds.*argument 0.*with gaps"):
        ptx.run("st.global.u32 [%arg0+-80], 9;", view)
    view.flags.writeable = False
    with pytest.raises(sim.Fault, match="read-only"):
        ptx.run("st.global.u32 [%arg0], 9;", view)


@pytest.mark.parametrize(
    ("loader", "consumer", "words"),
    [(24, 240, None), (40, 232, None), (32, 240, "overdrawn pool"), (176, 168, "cannot raise")],
)
def test_register_pool(loader, consumer, words):
    body = f"""setp.lt.u32 %p0, %warp, 4;
        @%p0 setmaxnreg.dec.sync.aligned.u32 {loader};
        @!%p0 setmaxnreg.inc.sync.aligned.u32 {consumer};"""
    options = {"threads": 384, "attributes": ".reqntid 384 .minnctapersm 1"}
    if words is None:
        ptx.run(body, **options)
    else:
        with pytest.raises(sim.Fault, match=words):
            ptx.run(body, **options)
