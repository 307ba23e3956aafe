"""A quick run of random_specs.py, and checks on the intervals that it trusts."""

import intervals
import numpy as np
import pytest
from harsh_case import HarshCase
from random_case import Case, compare
from targets import TARGET
from update_case import UpdateCase


# 352 repeats a 16-bit scalar, 588 stores vectors of i64, and 609 bounds a sweep by a reduced index.
@pytest.mark.parametrize("seed", [*range(30), 352, 588, 609])
def test_a_random_spec(seed):
    case = Case(seed)
    print(case)
    case.check()


# In 58, a padded factor and its accumulator are both 0.
# In 1332, the parts of a split lie along a product's rows, and one of them holds an infinity.
# In 1658, a scaled factor has no finite element.
@pytest.mark.parametrize("seed", [*range(6), 58, 1205, 1272, 1332, 1658])
def test_a_harsh_spec(seed):
    case = HarshCase(seed)
    print(case)
    case.check()


# A factor with a scale is of f16 in 373, and a byte in 2009.
@pytest.mark.parametrize("seed", [6, 373, 2009])
def test_a_harsh_spec_with_all_stored(seed):
    HarshCase(seed, regions="unfused").check()


@pytest.mark.skipif(TARGET != "gfx942", reason="only this target's tiles show it")
def test_a_read_that_a_redo_hoists_has_a_fallback():
    HarshCase(1923).check()


@pytest.mark.parametrize("seed", range(2))
def test_the_gradients_of_a_harsh_spec(seed):
    case = HarshCase(seed)
    print(case)
    case.check_gradients()


# In 15, two kernels each need some of one sweep's states.
@pytest.mark.parametrize("seed", [*range(10), 15])
def test_the_gradients_of_a_random_spec(seed):
    case = Case(seed)
    print(case)
    case.check_gradients()


@pytest.mark.parametrize("seed", range(8))
def test_a_spec_with_updates(seed):
    case = UpdateCase(seed)
    print(case)
    case.check()


@pytest.mark.parametrize("seed", range(3))
def test_the_gradients_of_a_spec_with_updates(seed):
    case = UpdateCase(seed)
    print(case)
    case.check_gradients()


def stored(reference, dtype):
    """A float64 reference as a kernel would store it."""
    with np.errstate(over="ignore"):
        return (
            reference.astype(np.float32).astype(dtype) if intervals.is_float(dtype) else reference
        )


def test_the_intervals_hold_the_reference_on_harsh_data():
    judged = elements = 0
    for seed in range(30):
        case = HarshCase(seed)
        for _, sizes, arguments, expected in case.trials():
            with np.errstate(all="ignore"):
                references = case.operator.reference(*arguments)
                for reference, bounds in zip(references, expected, strict=True):
                    compare(stored(reference, bounds.dtype), bounds, f"seed {seed} at {sizes}")
                    judged += np.sum(bounds.is_tight())
                    elements += reference.size
    assert judged > elements / 2


def test_the_intervals_hold_the_reference_and_little_else():
    caught = tried = 0
    for seed in range(60):
        case = Case(seed)
        for _, sizes, arguments, expected in case.trials():
            for reference, bounds in zip(
                case.operator.reference(*arguments), expected, strict=True
            ):
                compare(stored(reference, bounds.dtype), bounds, f"seed {seed} at {sizes}")
                if (
                    bounds.dtype in (intervals.f32, intervals.f16, intervals.bf16)
                    and reference.size
                ):
                    tried += 1
                    caught += not bounds.contains(
                        stored(reference * 1.02 + 0.002, bounds.dtype)
                    ).all()
    assert caught >= 0.9 * tried > 0
