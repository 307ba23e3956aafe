"""The benchmark's cases, its figures without a GPU, and its bundle."""

import dataclasses
import math
import os
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import raddle as rd
from raddle import _native
from raddle.bench import artifacts, inspection, inspection_amd, isa, simulated
from raddle.bench.__main__ import main
from raddle.bench.cases import QUICK, ROWS, all_cases, most_telling_first, representatives

CASES = {case.name: case for case in all_cases()}


def test_names_are_distinct_and_the_quick_cases_cover_every_row():
    assert len(CASES) == len(all_cases())
    assert {CASES[name].row for name in QUICK} == set(ROWS)


def test_every_case_can_be_sent_to_a_worker():
    cases = all_cases()
    assert [case.name for case in pickle.loads(pickle.dumps(cases))] == [x.name for x in cases]


def test_the_quick_cases_whose_peers_need_inductor_run_last():
    first = most_telling_first(all_cases())[: len(QUICK)]
    assert [case.name for case in first] == list(QUICK)
    needs_inductor = [case.row in (2, 4, 6, 7, 8, 9, 14, 15, 16, 17) for case in first]
    assert needs_inductor == sorted(needs_inductor)


def test_every_variant_traces():
    for case in representatives(all_cases()):
        suffixes = ("_backward", "_forward") if case.gradient else ("",)
        for spec, suffix in zip(case.specs, suffixes, strict=True):
            operator, types = artifacts.pass_of(spec)
            assert f"@{case.function}{suffix}(" in operator.mlir(*types, constants=case.constants)


def test_gradients_cover_their_rows_and_take_a_cotangent_of_each_results_type():
    cases = representatives([case for case in CASES.values() if case.gradient])
    assert {case.gradient.forward_row for case in cases} == {1, 2, 3, 4, 6, 7, 15, 18}
    for case in cases:
        inputs, cotangents = case.gradient.split(case.types)
        operator = artifacts.operator_of(case.spec)
        assert operator.result_types(*inputs, constants=case.constants) == cotangents


def test_attentions_gradient_counts_five_products():
    scores = 4 * 16 * 4096**2 // 2
    assert CASES["attention-causal-d128-gradient-4096"].flops == 2 * scores * 5 * 128
    assert CASES["features-192-128-gradient-4096"].flops == 2 * scores * (3 * 192 + 2 * 128)


def test_cases_that_share_an_artifact_ask_for_the_same():
    specs = {}
    for spec in (spec for case in CASES.values() for spec in case.specs):
        assert specs.setdefault(spec.name, spec) == spec


def test_attention_counts_the_scores_that_its_mask_keeps():
    def extra(case):
        return case.arguments(lambda *_: None, np.asarray, checking=False)[3]

    assert CASES["attention-causal-d128-4096"].flops == 4 * 16 * (4 * 4096**2 * 128) // 2
    window, packed = CASES["window-4096"], CASES["packed-4096"]
    causal, document = np.tri(4096, dtype=bool), extra(packed)[-1]
    for case, seen in (
        (window, np.triu(causal, 1 - extra(window))),
        (packed, causal & (document[:, None] == document)),
    ):
        assert case.flops == pytest.approx(4 * 16 * 4 * 128 * seen.sum(), rel=0.002)


def test_experts_are_uneven_and_the_empty_ones_are_not_read():
    case = CASES["experts-16384x4096x4096"]
    counts = np.diff(case.arguments(lambda *_: None, np.asarray, checking=False)[2])
    assert counts.sum() == 16384
    assert counts.max() > 4 * counts[counts > 0].min()
    assert case.unread_bytes == np.sum(counts == 0) * 4096 * 4096 * 2 > 0


def test_main_loops_are_the_innermost_that_do_more_than_wait():
    ptx = """$tiles:
    $steps:
        $wait: @!%p0 bra $wait;
        wgmma;
        @%p1 bra $steps;
    st.shared;
    @%p2 bra $end;
    bra.uni $tiles;
    $end:"""
    assert simulated.main_loop_lines(ptx, {4, 6}) == {2, 3, 4, 5}


