"""Operators that update, group or select: what serving and training need beside products."""

import raddle as rd


@rd.operator
def paged_append(cache, new, slot):
    """Compile it with in_place=("cache",). A slot of -1 is padding."""
    t, f = rd.indices("t f")
    return cache.at[slot[t], f].set(new[t, f], unique=True)


@rd.operator
def embedding_gradient(gradient, token, *, vocabulary=128256):
    t, f = rd.indices("t f")
    zeros = rd.zeros((vocabulary, gradient.shape[1]), gradient.dtype)
    return zeros.at[token[t], f].add(gradient[t, f])


@rd.operator
def kmeans_step(x, centres):
    """Moves each centre to the mean of the points that are nearest to it, if there are any."""
    i, c, d = rd.indices("i c d")
    nearest = rd.argmin(c, rd.sum(d, centres[c, d] ** 2) - 2 * rd.sum(d, x[i, d] * centres[c, d]))
    total = rd.zeros(centres.shape, rd.f32).at[nearest, d].add(x[i, d])
    count = rd.zeros(centres.shape[0], rd.i32).at[nearest].add(1)
    return rd.where(count[c] > 0, total[c, d] / count[c], centres[c, d]).to(x.dtype).axes(c, d)


@rd.operator
def moe_layer(x, logits, gate, up, down, *, top=8):
    """Each token goes through the experts that its `logits` favour. Raddle does the sorting."""
    t, e, n, k, o = rd.indices("t e n k o")
    r = rd.index("r", size=top)
    score, expert = rd.topk(e, logits[t, e], r)
    hidden = rd.silu(rd.sum(k, x[t, k] * gate[expert, n, k])) * rd.sum(
        k, x[t, k] * up[expert, n, k]
    )
    y = rd.sum(n, hidden.to(x.dtype) * down[expert, o, n]).to(x.dtype)
    return rd.sum(r, rd.softmax(r, score) * y).to(x.dtype).axes(t, o)


@rd.operator
def nucleus(logits, p, *, top=50):
    """The `top` likeliest tokens, and their weights until the likelier ones hold more than `p`."""
    b, c = rd.indices("b c")
    r, earlier = rd.index("r", size=top), rd.index("earlier", size=top)
    score, token = rd.topk(c, logits[b, c], r)
    weight = rd.softmax(r, score).axes(b, r)
    before = rd.sum(earlier, weight[b, earlier], where=earlier < r)
    return token.axes(b, r), rd.where(before <= p, weight[b, r], 0).axes(b, r)


@rd.operator
def sample(logits, p, seed, *, top=50):
    """Draws from the nucleus, by a race of exponential times."""
    b, r = rd.indices("b r")
    token, weight = nucleus(logits, p, top=top)
    time = -rd.log1p(-rd.uniform(seed, b, r)) / weight[b, r]
    return token[b, rd.argmin(r, time, where=weight[b, r] > 0)].axes(b)


@rd.operator
def nearest_neighbours(queries, points, *, count=10):
    i, j, d = rd.indices("i j d")
    r = rd.index("r", size=count)
    closeness = 2 * rd.sum(d, queries[i, d] * points[j, d]) - rd.sum(d, points[j, d] ** 2)
    return rd.topk(j, closeness, r)[1].axes(i, r)


@rd.operator
def adam(p, m, v, g, rate, step, *, b1=0.9, b2=0.95, eps=1e-8):
    """Compile it with in_place={"p": 0, "m": 1, "v": 2}."""
    i = rd.index("i")
    mean, square = b1 * m[i] + (1 - b1) * g[i], b2 * v[i] + (1 - b2) * g[i] ** 2
    change = mean / (1 - b1**step) / (rd.sqrt(square / (1 - b2**step)) + eps)
    return (p[i] - rate * change).axes(i), mean.axes(i), square.axes(i)


@rd.operator
def dropout_attention(q, k, v, seed, *, p=0.1):
    """Causal. The gradient draws the same mask again, so none is saved."""
    h, i, j, d, e = rd.indices("h i j d e")
    s = rd.sum(d, q[h, i, d] * k[h, j, d]) / rd.sqrt(d.size)
    kept = rd.where(rd.uniform(seed, h, i, j) >= p, rd.softmax(j, s, where=j <= i), 0)
    return (rd.sum(j, kept * v[h, j, e]) / (1 - p)).to(q.dtype).axes(h, i, e)
