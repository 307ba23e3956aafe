"""Each spelling of the benchmark's families is right at ragged sizes.

The spellings take turns on three targets, unless `RADDLE_TEST_TARGET` names one for all.
"""

import itertools
import os

import numpy as np
import pytest
import torch

from raddle import _torch, dtypes
from raddle.bench import artifacts, check, family_cases

pytestmark = pytest.mark.filterwarnings("ignore::raddle.PerformanceWarning")

CASES = family_cases.all_cases()
TARGETS = os.environ.get("RADDLE_TEST_TARGET", "sm_90a sm_100a gfx942").split()


def normal(dtype, shape, mean):
    return (torch.randn(shape) + mean).to(getattr(torch, dtype.numpy_name))


def to_numpy(x):
    return x.double().numpy().astype(dtypes.from_name(str(x.dtype).removeprefix("torch.")).numpy)


@pytest.mark.parametrize(
    ("case", "target"), list(zip(CASES, itertools.cycle(TARGETS))), ids=[x.variant for x in CASES]
)
def test_is_right(case, target):
    torch.manual_seed(0)
    compiled, _ = artifacts.Compiler().compile(case.spec, target)
    case = case.shrunk()
    arguments = case.arguments(normal, torch.from_numpy, checking=True)
    results = _torch.as_tuple(compiled.simulate(*map(to_numpy, arguments), sm_count=3))
    found = [torch.from_numpy(x.astype(np.float32)).bfloat16() for x in results]
    assert check.share_of_allowed_error(case, arguments, found) <= 1
