"""Attention with other masks, scores and weights, over [batch, head, position, feature].

The keys may have fewer heads than the queries, which then share them in groups. The values may have
another number of features than the keys.
"""

import raddle as rd


class Attention:
    """The parts that all the variants share."""

    def __init__(self, q, k, v):
        b, h, i, j, d, e = rd.indices("b h i j d e")
        shared = h // (q.shape[1] // k.shape[1])
        self.b, self.h, self.i, self.j, self.e = b, h, i, j, e
        self.score = rd.sum(d, q[b, h, i, d] * k[b, shared, j, d]) / rd.sqrt(d.size)
        self.value = v[b, shared, j, e]
        # How far the key lies before the query, if the last query lines up with the last key.
        self.distance = i + j.size - i.size - j
        self.seen = self.distance >= 0

    def mix(self, weight):
        out = rd.sum(self.j, weight * self.value)
        return out.to(self.value.dtype).axes(self.b, self.h, self.i, self.e)


@rd.operator
def grouped(q, k, v):
    """Nothing but the groups."""
    a = Attention(q, k, v)
    return a.mix(rd.softmax(a.j, a.score, where=a.seen))


@rd.operator
def windowed(q, k, v, window):
    """A query sees only the latest `window` keys."""
    a = Attention(q, k, v)
    return a.mix(rd.softmax(a.j, a.score, where=a.seen & (a.distance < window)))


@rd.operator
def soft_capped(q, k, v, *, cap=30.0):
    """Scores bend towards ±cap."""
    a = Attention(q, k, v)
    return a.mix(rd.softmax(a.j, cap * rd.tanh(a.score / cap), where=a.seen))


@rd.operator
def alibi(q, k, v, slope):
    """Scores fall with distance, at each head's own slope."""
    a = Attention(q, k, v)
    return a.mix(rd.softmax(a.j, a.score - slope[a.h] * a.distance, where=a.seen))


@rd.operator
def biased(q, k, v, bias):
    """A tensor is added to the scores."""
    a = Attention(q, k, v)
    return a.mix(rd.softmax(a.j, a.score + bias[a.h, a.i, a.j], where=a.seen))


@rd.operator
def with_sinks(q, k, v, sink):
    """Each head has one more score, which takes weight and has no value."""
    a = Attention(q, k, v)
    top = rd.maximum(rd.max(a.j, a.score, where=a.seen), sink[a.h])
    weight = rd.where(a.seen, rd.exp(a.score - top), 0)
    return a.mix(weight / (rd.sum(a.j, weight) + rd.exp(sink[a.h] - top)))


@rd.operator
def sigmoid_weighted(q, k, v):
    """Weights need not sum to 1."""
    a = Attention(q, k, v)
    return a.mix(rd.where(a.seen, rd.sigmoid(a.score - rd.log(a.j.size)), 0))


@rd.operator
def packed(q, k, v, document):
    """Several documents share a sequence, and a token sees only its own."""
    a = Attention(q, k, v)
    same = document[a.b, a.i] == document[a.b, a.j]
    return a.mix(rd.softmax(a.j, a.score, where=a.seen & same))


@rd.operator
def by_offsets(q, k, v, offsets):
    """The documents of a sequence start at `offsets`, as with `cu_seqlens`."""
    a, n = Attention(q, k, v), rd.index("n")
    start = rd.max(n, offsets[a.b, n], where=offsets[a.b, n] <= a.i)
    return a.mix(rd.softmax(a.j, a.score, where=a.seen & (start <= a.j)))


@rd.operator
def by_blocks(q, k, v, keep, *, block=128):
    """A table says which blocks of keys each block of queries sees."""
    a = Attention(q, k, v)
    return a.mix(rd.softmax(a.j, a.score, where=a.seen & (keep[a.i // block, a.j // block] != 0)))


@rd.operator
def two_sided(q, k, v, *, reach=512):
    """A query sees the keys within `reach`, on both sides."""
    a = Attention(q, k, v)
    return a.mix(rd.softmax(a.j, a.score, where=rd.abs(a.distance) <= reach))


@rd.operator
def streaming(q, k, v, *, window=1024, first=4):
    """A query sees the latest keys, and the first few."""
    a = Attention(q, k, v)
    return a.mix(rd.softmax(a.j, a.score, where=a.seen & ((a.distance < window) | (a.j < first))))


@rd.operator
def chunked(q, k, v, *, chunk=1024):
    """A query sees only its own chunk."""
    a = Attention(q, k, v)
    return a.mix(rd.softmax(a.j, a.score, where=a.seen & (a.i // chunk == a.j // chunk)))


@rd.operator
def neighbourhood(q, k, v, *, side=128, reach=6):
    """The tokens are an image's pixels in rows of `side`, and each sees a square about itself."""
    a = Attention(q, k, v)
    down, across = a.i // side - a.j // side, a.i % side - a.j % side
    near = (rd.abs(down) <= reach) & (rd.abs(across) <= reach)
    return a.mix(rd.softmax(a.j, a.score, where=near))
