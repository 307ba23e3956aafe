"""Tuning, with the simulator for a GPU and with made-up times."""

import io
import json
import sys
import types

import numpy as np
import pytest
from gemm import gemm
from workloads import WORKLOADS

import raddle as rd
from raddle import tuning
from raddle.tuning._device import Random


@rd.operator
def scaled_rows(x, length, factor):
    i, j = rd.indices("i j")
    return rd.where(j < length[i], x[i, j] * factor, 0).to(x.dtype).axes(i, j)


TYPES = rd.f16["M", "N"], rd.i32["M"], rd.f32
LENGTH = np.int32([5, 0, 40])


class Simulator:
    name = "simulator"

    def __init__(self, seconds_of):
        self.seconds_of = seconds_of

    def load(self, arguments):
        normal = np.random.default_rng(0).standard_normal
        self.arguments = [
            normal(x.shape).astype(x.dtype.numpy) if isinstance(x, Random) else x for x in arguments
        ]

    def run(self, compiled):
        return [compiled.simulate(*self.arguments)]

    def difference(self, result, expected):
        result, expected = result.astype(float), expected.astype(float)
        return np.linalg.norm(result - expected) / np.linalg.norm(expected)

    def seconds(self, contenders):
        return [self.seconds_of(compiled) for compiled in contenders]


def tune(out, device, **changes):
    options = {"target": "sm_90a", "typical": {"M": 3, "N": 40}, "inputs": {"length": LENGTH}}
    compiled = tuning.tune_on(device, scaled_rows, *TYPES, out=out, **options | changes)
    return compiled, json.loads(out.read_text())


class ScriptedCompiler:
    """Two stages, whose tilings are named for what they do. A compile takes 10 s."""

    RUNNERS_UP = (
        ("first", ["wrong", "fast", "barely", "unwritten"]),
        ("second", ["bad", "rounded"]),
    )
    SECONDS = (("fast", 2), ("barely", 1.99), ("rounded", 1), ("wrong", 0.1), ("unwritten", 0.1))

    def __init__(self):
        self.now = 0

    def __call__(self, text, target, typical, tuning=None):
        self.now += 10
        chosen = json.loads(tuning.read_text())["stages"] if tuning else {}
        if "bad" in chosen.values():
            raise rd.Error("no such tiling")
        errors = {"wrong": 0.01, "rounded": 2.0**-11, "unwritten": np.nan}
        error = sum(errors.get(tiling, 0) for tiling in chosen.values())
        kernels = [
            {"function": stage, "tiling": chosen.get(stage, "usual"), "runners_up": others}
            for stage, others in self.RUNNERS_UP
        ]
        return types.SimpleNamespace(
            report={"kernels": kernels},
            simulate=lambda x, *_: (x.astype(float) * (1 + error)).astype(x.dtype),
            seconds=sum(dict(self.SECONDS).get(kernel["tiling"], 3) for kernel in kernels),
        )


@pytest.fixture
def scripted(monkeypatch, tmp_path):
    compiler = ScriptedCompiler()
    monkeypatch.setattr(tuning, "compile_mlir", compiler)
    device = Simulator(lambda compiled: compiled.seconds)

    def run(out=tmp_path / "tuning.json", **changes):
        return tune(out, device, clock=lambda: compiler.now, **{"budget_seconds": 999} | changes)

    run.device, run.compiler = device, compiler
    return run


def test_keeps_what_is_right_and_clearly_faster(scripted, tmp_path):
    compiled, file = scripted()
    assert file["stages"] == {"first": "fast", "second": "rounded"}
    assert (compiled.seconds, file["untuned_seconds"], file["speedup"]) == (3, 6, pytest.approx(2))
    rejected = {x["tiling"]: x["rejected"] for x in file["trials"] if "rejected" in x}
    assert rejected.keys() == {"wrong", "bad", "unwritten"}
    assert "differs by 0.01" in rejected["wrong"]
    assert [path.name for path in tmp_path.iterdir()] == ["tuning.json"]


def test_the_stages_share_a_short_budget(scripted):
    _, file = scripted(budget_seconds=45)
    assert scripted.compiler.now == 40
    assert [x["tiling"] for x in file["trials"] if "skipped" not in x] == ["wrong", "bad", "fast"]
    assert file["stages"] == {"first": "fast", "second": "usual"}


def test_arguments_are_scratch_unless_given(scripted):
    scripted(typical={"M": 3, "N": 40, "factor": 2.5})
    x, length, factor = scripted.device.arguments
    assert (x.shape, x.dtype, length.tolist(), factor) == ((3, 40), np.float16, [5, 0, 40], 2.5)


