"""PyTorch's own types for f4e2m1 and e8m0."""

import numpy as np
import quantized
import torch
from checkpoints import FORMATS

import raddle as rd
import raddle.torch
from raddle import _dlpack, _runtime, bf16, e8m0, f4e2m1


def draw():
    (codes, powers), weights = FORMATS["mxfp4"].draw(np.random.default_rng(0), 16, 64)
    w = torch.from_numpy(codes).view(torch.float4_e2m1fn_x2)
    return w, torch.from_numpy(powers).view(torch.float8_e8m0fnu), weights


def test_they_stand_for_the_logical_type():
    w, scale, weights = draw()
    x = torch.eye(64, dtype=torch.bfloat16)
    types = quantized.mx_weights.signature(x, w, scale)
    assert (types["w"], types["scale"]) == (f4e2m1[16, 64], e8m0[16, 2])
    np.testing.assert_array_equal(quantized.mx_weights.reference(x, w, scale), weights.T)


def test_dlpack_describes_the_bytes():
    for tensor, dtype in zip(draw(), (f4e2m1, e8m0), strict=False):
        operand = _runtime.Operand()
        _dlpack.export(tensor, "w", _dlpack.NO_SYNCHRONIZATION, operand)
        assert (operand.dtype, operand.sizes) == (dtype, tensor.shape)


def test_one_custom_op_feeds_another():
    *_, weights = draw()
    quantize = quantized.quantize_mxfp4.compile(bf16["N", "K"], target="sm_90a")
    product = quantized.mx_weights.compile(
        bf16["M", "K"], f4e2m1["N", "K"], e8m0["N", "K//32"], target="sm_90a"
    )
    w, scale = rd.torch.custom_op(quantize, simulate=True)(
        torch.tensor(weights, dtype=torch.bfloat16)
    )
    assert (w.dtype, scale.dtype) == (torch.float4_e2m1fn_x2, torch.float8_e8m0fnu)
    multiply = rd.torch.custom_op(product, simulate=True)
    result = multiply(torch.eye(64, dtype=torch.bfloat16), w, scale)
    np.testing.assert_array_equal(result.float(), weights.T)
