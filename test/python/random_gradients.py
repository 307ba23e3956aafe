"""Checks the gradients of a random spec against finite differences of its reference."""

import re

import numpy as np
from spec_writer import FLOATS, kind_of

import raddle as rd

_STEP = 1e-6
# A tile that is redone does not round its factors.
_REDONE = 0.05


def without_rounding(source):
    """A rounded value has no finite differences to speak of."""
    source = re.sub(rf"\.to\(rd\.({'|'.join(FLOATS)})\)", "", source)
    source = re.sub(r",\), rd\.b?f16\)", ",), rd.f32)", source)
    return source.replace("operands=rd.bf16", "operands=rd.f32")


def pair(results, cotangents):
    """The sum of the finite results, each times its cotangent."""
    return sum(
        np.sum(x * weight, where=np.isfinite(x))
        for x, weight in zip(results, cotangents, strict=True)
        if x.dtype.kind == "f"
    )


def differences(operator, arguments, cotangents, position, direction):
    """The slopes along `direction` to the left and to the right."""

    def at(step):
        moved = list(arguments)
        moved[position] = arguments[position] + step * direction
        with np.errstate(invalid="ignore"):
            return pair(operator.reference(*moved), cotangents)

    left, middle, right = at(-_STEP), at(0), at(_STEP)
    return (middle - left) / _STEP, (right - middle) / _STEP


def gradients_of(forward, backward, arguments, cotangents):
    return backward(*arguments, *forward(*arguments), *cotangents)


def check_gradients(case, operator):
    """`operator` is the case's spec without rounding. Raises unless the gradients are right, from
    the reference of both forms and from the kernels of one. Returns how many were not 0."""
    parameters, rng = case.spec.parameters, np.random.default_rng(case.seed)
    positions = [n for n, x in enumerate(parameters) if kind_of(x.dtype) == "float"]
    if not positions:
        return 0
    whole, (forward, backward) = rd.vjp(operator), rd.vjp(operator, saved=True)
    types = [
        (rd.f32 if x.shape is None else rd.f32[x.shape]) if n in positions else case.types[n]
        for n, x in enumerate(parameters)
    ]
    results = operator.result_types(*types)

    def simulate(op, *more):
        kernels = op.compile(*types, *more, typical=case.typical, **case.options)
        return lambda *x: kernels.simulate(*x, seed=case.seed, sm_count=3)

    if case.seed % 2:
        kernels = simulate(whole, *results)
    else:
        passes = simulate(forward), simulate(backward, *forward.result_types(*types), *results)

        def kernels(*x):
            return gradients_of(*passes, x[: len(types)], x[len(types) :])

    checked = 0
    for style in ("ragged", "tiny"):
        sizes = case.pick_sizes(style)
        single = [case.argument(x, sizes, "aligned") for x in parameters]
        for n in positions:
            single[n] = np.array(rng.normal(0.25, 1, single[n].shape), np.float32)
        double = [x.astype(np.float64) if n in positions else x for n, x in enumerate(single)]
        cotangents = [
            np.where(np.isfinite(x), rng.normal(0.25, 1, x.shape), 0).astype(type_.dtype.numpy)
            for x, type_ in zip(operator.reference(*double), results, strict=True)
        ]
        exact = whole.reference(*double, *cotangents)
        saved = gradients_of(forward.reference, backward.reference, double, cotangents)
        simulated = kernels(*single, *cotangents)
        for n, position in enumerate(positions):
            label = f"the gradient of {parameters[position].name} at {sizes}"
            direction = rng.normal(0, 1, exact[n].shape)
            slope, size = np.sum(exact[n] * direction), np.linalg.norm(exact[n])
            slopes = differences(operator, double, cotangents, position, direction)
            # At a kink, any slope between the two is right.
            slack = 1e-5 * (size + 1)
            assert min(slopes) - slack <= slope <= max(slopes) + slack, (
                f"{label} gives a slope of {slope}, and finite differences {slopes}"
            )
            for other, tolerance in ((saved[n], 1e-9), (simulated[n], 1e-3)):
                error = np.linalg.norm(other - exact[n])
                assert error <= tolerance * (size + 1), f"{label} is off by {error} in {size}"
            checked += bool(size > 1e-2 and abs(slopes[0] - slopes[1]) < 1e-2 * size)
    return checked


def poison(rng, array):
    """Puts a NaN or an infinity in a few places."""
    array = array.copy()
    for _ in range(rng.choice([0, 1, 1, 3]) if array.size > 1 else 0):
        array.flat[rng.integers(array.size)] = np.float32(rng.choice([np.nan, np.inf, -np.inf]))
    return array


def check_removed_gradients(case):
    """Puts NaN and inf among the arguments and the cotangents, in their own types. Raises unless
    the kernels' gradients are finite wherever the reference's are unchanged by that, and are then
    close to their own on the clean data. Returns how many were changed in part only."""
    parameters, rng = case.spec.parameters, case.rng
    results = case.operator.result_types(*case.types)
    if not any(kind_of(x.dtype) == "float" for x in parameters):
        return 0
    gradient = rd.vjp(case.operator)
    kernels = gradient.compile(*case.types, *results, typical=case.typical, **case.options)

    def run(arguments):
        with np.errstate(all="ignore"):
            simulated = kernels.simulate(*arguments, seed=case.seed, sm_count=3)
            return gradient.reference(*arguments), [x.astype(float) for x in simulated]

    checked = 0
    for style in ("aligned", "ragged"):
        sizes = case.pick_sizes(style)
        clean = [case.argument(x, sizes, "aligned") for x in parameters]
        with np.errstate(all="ignore"):
            shapes = [x.shape for x in case.operator.reference(*clean)]
        for shape, type_ in zip(shapes, results, strict=True):
            clean.append(np.array(rng.normal(0.25, 1, shape)).astype(type_.dtype.numpy))
        dirty, place = list(clean), rng.integers(len(clean))
        if clean[place].dtype.kind not in "iub":
            dirty[place] = poison(rng, clean[place])
        for n, (exact, before, spoilt, after) in enumerate(
            zip(*run(clean), *run(dirty), strict=True)
        ):
            same = (exact == spoilt) & np.isfinite(before) & np.isfinite(exact)
            error = np.linalg.norm(after[same] - before[same])
            size = np.linalg.norm(before[same])
            assert error <= _REDONE * (size + 1), (
                f"gradient {n} at {sizes} moves by {error} in {size} where a NaN or inf in "
                f"argument {place} is removed"
            )
            checked += bool(size > 0 and not same.all())
    return checked