def test_an_interrupted_run_leaves_the_old_file(scripted, tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "tuning.json").write_text("old")
    scripted.device.difference = interrupt
    with pytest.raises(KeyboardInterrupt):
        scripted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_only_a_terminal_gets_a_progress_bar(scripted, monkeypatch):
    stream = io.StringIO()
    monkeypatch.setattr(sys, "stderr", stream)
    scripted()
    assert stream.getvalue() == ""
    stream.isatty = lambda: True
    scripted()
    assert "[############............] 3/6, 1.20x" in stream.getvalue()
    assert stream.getvalue().endswith("\r\x1b[K")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"typical": {"M": 3}}, "`typical` must give N, a size of x"),
        ({"inputs": None}, "`inputs` must give length, which holds i32 values"),
        ({"inputs": {"length": LENGTH[:2]}}, r"the shape \(2,\), but it is \(3,\)"),
        ({"inputs": {"length": [1, 2, 3]}}, "as an array, not list"),
        ({"inputs": {"out": LENGTH}}, "but the arguments are x, length, factor"),
        ({"budget_seconds": float("nan")}, "must be a positive number"),
    ],
)
def test_bad_requests_fail_before_any_compile(scripted, changes, message):
    with pytest.raises(rd.Error, match=message):
        scripted(**changes)
    assert scripted.compiler.now == 0


def test_a_file_that_cannot_be_written_fails_before_any_compile(scripted, tmp_path):
    with pytest.raises(rd.Error, match="cannot write"):
        scripted(out=tmp_path)
    assert scripted.compiler.now == 0


@pytest.mark.parametrize(
    ("torch", "message"),
    [
        (None, "PyTorch, which is not installed"),
        (types.SimpleNamespace(cuda=types.SimpleNamespace(is_available=bool)), "finds no GPU"),
    ],
)
def test_says_that_it_needs_a_gpu(monkeypatch, tmp_path, torch, message):
    monkeypatch.setitem(sys.modules, "torch", torch)
    with pytest.raises(rd.Error, match=f"tuning needs a GPU.*{message}"):
        rd.tune(scaled_rows, *TYPES, target="sm_90a", typical={}, out=tmp_path / "tuning.json")


def test_the_winner_is_what_a_later_compile_takes(tmp_path):
    typical = {"M": 300, "K": 256, "N": 128}
    types, out = (rd.bf16["M", "K"], rd.bf16["K", "N"]), tmp_path / "tuning.json"
    (untuned,) = gemm.compile(*types, target="sm_90a", typical=typical).report["kernels"]
    winner = untuned["runners_up"][1]
    device = Simulator(
        lambda compiled: 1 if compiled.report["kernels"][0]["tiling"] == winner else 2
    )
    tuning.tune_on(device, gemm, *types, target="sm_90a", typical=typical, out=out)
    assert all("seconds" in trial for trial in json.loads(out.read_text())["trials"])
    later = gemm.compile(*types, target="sm_90a", typical=typical, tuning=out)
    assert later.report["kernels"][0]["tiling"] == winner != untuned["tiling"]


def write_tuning(folder, stages, **more):
    path = folder / "tuning.json"
    path.write_text(json.dumps({"format_version": 1, "target": "sm_90a", "stages": stages, **more}))
    return path


def compile_gemm(tuning):
    types = rd.bf16[256, 256], rd.bf16[256, 256]
    (entry,) = gemm.compile(*types, target="sm_90a", tuning=tuning).report["kernels"]
    return entry["tiling"]


def test_a_tiling_for_the_operator_outlives_its_being_cut(tmp_path):
    @rd.operator
    def twice(a, b):
        m, n, k, r = rd.indices("m n k r")
        return rd.sum(n, rd.tanh(rd.sum(k, a[m, k] * b[n, k])).to(a.dtype) * b[n, r]).axes(m, r)

    tiling, square = "rows m=128 columns n=96 loop k=32 block 64", rd.bf16[4096, 4096]
    file = write_tuning(tmp_path, {"twice": tiling})
    kernels = twice.compile(square, square, target="sm_90a", tuning=file).report["kernels"]
    assert kernels[0]["function"] != "twice"
    assert kernels[0]["tiling"] == tiling


def test_a_measured_file_outlives_a_change_of_stages(tmp_path):
    tiling = "rows m=128 columns n=96 loop k=32 block 64"
    stages = {"gemm_stage0": "rows m=4 columns r=16 block 16", "gemm_stage1": tiling}
    with pytest.warns(UserWarning, match="r=16 block 16', which fits no stage"):
        assert compile_gemm(write_tuning(tmp_path, stages, trials=[])) == tiling
    with pytest.raises(rd.Error, match="which is no stage here"):
        compile_gemm(write_tuning(tmp_path, {"other_stage1": tiling}, trials=[]))


def test_the_first_runner_up_has_a_schedule(tmp_path):
    workload = WORKLOADS["attention-causal-d64"]
    options = {"target": "sm_90a", "typical": workload.typical, "constants": workload.constants}
    (entry,) = workload.operator.compile(*workload.types, **options).report["kernels"]
    first = entry["runners_up"][0]
    path = write_tuning(tmp_path, {entry["function"]: first})
    tuned = workload.operator.compile(*workload.types, tuning=path, **options)
    assert tuned.report["kernels"][0]["tiling"] == first
