"""Hopper kernels written in Triton, which calibrate the simulator.

Triton's output is known to run on silicon and shares nothing with Raddle, so right results from
it are evidence that the simulator reads the instruction set as the hardware does.
"""

import functools

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon._runtime import GluonASTSource
from triton.experimental.gluon.language.nvidia import hopper
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma

HOPPER = GPUTarget("cuda", 90, 32)


@triton.jit
def _pointer_gemm(a, b, c, m, n, k, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, BK):
        inner = start + tl.arange(0, BK)
        left = tl.load(a + rows * k + inner[None, :], (rows < m) & (inner[None, :] < k), 0.0)
        right = tl.load(b + inner[:, None] * n + columns, (inner[:, None] < k) & (columns < n), 0.0)
        total = tl.dot(left, right, total)
    tl.store(c + rows * n + columns, total, (rows < m) & (columns < n))


@triton.jit
def _tma_gemm(a, b, c, k, B_IS_K_MAJOR: tl.constexpr):
    BM: tl.constexpr = c.block_shape[0]
    BN: tl.constexpr = c.block_shape[1]
    row = tl.program_id(0) * BM
    column = tl.program_id(1) * BN
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, k, a.block_shape[1]):
        right = b.load([column, start]).T if B_IS_K_MAJOR else b.load([start, column])
        total = tl.dot(a.load([row, start]), right, total)
    c.store([row, column], total.to(c.dtype))


@triton.jit
def _attention(q, k, v, out, keys, scale, CAUSAL: tl.constexpr):
    BM: tl.constexpr = q.block_shape[0]
    BN: tl.constexpr = k.block_shape[0]
    D: tl.constexpr = v.block_shape[1]
    row = tl.program_id(0) * BM
    queries = q.load([row, 0])
    peak = tl.full((BM,), float("-inf"), tl.float32)
    mass = tl.zeros((BM,), tl.float32)
    total = tl.zeros((BM, D), tl.float32)
    for start in range(0, tl.minimum(row + BM, keys) if CAUSAL else keys, BN):
        scores = tl.dot(queries, k.load([start, 0]).T) * (scale * 1.4426950408889634)
        key = start + tl.arange(0, BN)[None, :]
        seen = key < keys
        if CAUSAL:
            seen = seen & (key <= row + tl.arange(0, BM)[:, None])
        scores = tl.where(seen, scores, float("-inf"))
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights = tl.exp2(scores - new_peak[:, None])
        repair = tl.exp2(peak - new_peak)
        mass = mass * repair + tl.sum(weights, 1)
        total = tl.dot(weights.to(v.dtype), v.load([start, 0]), total * repair[:, None])
        peak = new_peak
    out.store([row, 0], (total / mass[:, None]).to(out.dtype))


@triton.jit
def _scaled_functions(x, out, columns, BLOCK: tl.constexpr):
    column = tl.arange(0, BLOCK)
    inside = column < columns
    row = tl.load(x + tl.program_id(0) * columns + column, inside, 0.0).to(tl.float32)
    terms = tl.sin(row * 1e5) + tl.erf(row) + tl.log(1 + tl.abs(row)) + tl.sqrt(row * row + 1)
    tl.store(out + tl.program_id(0) * columns + column, terms / tl.max(tl.abs(row)), inside)


