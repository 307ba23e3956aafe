"""Random specs with updates, selections and random numbers.

Their floats are small whole numbers, so no order of evaluation rounds, and ties are common. The
kernels must then give exactly what the reference does.
"""

import collections

import numpy as np
from random_case import Case
from spec_writer import Writer, kind_of


class UpdateWriter(Writer):
    def key(self, index, scope):
        """A subscript for an axis as long as `index`."""
        size, some = self.sizes[index], self.some(scope)[:2]
        return self.call(
            lambda: index,
            lambda: self.read("i32", some, points_into=size),
            lambda: self.read("i32", some, points_into=size),
            lambda: self.value("int", some, 1),
            lambda: f"{self.pick(*scope)} {self.pick('+ 1', '// 2', '% 3', '* 2')}",
        )

    def update(self, kind, axes, depth):
        """A tensor whose axes are as long as the indices in `axes`."""
        dtype = self.pick(*(("f32", self.usual) if kind == "float" else ("i32", "i64", "i8")))
        shape = tuple(self.sizes[x] for x in axes)
        tensor = self.call(
            *[lambda: self.parameter(dtype, shape)] * 2,
            lambda: f"rd.zeros(({', '.join(f'{x}.size' for x in axes)},), rd.{dtype})",
            lambda: f"{self.value(kind, axes, depth - 1)}.to(rd.{dtype}).axes({', '.join(axes)})",
        )
        for _ in range(self.pick(1, 1, 1, 2)):
            scope = self.some(self.names)[:3]
            place = ", ".join(self.key(x, scope) for x in axes)
            value = self.value(kind, scope, depth - 1)
            how = self.pick("set", "add", "add", "max", "min")
            tensor += f".at[{place}].{how}({value}{self.mask(scope, depth - 2)})"
        self.body.append(f"t{len(self.body)} = {tensor}")
        return f"t{len(self.body) - 1}"

    def updated(self, kind, scope, depth):
        axes = self.some(scope or self.names)[:2]
        at = [self.subscript(x, scope) if scope else "1" for x in axes]
        return f"{self.update(kind, axes, depth)}[{', '.join(at)}]"

    def ranked(self, kind, scope, depth):
        """A term of that `kind`, or a position."""
        rank = self.pick(*(scope or self.names))
        index, inner = self.over(scope.replace(rank, ""))
        if not scope or index == rank:
            return self.updated(kind, scope, depth)
        is_position = kind == "int" and self.chance(0.7)
        term = self.value(self.pick("float", "int") if is_position else kind, inner, depth - 1)
        if is_position and self.sizes[rank] == self.sizes[index]:
            return f"rd.argsort({index}, {term}, {rank})"
        top = f"rd.topk({index}, {term}, {rank}{self.mask(inner, depth - 2)})"
        return f"{top}[1]" if is_position else f"rd.maximum({top}[0], -9)"

    def floating(self, scope, depth):
        if depth <= 0:
            return self.read(self.pick(self.usual, "f32"), self.some(scope, least=0)[:3])

        def a():
            return self.value("float", scope, depth - 1)

        def routed():
            index, inner = self.over(scope)
            rows, own = inner[:-1][:1], inner[:-1][1:] + index
            key = self.read("i32", rows, points_into=3)
            matrix = self.parameter(self.usual, (3, *(self.sizes[x] for x in own)))
            factor = self.read(self.usual, rows + index)
            return f"rd.sum({index}, {factor} * {matrix}[{key}, {', '.join(own)}])"

        return self.call(
            lambda: f"{a()} {self.pick('+', '-')} {self.value('float', scope, 0)}",
            lambda: f"rd.where({self.value('bool', scope, depth - 2)}, {a()}, 0)",
            lambda: f"rd.where(rd.uniform(7, {self.pick(*(scope or '0'))}) < 0.3, 0, {a()})",
            routed,
            *[lambda: self.updated("float", scope, depth)] * 2,
            *[lambda: self.ranked("float", scope, depth)] * 2,
        )

    def integer(self, scope, depth):
        if depth <= 0:
            return super().integer(scope, depth)
        return self.call(
            lambda: f"{self.value('int', scope, depth - 1)} + {self.value('int', scope, 0)}",
            lambda: f"rd.random_bits({self.value('int', '', 0)}, {', '.join(scope)}) % 11",
            lambda: self.reduction("argmax", "float", scope, depth)[0],
            lambda: self.updated("int", scope, depth),
            *[lambda: self.ranked("int", scope, depth)] * 2,
        )

    def result(self):
        axes, kind = self.some(self.names)[:2], self.pick("float", "float", "int")
        if self.chance(0.5):
            return self.update(kind, axes, self.pick(1, 2))
        return f"{self.value(kind, axes, self.pick(1, 2, 2))}.axes({', '.join(axes)})"


class UpdateCase(Case):
    writer = UpdateWriter

    def draw(self, parameter, sizes, data):
        array = super().draw(parameter, sizes, data)
        if kind_of(parameter.dtype) == "float":
            return np.array(np.round(array.astype(float))).astype(array.dtype)
        if parameter.points_into is not None and self.rng.random() < 0.3:
            # One key is popular.
            return np.where(self.rng.random(array.shape) < 0.8, 1, array).astype(array.dtype)
        return array

    def choose_in_place(self):
        """Some results that fit an argument, whether or not they are made from it."""
        free, chosen = list(enumerate(self.operator.result_types(*self.types))), {}
        for parameter, type_ in zip(self.spec.parameters, self.types, strict=True):
            fitting = [pair for pair in free if pair[1] == type_]
            if fitting and self.rng.random() < 0.7:
                free.remove(fitting[0])
                chosen[parameter.name] = fitting[0][0]
        return chosen

    def check(self):
        in_place = self.choose_in_place()
        compiled = self.operator.compile(
            *self.types, typical=self.typical, in_place=in_place, **self.options
        )
        counts = collections.Counter()
        for style, _ in self.styles:
            sizes = self.pick_sizes(style)
            arguments = [
                self.argument(x, sizes, "aligned" if x.name in in_place else style)
                for x in self.spec.parameters
            ]
            expected = self.operator.reference(*arguments)
            results = compiled.simulate(*arguments, seed=self.seed, sm_count=3)
            for number, (result, exact) in enumerate(zip(results, expected, strict=True)):
                np.testing.assert_array_equal(
                    result.astype(exact.dtype),
                    exact.astype(result.dtype).astype(exact.dtype),
                    f"result {number} at {sizes}, with in_place={in_place}",
                )
                counts.update(elements=result.size, tight=result.size)
        return counts
