"""Rewrites any operator into an equal spelling, by identities that a seed picks."""

import functools
import math
import random

import raddle as rd
from raddle import notation
from raddle.values import Tensor, Value, ordered


def log2(x):
    """The exponent of a constant power of two, or None."""
    is_power = x.op == "constant" and x.attr > 0 and x.attr.bit_count() == 1
    return x.attr.bit_length() - 1 if is_power else None


def at_most(a, b):
    return [b >= a, ~(a > b), a < b + 1, a - b <= 0, b - a > -1, rd.maximum(a, b) == b]


def equal(a, b):
    return [b == a, ~(a != b), a - b == 0, (a <= b) & (b <= a), abs(a - b) < 1]


# From the kind of a node's last operand and its op, to other ways to write it.
IDENTITIES = {
    ("int", "le"): at_most,
    ("int", "ge"): lambda a, b: at_most(b, a),
    ("int", "lt"): lambda a, b: at_most(a + 1, b),
    ("int", "gt"): lambda a, b: at_most(b + 1, a),
    ("int", "eq"): equal,
    ("int", "ne"): lambda a, b: [~same for same in equal(a, b)],
    ("int", "add"): lambda a, b: [b + a, a - (-b)],
    ("int", "sub"): lambda a, b: [-b + a, -(b - a)],
    ("int", "mul"): lambda a, b: [b * a, *([a << log2(b)] if log2(b) else [])],
    ("int", "floordiv"): lambda a, b: [a >> log2(b)] if log2(b) else [],
    ("int", "mod"): lambda a, b: [a - a // b * b, *([a & (b.attr - 1)] if log2(b) else [])],
    ("int", "abs"): lambda a: [rd.maximum(a, -a), rd.where(a < 0, -a, a)],
    ("int", "maximum"): lambda a, b: [rd.maximum(b, a), rd.where(a < b, b, a)],
    ("int", "minimum"): lambda a, b: [rd.minimum(b, a), rd.where(a < b, a, b)],
    ("bool", "and"): lambda p, q: [q & p, ~(~p | ~q), rd.where(p, q, False)],
    ("bool", "or"): lambda p, q: [q | p, ~(~p & ~q), rd.where(p, True, q)],
    ("float", "add"): lambda a, b: [b + a, a - (-b)],
    ("float", "sub"): lambda a, b: [-b + a, -(b - a)],
    ("float", "mul"): lambda a, b: [b * a],
    ("float", "div"): lambda a, b: [a * (1 / b), b**-1 * a],
    ("float", "neg"): lambda a: [-1 * a, 0 - a],
    ("float", "sqrt"): lambda a: [a**0.5],
    ("float", "rsqrt"): lambda a: [1 / rd.sqrt(a), a**-0.5],
    ("float", "exp"): lambda a: [rd.exp2(a * math.log2(math.e))],
    ("float", "log"): lambda a: [rd.log2(a) * math.log(2)],
    ("float", "abs"): lambda a: [rd.maximum(a, -a)],
    ("float", "relu"): lambda a, zero: [rd.maximum(zero, a), rd.where(a < 0, zero, a)],
    ("float", "where"): lambda c, a, b: [rd.where(~c, b, a)],
}


class Respeller:
    def __init__(self, seed, share):
        self.random, self.share = random.Random(seed), share
        self.done = {}
        #: Each rewrite, as the op and the number of its new form.
        self.log = []

    def rewrite(self, node):
        if node.op in ("parameter", "index", "size", "constant"):
            return node
        if node.serial not in self.done:
            self.done[node.serial] = self.choose(node, *map(self.rewrite, node.args))
        return self.done[node.serial]

    def choose(self, node, *operands):
        if isinstance(node, Tensor):
            return Tensor(node.op, operands, node.dtype, node.extents, node.name)
        if node.op == "reduce":
            same, *others = self.reductions(node.attr)
        else:
            same = Value(node.op, operands, node.dtype, node.attr)
            identity = IDENTITIES.get((operands[-1].dtype.kind, node.op))
            others = identity(*operands) if identity else []
        if not others or self.random.random() >= self.share:
            return same
        number = self.random.randrange(len(others))
        self.log.append((node.op, number))
        return others[number]

    def reductions(self, old):
        """The reduction itself comes first."""
        term, mask = self.rewrite(old.term), old.mask is not None and self.rewrite(old.mask)
        mask = None if mask is False else mask
        reduce = functools.partial(notation.reduce, operands=old.operands, any_order=old.any_order)
        forms = [reduce(old.kind, old.indices, term, mask)]
        if term.dtype.kind != "float":
            return forms
        if old.kind in ("sum", "max", "min"):
            free = ordered(forms[0].free)[::-1]
            forms.append(forms[0].axes(*free)[free])
        if mask is not None and old.kind in ("sum", "max", "min"):
            neutral = {"sum": 0, "max": -rd.inf, "min": rd.inf}[old.kind]
            forms.append(reduce(old.kind, old.indices, rd.where(mask, term, neutral), None))
        if len(old.indices) > 1:
            forms.append(reduce(old.kind, old.indices[::-1], term, mask))
        if old.kind != "sum":
            opposite = old.kind[:-3] + ("min" if old.kind.endswith("max") else "max")
            mirrored = reduce(opposite, old.indices, -term, mask)
            forms.append(mirrored if old.kind.startswith("arg") else -mirrored)
        return forms


def respell(operator, constants, seed, share=0.5):
    """An equal operator, and a list that names its rewrites once it has been traced."""
    log = []

    @functools.wraps(operator, updated=())
    def respelled(*arguments):
        respeller = Respeller(seed, share)
        results = operator(*arguments, **constants)
        if isinstance(results, tuple):
            results = tuple(map(respeller.rewrite, results))
        else:
            results = respeller.rewrite(results)
        log[:] = respeller.log
        return results

    return rd.operator(respelled), log
