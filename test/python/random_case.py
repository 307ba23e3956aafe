"""A random spec with its data, and the check of its kernels against intervals."""

import collections
import linecache
import math

import intervals
import numpy as np
from random_gradients import check_gradients, without_rounding
from spec_writer import Writer, kind_of, write_spec
from targets import TARGET
from tilings import without_copiers

import raddle as rd

# The most points that the indices of a trial may span together.
_MOST_POINTS = 300_000
_SIZES = {
    "aligned": (16, 48, 80, 144, 272),
    "ragged": (2, 5, 13, 37, 67, 131, 301),
    "tiny": (0, 0, 1, 1, 1, 2, 9),
}


def define(source, notation):
    """The function in `source`, written against `notation`. Errors can quote its lines."""
    linecache.cache["spec.py"] = (len(source), None, source.splitlines(keepends=True), "spec.py")
    exec(compile(source, "spec.py", "exec"), notation)
    return notation["spec"]


def strided(rng, array):
    """A view with the values of `array`, laid out in one of the ways that a caller's might be."""
    order = rng.permutation(array.ndim) if rng.random() < 0.3 else np.arange(array.ndim)
    cuts = [slice(None), slice(None), slice(1, -2), slice(None, None, 2), slice(None, None, -1)]
    picks = rng.integers(len(cuts), size=array.ndim)
    room = [
        (n, n, n + 3, 2 * n, n)[pick]
        for n, pick in zip(np.take(array.shape, order), picks, strict=True)
    ]
    view = np.zeros(room, array.dtype)[(*(cuts[pick] for pick in picks), ...)]
    view = view.transpose(np.argsort(order))
    view[...] = array
    return view


class Case:
    """One seed's spec, with its trials."""

    writer = Writer
    # Each trial's style of sizes, and of data.
    styles = (("aligned", "plain"), ("ragged", "plain"), ("tiny", "plain"))

    def __init__(self, seed, target=TARGET, regions="best"):
        self.seed, self.spec = seed, write_spec(self.writer(seed))
        self.options = {"target": target, "regions": regions}
        self.operator = rd.operator(define(self.spec.source(), {"rd": rd}))
        self.types = [
            getattr(rd, x.dtype) if x.shape is None else getattr(rd, x.dtype)[x.shape]
            for x in self.spec.parameters
        ]
        self.rng = np.random.default_rng(seed)
        self.size_names = sorted({x for x in self.spec.sizes.values() if isinstance(x, str)})
        self.typical = {
            name: int(self.rng.choice([1, 16, 128, 1000, 8192, 100_000]))
            for name in self.size_names
            if self.rng.random() < 0.7
        }

    def __str__(self):
        types = ", ".join(
            f"rd.{x.dtype}{'' if x.shape is None else list(x.shape)}" for x in self.spec.parameters
        )
        options = "".join(f', {name}="{value}"' for name, value in self.options.items())
        return (
            f"# Seed {self.seed}\n@rd.operator\n{self.spec.source()}"
            f"spec.compile({types}, typical={self.typical}{options})"
        )

    def pick_sizes(self, style):
        sizes = {}
        for name in self.size_names:
            # Work may be repeated along an axis that is typically short, so that stays modest.
            most = 37 if self.typical.get(name, math.inf) <= 16 else math.inf
            sizes[name] = int(self.rng.choice([x for x in _SIZES[style] if x <= most]))
        while math.prod(sizes.get(x, x) for x in self.spec.sizes.values()) > _MOST_POINTS:
            name = max(sizes, key=sizes.get, default=None)
            smaller = [x for x in _SIZES[style] if name and x < sizes[name]]
            if not smaller:
                break
            sizes[name] = smaller[-1]
        return sizes

    def draw(self, parameter, sizes, _data):
        shape = [sizes.get(x, x) for x in parameter.shape or ()]
        dtype, rng = getattr(rd, parameter.dtype).numpy, self.rng
        if parameter.points_into is not None:
            data = rng.integers(
                -1, sizes.get(parameter.points_into, parameter.points_into) + 2, shape
            )
        elif kind_of(parameter.dtype) == "int":
            data = rng.integers(-5, 12, shape)
        else:
            data = rng.normal(0.25, 1, shape)
        return np.array(data > 0 if dtype.kind == "b" else data).astype(dtype)

    def argument(self, parameter, sizes, style, data="plain"):
        array, rng = self.draw(parameter, sizes, data), self.rng
        shape = array.shape
        if style == "aligned" or not shape or rng.random() < 0.4:
            return array
        if array.size and rng.random() < 0.15:
            return np.broadcast_to(array.take([0], rng.integers(array.ndim)), shape)
        return strided(rng, array)

    def trials(self):
        """The style, the sizes, the arguments, and the intervals of the results."""
        for style, data in self.styles:
            sizes = self.pick_sizes(style)
            arguments = [self.argument(x, sizes, style, data) for x in self.spec.parameters]
            indices = {
                name: intervals.Index(name, sizes.get(size, size))
                for name, size in self.spec.sizes.items()
            }
            formula = define(self.spec.source(with_indices=False), {"rd": intervals, **indices})
            with np.errstate(all="ignore"):
                expected = formula(*map(intervals.argument, arguments))
            yield style, sizes, arguments, expected

    def check(self):
        """Raises unless every result is right. Returns how many elements there were, and how many
        of them were known tightly."""
        compiled = self.operator.compile(*self.types, typical=self.typical, **self.options)
        # Otherwise few views would reach a fallback.
        if self.seed % 3 == 0:
            compiled = without_copiers(compiled)
        counts = collections.Counter()
        for style, sizes, arguments, expected in self.trials():
            out = None
            if style != "aligned" and self.rng.random() < 0.3:
                out = [
                    strided(self.rng, np.full(x.first.shape, 77).astype(x.dtype)) for x in expected
                ]
            sm_count = int(self.rng.choice([1, 3, 132]))
            results = compiled.simulate(*arguments, out=out, seed=self.seed, sm_count=sm_count)
            results = results if isinstance(results, tuple) else (results,)
            for number, (result, bounds) in enumerate(zip(results, expected, strict=True)):
                compare(result, bounds, f"result {number} at {sizes}")
                with np.errstate(all="ignore"):
                    counts.update(elements=result.size, tight=int(np.sum(bounds.is_tight())))
        return counts

    def check_gradients(self):
        """Raises unless every gradient is right. Returns how many told something."""
        smooth = rd.operator(define(without_rounding(self.spec.source()), {"rd": rd}))
        return collections.Counter(gradients=check_gradients(self, smooth))


def compare(result, bounds, label):
    assert (result.shape, result.dtype) == (bounds.first.shape, bounds.dtype), label
    wrong = np.argwhere(~bounds.contains(result))
    if len(wrong):
        at = tuple(map(int, wrong[0]))
        expected = bounds.first[at]
        if intervals.is_float(bounds.dtype):
            expected = f"{expected:.8g} to {bounds.second[at]:.8g}"
        raise AssertionError(
            f"{label}: {len(wrong)} of {result.size} elements are wrong; "
            f"the first, at {at}, is {result[at]} and not {expected}"
        )
