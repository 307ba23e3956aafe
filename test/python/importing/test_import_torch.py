"""IR that torch-mlir produces, against PyTorch. `tools/dev test-torch-mlir` installs both."""

import os
import re
import subprocess
from pathlib import Path

import accuracy
import numpy as np
import pytest
from test_import_models import assert_one_pass_with_a_mask, forms_of, schedules_of
from upstream import numpy_type, split_type

import raddle as rd
from raddle import _native

PYTHON = os.environ.get("RADDLE_TORCH_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="run by tools/dev test-torch-mlir")

ATTENTION = ["attention", "attention_dynamic", "additive_attention", "library_attention"]
OTHERS = [
    *("mlp", "mlp_dynamic", "gated_mlp", "layer_norm", "layer_norm_dynamic"),
    *("self_attention", "loss", "convolution"),
    *("scatters", "sorts", "sorts_dynamic", "scans", "routed"),
]


PROGRAMS = ["llama", "gpt2", "vit", "resnet", "mobilenet", "block_backward"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("torch")
    for script in ("torch_models.py", "torch_programs.py"):
        subprocess.run([PYTHON, Path(__file__).parents[1] / script, path], check=True)
    return path


@pytest.mark.parametrize("name", ATTENTION + OTHERS + [f"small_{x}" for x in PROGRAMS])
def test_matches_pytorch(folder, name):
    source = folder / f"{name}.mlir"
    tool = _native.tool("raddle-compile")
    subprocess.run([tool, source, "--target=sm_90a", "-o", folder / name], check=True)
    data = np.load(folder / f"{name}.npz")
    arguments = [
        data[f"argument{n}"].astype(numpy_type(split_type(type_)[1]))
        for n, type_ in re.findall(r"%arg(\d+): (tensor<.*?>)", source.read_text())
    ]
    results = rd.load(folder / name).simulate(*arguments)
    for n, result in enumerate(results if isinstance(results, tuple) else [results]):
        if result.dtype.kind == "i":
            np.testing.assert_array_equal(result, data[f"reference{n}"])
        else:
            accuracy.assert_accurate(result, data[f"reference{n}"], data[f"plain{n}"])


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_model_compiles_at_its_real_size(folder, name):
    report = rd.compile_mlir((folder / f"{name}.mlir").read_text(), "sm_90a").report
    if name in ("llama", "gpt2", "vit"):
        assert report["predicted_seconds"] < 2 * report["bound_seconds"]
        assert len({kernel["name"] for kernel in report["kernels"]}) < 16


@pytest.mark.parametrize("name", ["mlp", "layer_norm", "attention"])
def test_raddle_opt_leaves_a_binary(folder, name):
    command = [
        _native.tool("raddle-opt"),
        folder / f"{name}.mlir",
        "--raddle-pipeline=target=sm_90a",
    ]
    assert b"gpu.binary" in subprocess.run(command, capture_output=True, check=True).stdout


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_is_one_pass_with_one_schedule_in_every_form(folder, name):
    forms = forms_of((folder / f"{name}.mlir").read_text())
    for form in forms:
        assert_one_pass_with_a_mask(form)
    named, *others = (rd.compile_mlir(form, "sm_90a") for form in forms)
    (kernel,) = named.kernels
    assert "wgmma" in kernel.ptx
    assert all(schedules_of(other) == schedules_of(named) for other in others)
