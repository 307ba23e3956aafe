"""The gradients of the recurrent layers, simulated, against autograd on their loops in float64.

Only a part runs by default. `tools/dev test-gradients` runs all.
"""

import os

import numpy as np
import pytest
import torch
from accuracy import errors, normal
from serial_loops import TYPICAL, make_layers, unit
from targets import TARGET

import raddle as rd

LAYERS = make_layers(heads=1)
REPRESENTATIVE = ("rg_lru", "mamba2")
# The gradient of a chunk rounds twice as many factors as the chunk.
ALLOWED = 8 * 2.0**-9


@pytest.mark.parametrize(
    "name", LAYERS if os.environ.get("RADDLE_ALL_GRADIENTS") else REPRESENTATIVE
)
def test_gradient(name):
    layer, rng = LAYERS[name], np.random.default_rng(0)
    types = list(layer.types.values())
    result_types = layer.operator.result_types(*types)
    compiled = rd.vjp(layer.operator).compile(*types, *result_types, target=TARGET, typical=TYPICAL)

    # Long queries make mLSTM's quotient all but constant, and its gradient a small difference.
    makers = {"q": unit} if name == "mlstm" else {}
    for decays in "ordinary", "strong", "extreme":
        arguments = layer.draw(rng, 1, 150, decays, **makers).values()
        tracked = [torch.tensor(x.astype(float), requires_grad=True) for x in arguments]
        results = layer.loop(torch, *tracked)
        cotangents = [
            normal(rng, type_.dtype, *x.shape)
            for type_, x in zip(result_types, results, strict=True)
        ]
        given = [torch.tensor(x.astype(float)) for x in cotangents]
        expected = torch.autograd.grad(results, tracked, given)
        found = compiled.simulate(*arguments, *cotangents)
        found = found if isinstance(found, tuple) else (found,)
        for own, ours, theirs in zip(layer.types, found, expected, strict=True):
            # Strong decay leaves some gradients under the least f32.
            assert errors(ours, theirs.float().double().numpy())[0] <= ALLOWED, (decays, own)
