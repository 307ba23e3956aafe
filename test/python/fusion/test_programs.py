"""Whole programs: how they are divided into regions, and that they are right."""

import math
import os
import pty
import re
import subprocess
import sys

import accuracy
import numpy as np
import pytest
from accuracy import assert_close
from planning import predict
from random_programs import SIZES, RandomProgram
from targets import TARGET

import raddle as rd
from raddle import _native, bf16, f16, f32

SEEDS = range(*map(int, os.environ.get("RADDLE_PROGRAM_SEEDS", "0,8").split(",")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_is_never_slower_than_unfused(seed):
    program = RandomProgram(seed, rows=SIZES[-1 - seed % 4])
    text = program.operator.mlir(*program.types)
    assert predict(text, "best") <= predict(text, "unfused") * (1 + 1e-9)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_is_right(seed):
    program = RandomProgram(seed, rows=(37, 150)[seed % 2])
    regions = "unfused" if seed % 4 == 3 else "best"
    compiled = program.operator.compile(*program.types, target=TARGET, regions=regions)
    arguments = program.arguments(np.random.default_rng(seed))
    results = compiled.simulate(*arguments, seed=seed)
    for result, expected in zip(results, program.operator.reference(*arguments), strict=True):
        assert_close(result, expected, program.dtype)


def check(operator, *types, sizes=None, make=accuracy.normal, **options):
    compiled = operator.compile(*types, target=TARGET, **options)
    rng = np.random.default_rng(0)
    arguments = [make(rng, x.dtype, *((sizes or {}).get(n, n) for n in x.shape)) for x in types]
    assert_close(compiled.simulate(*arguments), operator.reference(*arguments), types[0].dtype)
    return compiled


def test_sinkhorn():
    @rd.operator
    def sinkhorn(x):
        b, i, j = rd.indices("b i j")
        m = rd.exp(x[b, i, j])
        for _ in range(20):
            m = m / rd.sum(j, m)
            m = m / rd.sum(i, m)
        return m.axes(b, i, j)

    check(sinkhorn, f32["B", 4, 4], sizes={"B": 70})


def test_a_hadamard_butterfly():
    @rd.operator
    def hadamard(x):
        for level in range(10):
            t, k = rd.indices("t k")
            other = x[t, k ^ (1 << level)]
            x = rd.where(k & (1 << level) == 0, other + x[t, k], other - x[t, k]).axes(t, k)
        return x

    check(hadamard, f32["T", 1024], sizes={"T": 3})


def test_newton_schulz():
    @rd.operator
    def orthogonalise(g):
        i, j, k = rd.indices("i j k")
        x = (g[i, j] * rd.rsqrt(rd.sum((i, j), g[i, j] ** 2))).axes(i, j)
        for _ in range(5):
            a = rd.einsum("ij,kj->ik", x, x)
            b = (rd.einsum("ij,jk->ik", a, a)[i, k] * 0.375 - 1.25 * a[i, k]).axes(i, k)
            x = (1.875 * x[i, j] + rd.sum(k, b[i, k] * x[k, j])).axes(i, j)
        return x

    compiled = check(orthogonalise, bf16["M", "N"], sizes={"M": 72, "N": 136})
    assert [x for kernel in compiled.report["kernels"] for x in kernel["off_tensor_cores"]] == []


def layers_of(count):
    @rd.operator
    def model(x, *weights):
        for q, k, v in zip(*[iter(weights)] * 3, strict=True):
            i, j, d, e = rd.indices("i j d e")
            queries, keys, values = (rd.einsum("ik,nk->in", x, w) for w in (q, k, v))
            scores = rd.sum(d, queries[i, d] * keys[j, d]) / 4096
            mixed = rd.sum(j, rd.softmax(j, scores, where=j <= i) * values[j, e])
            x = (x[i, e] + rd.tanh(mixed)).to(bf16).axes(i, e)
        return x

    return model, bf16["T", 64], *[bf16[64, 64]] * (3 * count)


def test_equal_layers_share_kernels_and_memory():
    options = {"typical": {"T": 16384}, "sizes": {"T": 70}}
    few, many = (check(*layers_of(count), **options).report for count in (6, 50))
    names = [{kernel["name"] for kernel in report["kernels"]} for report in (few, many)]
    assert names[0] == names[1]
    assert len(many["kernels"]) >= 50
    # No scores are stored, however deep they stand.
    assert many["workspace_bytes"] == few["workspace_bytes"] < 16384**2 // 4


def test_a_product_is_not_repeated_inside_a_norm():
    @rd.operator
    def normed(x, w):
        t, k, n = rd.indices("t k n")
        y = rd.sum(k, x[t, k] * w[k, n]).axes(t, n)
        g, c = rd.index("g", size=w.shape[1] // 32), rd.index("c", size=32)
        scale = rd.rsqrt(rd.mean(c, y[t, g * 32 + c] ** 2)).axes(t, g)
        return (y[t, n] * scale[t, n // 32]).to(bf16).axes(t, n)

    report = check(normed, bf16["T", 512], bf16[512, 1024], sizes={"T": 9}).report
    assert report["predicted_seconds"] < 8 * report["bound_seconds"]


def test_stacked_convolutions_get_their_channels_last():
    @rd.operator
    def stack(x, *filters):
        for w in filters:
            n, c, k, r, s = rd.indices("n c k r s")
            h, v = (rd.index(name, size=size) for name, size in zip("hv", x.shape[2:], strict=True))
            y = rd.sum((c, r, s), x[n, c, h + r - 1, v + s - 1] * w[k, c, r, s]) / 24
            x = rd.relu(y).to(bf16).axes(n, k, h, v)
        return x

    types = bf16["N", 64, "H", "H"], *[bf16[64, 64, 3, 3]] * 4
    report = check(stack, *types, typical={"N": 128, "H": 56}, sizes={"N": 2, "H": 3}).report
    assert report["predicted_seconds"] < 5 * report["bound_seconds"]


@pytest.mark.parametrize("equation", ["mk,kr,rs,sn->mn", "sn,mk,rs,kr->mn"])
def test_the_order_of_products_is_chosen(equation):
    @rd.operator
    def chain(*factors):
        return rd.einsum(equation, *factors)

    shapes = [tuple(term.upper()) for term in equation.split("->")[0].split(",")]
    typical = {"M": 8192, "K": 4096, "R": 64, "S": 4096, "N": 4096}
    sizes = {"M": 20, "K": 24, "R": 16, "S": 40, "N": 8}
    report = check(chain, *(bf16[x] for x in shapes), typical=typical, sizes=sizes).report
    assert report["workspace_bytes"] < 2**25
    assert report["predicted_seconds"] < 3 * report["bound_seconds"]


@rd.operator
def written_chain(a, b, c, d):
    m, k, r, s, n = rd.indices("m k r s n")
    return rd.sum((k, r, s), a[m, k] * b[k, r] * c[r, s] * d[s, n]).axes(m, n)


CHAIN_SHAPES = [("M", "K"), ("K", "R"), ("R", "S"), ("S", "N")]
CHAIN_TYPICAL = {"M": 8192, "K": 4096, "R": 64, "S": 4096, "N": 4096}


def test_a_written_sum_takes_the_best_order_and_keeps_its_range():
    types = [bf16[x] for x in CHAIN_SHAPES]
    compiled = written_chain.compile(*types, target=TARGET, typical=CHAIN_TYPICAL)
    assert compiled.report["workspace_bytes"] < 2**25
    assert compiled.report["predicted_seconds"] < 3 * compiled.report["bound_seconds"]
    for values in [
        (0.5, 2, 0.25, 1),
        (1e-30, 1, 1e25, 1e25),
        (0, 1, 1e25, 1e25),
        (1e19, 1e19, 1e-20, 1),
        (1e30, 1, 1e-25, 1e-25),
    ]:
        arguments = [np.full((8, 8), x, bf16.numpy) for x in values]
        expected = written_chain.reference(*arguments)
        np.testing.assert_allclose(compiled.simulate(*arguments), expected, rtol=2**-6)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (3, 0, 2, 1)])
def test_the_gradient_of_einsum_has_no_written_order(order):
    @rd.operator
    def chain(a, b, c, d):
        factors = [("mk", a), ("kr", b), ("rs", c), ("sn", d)]
        names, operands = zip(*(factors[n] for n in order), strict=True)
        return rd.einsum(",".join(names) + "->mn", *operands)

    types = [bf16[x] for x in [*CHAIN_SHAPES, ("M", "N")]]
    report = rd.vjp(chain).compile(*types, target=TARGET, typical=CHAIN_TYPICAL).report
    assert report["workspace_bytes"] < 2**27
    assert report["predicted_seconds"] < 1e-2


def test_written_products_of_f16_take_the_best_order():
    types = [f16[x] for x in CHAIN_SHAPES]
    compiled = written_chain.compile(*types, target=TARGET, typical=CHAIN_TYPICAL)
    assert compiled.report["workspace_bytes"] < 2**25
    assert compiled.report["predicted_seconds"] < 1e-3
    arguments = [np.full((8, 8), x, np.float16) for x in (2**-10, 1, 6e4, 6e4)]
    assert_close(compiled.simulate(*arguments), written_chain.reference(*arguments), bf16)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk", [(3, 4), (4, 5)]),
        ("ba", [(3, 4)]),
        ("ii->i", [(4, 4)]),
        ("ii", [(4, 4)]),
        ("i, j -> ij", [(3,), (4,)]),
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 6)]),
        ("i...,i->...", [(3, 2, 4), (3,)]),
        ("...k,k", [(2, 3, 4), (4,)]),
    ],
)
def test_einsum_means_what_numpy_does(equation, shapes):
    @rd.operator
    def spec(*operands):
        return rd.einsum(equation, *operands)

    arrays = [np.sin(np.arange(math.prod(shape))).reshape(shape) for shape in shapes]
    np.testing.assert_allclose(spec.reference(*arrays), np.einsum(equation, *arrays))


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        ("ij->ik", "has 'k' though no operand does"),
        ("ij->ii", "has 'i' twice"),
        ("ijk->i", "has 2 axes"),
        ("ij,jk", "names 2 operands, but 1 are given"),
        ("i1", "is not letters"),
    ],
)
def test_einsum_names_what_is_wrong(equation, message):
    @rd.operator
    def spec(x):
        return rd.einsum(equation, x)

    with pytest.raises(rd.Error, match=rf"test_programs.py:\d+: .*{message}"):
        spec.mlir(f32[3, 4])


def test_an_unknown_choice_of_regions_is_refused():
    model, *types = layers_of(1)
    with pytest.raises(rd.Error, match="`regions` must be best, unfused or whole, not 'all'"):
        model.compile(*types, target=TARGET, regions="all")


def test_a_terminal_shows_progress(tmp_path):
    # The bar waits for two seconds, which this assembler takes.
    slow = tmp_path / "ptxas"
    slow.write_text(f'#!/bin/sh\nsleep 2\nexec "{_native.cuda_tool("ptxas") or "ptxas"}" "$@"\n')
    slow.chmod(0o755)
    script = (
        "import raddle as rd\n"
        "twice = rd.operator(lambda x: (x[(i := rd.index('i'))] * 2).axes(i))\n"
        f"twice.compile(rd.f32['N'], target='sm_90a', ptxas='{slow}')\n"
    )
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=theirs, check=True)
    os.close(theirs)
    shown = os.read(ours, 4096)
    os.close(ours)
    assert re.search(rb"raddle: assembling +\[#+ *\] \d+/\d+.*\r\x1b\[K$", shown)