@gluon.jit
def _load_role(a, b, c, a_ring, b_ring, full, empty, steps):
    depth: gl.constexpr = a_ring.shape[0]
    for step in range(steps):
        slot = step % depth
        start = step * a.block_type.shape[1]
        mbarrier.wait(empty.index(slot), (step // depth & 1) ^ 1)
        mbarrier.expect(full.index(slot), a.block_type.nbytes + b.block_type.nbytes)
        row = gl.program_id(0) * c.block_type.shape[0]
        column = gl.program_id(1) * c.block_type.shape[1]
        tma.async_copy_global_to_shared(a, [row, start], full.index(slot), a_ring.index(slot))
        tma.async_copy_global_to_shared(b, [start, column], full.index(slot), b_ring.index(slot))


@gluon.jit
def _multiply_role(a, b, c, a_ring, b_ring, full, empty, steps):
    depth: gl.constexpr = a_ring.shape[0]
    shape: gl.constexpr = c.block_type.shape
    layout: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], [16, shape[1], 16])
    total = gl.zeros(shape, gl.float32, layout)
    for step in range(steps):
        slot = step % depth
        mbarrier.wait(full.index(slot), step // depth & 1)
        total = hopper.warpgroup_mma(a_ring.index(slot), b_ring.index(slot), total, is_async=True)
        total = hopper.warpgroup_mma_wait(0, deps=[total])
        mbarrier.arrive(empty.index(slot))
    staged = gl.allocate_shared_memory(c.dtype, shape, c.layout)
    staged.store(total.to(c.dtype))
    hopper.fence_async_shared()
    tma.async_copy_shared_to_global(
        c, [gl.program_id(0) * shape[0], gl.program_id(1) * shape[1]], staged
    )
    tma.store_wait(0)


@gluon.jit
def _specialized_gemm(a, b, c, steps, DEPTH: gl.constexpr):
    BM: gl.constexpr = a.block_type.shape[0]
    BK: gl.constexpr = a.block_type.shape[1]
    BN: gl.constexpr = b.block_type.shape[1]
    a_ring = gl.allocate_shared_memory(a.dtype, [DEPTH, BM, BK], a.layout)
    b_ring = gl.allocate_shared_memory(b.dtype, [DEPTH, BK, BN], b.layout)
    full = gl.allocate_shared_memory(gl.int64, [DEPTH, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [DEPTH, 1], mbarrier.MBarrierLayout())
    for slot in gl.static_range(DEPTH):
        mbarrier.init(full.index(slot), count=1)
        mbarrier.init(empty.index(slot), count=1)
    shared = (a, b, c, a_ring, b_ring, full, empty, steps)
    gl.warp_specialize([(_multiply_role, shared), (_load_role, shared)], [1], [24])


def _compile(function, signature, constants, *, aligned=(), source=ASTSource, **options):
    signature = signature | dict.fromkeys(constants, "constexpr")
    attributes = {(function.arg_names.index(name),): [["tt.divisibility", 16]] for name in aligned}
    return triton.compile(source(function, signature, constants, attributes), HOPPER, options)


def _descriptor(dtype, rows, columns):
    return f"tensordesc<{dtype}[{rows},{columns}]>"


@functools.cache
def pointer_gemm(dtype, bm, bn, bk, *, aligned):
    signature = {"a": f"*{dtype}", "b": f"*{dtype}", "c": "*fp32"} | dict.fromkeys("mnk", "i32")
    constants = {"BM": bm, "BN": bn, "BK": bk}
    return _compile(_pointer_gemm, signature, constants, aligned="abcnk" if aligned else "")


@functools.cache
def tma_gemm(dtype, bm, bn, bk, *, b_is_k_major):
    signature = {
        "a": _descriptor(dtype, bm, bk),
        "b": _descriptor(dtype, bn, bk) if b_is_k_major else _descriptor(dtype, bk, bn),
        "c": _descriptor(dtype, bm, bn),
        "k": "i32",
    }
    return _compile(_tma_gemm, signature, {"B_IS_K_MAJOR": b_is_k_major})


@functools.cache
def attention(dtype, bm, bn, d, *, causal):
    queries, keys = _descriptor(dtype, bm, d), _descriptor(dtype, bn, d)
    signature = {"q": queries, "k": keys, "v": keys, "out": queries, "keys": "i32", "scale": "fp32"}
    return _compile(_attention, signature, {"CAUSAL": causal}, num_warps=bm // 16, num_stages=2)


@functools.cache
def scaled_functions(block):
    signature = {"x": "*fp16", "out": "*fp32", "columns": "i32"}
    return _compile(_scaled_functions, signature, {"BLOCK": block})


@functools.cache
def specialized_gemm(bm, bn, bk):
    def descriptor(*shape):
        layout = gl.NVMMASharedLayout.get_default_for(list(shape), gl.float16)
        return f"tensordesc<fp16{list(shape)},{layout!r}>"

    signature = {"a": descriptor(bm, bk), "b": descriptor(bk, bn), "c": descriptor(bm, bn)}
    signature["steps"] = "i32"
    return _compile(_specialized_gemm, signature, {"DEPTH": 2}, source=GluonASTSource, maxnreg=128)