def test_main_loops_of_llvm_ir_may_stand_in_any_order():
    ir = """  br label %tiles
latch:
  br i1 %again, label %5, label %tiles
tiles:
  store i32 0, ptr addrspace(3) @lds
  br label %5
5:
  %x = load i32, ptr addrspace(3) @lds
  br label %latch"""
    assert simulated.llvm_main_loop_lines(ir, {5, 8}) == {2, 3, 7, 8, 9}


def test_traffic_shows_a_second_reading_but_not_a_small_operand():
    case = CASES["layer-norm-1024"]
    compiled = artifacts.Compiler().compile(case.spec, "sm_90a")[0]

    def traffic(length):
        arguments = simulated.arguments_of(dataclasses.replace(case, sizes={"M": 8, "N": length}))
        return simulated.traffic_over_least(compiled, arguments)

    assert traffic(1024) == 1
    assert 1.4 < traffic(16384) <= 2


def test_a_loop_over_a_list_of_live_blocks_is_replayed():
    case = CASES["block-table-16384"]
    compiled = artifacts.Compiler().compile(case.spec, "sm_90a")[0]
    assert float(inspection.Inspector().loops(case, compiled)["length"].split()[0]) <= 7


def test_a_choice_of_no_case_is_an_error(capsys):
    assert main(["--list", "--row=9", "gemm"]) == 1
    assert "no case fits" in capsys.readouterr().err


def test_a_bundle_runs_elsewhere_without_the_compiler(tmp_path):
    case = CASES["gemm-bf16-nk-8192x8192x8192"]
    gradient = CASES["softmax-gradient-8192"]
    artifacts.make_bundle([case, gradient], tmp_path / "made")
    moved = shutil.move(tmp_path / "made", tmp_path / "moved")
    assert not list(moved.rglob("raddle-compile"))
    # -E keeps this checkout off the path.
    command = [sys.executable, "-E", "-m", "raddle.bench", "--static", case.name, "swiglu"]
    command.append(gradient.name)
    folders = dict.fromkeys(str(_native.cuda_tool(x).parent) for x in ("nvdisasm", "ptxas"))
    settings = os.environ | {"PATH": os.pathsep.join(folders)}
    done = subprocess.run(command, cwd=moved, env=settings, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "")
    assert "swiglu-8192x14336x4096 was left out of this bundle" in done.stdout
    assert re.search(rf"{case.name} +[1-9]\d* +1\.\d\d +optimal ", done.stdout)
    for name in (case.name, "Triton", "Triton, specialized"):
        assert re.search(rf"{name} .* per 64x256x64 +0 +\d+ +\d+ +\d+\n", done.stdout)
    assert re.search(rf"{case.name} +[1-9]\d* +0 +\d+ +-\n", done.stdout)
    assert re.search(rf"{gradient.name} +\d+ +\d+ +\d+ +1\.00\n", done.stdout)


def test_a_bundle_does_not_replace_other_files(tmp_path):
    (tmp_path / "raddle").mkdir()
    with pytest.raises(rd.Error, match="is not part of an earlier bundle"):
        artifacts.make_bundle(all_cases(), tmp_path)


def test_an_amd_kernel_shows_the_work_of_its_tile_in_the_loops_of_its_roles():
    case = CASES["gemm-bf16-nk-8192x8192x8192"]
    compiled = artifacts.Compiler().compile(case.spec, "gfx950")[0]
    roles = isa.Code(compiled.kernels[0].isa).roles
    assert 64 * sum(role.waves for role in roles) == compiled.report["kernels"][0]["threads"]
    tile = map(int, inspection_amd.Inspector().loops(case, compiled)["tile"].split("x"))
    # The loop may be unrolled, and has one barrier for each trip.
    each = [role.waves * role.steady_loop.flops / role.steady_loop.phases for role in roles]
    assert sum(each) == 2 * math.prod(tile)
