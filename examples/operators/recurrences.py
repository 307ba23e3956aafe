"""Layers that are written token by token. Raddle derives their chunked kernels.

Tensors are [batch, time, head, feature]. Each layer takes a state and returns the next, so
compiled for one token it is its own decoding step. `g` is the logarithm of a decay.
"""

import raddle as rd


@rd.operator
def cumulative_sum(x):
    b, t = rd.indices("b t")
    return rd.cumsum(t, x[b, t]).to(x.dtype).axes(b, t)


@rd.operator
def rg_lru(x, recurrence_gate, input_gate, rate, state):
    b, t, f = rd.indices("b t f")
    log_a = -8 * rd.softplus(rate[f]) * rd.sigmoid(recurrence_gate[b, t, f])
    new = rd.sqrt(-rd.expm1(2 * log_a)) * rd.sigmoid(input_gate[b, t, f]) * x[b, t, f]
    s = rd.scan(t, lambda s: rd.exp(log_a) * s + new, state[b, f])
    return s.to(x.dtype).axes(b, t, f), s.final.axes(b, f)


@rd.operator
def linear_attention(q, k, v, state):
    b, t, h, d, e = rd.indices("b t h d e")
    s = rd.scan(t, lambda s: s + k[b, t, h, d] * v[b, t, h, e], state[b, h, e, d])
    return rd.sum(d, q[b, t, h, d] * s).to(v.dtype).axes(b, t, h, e), s.final.axes(b, h, e, d)


@rd.operator
def mamba2(q, k, v, dt, rate, state):
    b, t, h, d, e = rd.indices("b t h d e")
    new = dt[b, t, h] * k[b, t, h, d] * v[b, t, h, e]
    s = rd.scan(t, lambda s: rd.exp(dt[b, t, h] * rate[h]) * s + new, state[b, h, e, d])
    return rd.sum(d, q[b, t, h, d] * s).to(v.dtype).axes(b, t, h, e), s.final.axes(b, h, e, d)


@rd.operator
def gated_linear_attention(q, k, v, g, state):
    b, t, h, d, e = rd.indices("b t h d e")
    new = k[b, t, h, d] * v[b, t, h, e]
    s = rd.scan(t, lambda s: rd.exp(g[b, t, h, d]) * s + new, state[b, h, e, d])
    return rd.sum(d, q[b, t, h, d] * s).to(v.dtype).axes(b, t, h, e), s.final.axes(b, h, e, d)


@rd.operator
def gated_deltanet(q, k, v, g, beta, state):
    b, t, h, d, e = rd.indices("b t h d e")

    def step(s):
        s = rd.exp(g[b, t, h]) * s
        return s + beta[b, t, h] * k[b, t, h, d] * (v[b, t, h, e] - rd.sum(d, k[b, t, h, d] * s))

    s = rd.scan(t, step, state[b, h, e, d])
    return rd.sum(d, q[b, t, h, d] * s).to(v.dtype).axes(b, t, h, e), s.final.axes(b, h, e, d)


@rd.operator
def kimi_delta_attention(q, k, v, g, beta, state):
    b, t, h, d, e = rd.indices("b t h d e")

    def step(s):
        s = rd.exp(g[b, t, h, d]) * s
        return s + beta[b, t, h] * k[b, t, h, d] * (v[b, t, h, e] - rd.sum(d, k[b, t, h, d] * s))

    s = rd.scan(t, step, state[b, h, e, d])
    return rd.sum(d, q[b, t, h, d] * s).to(v.dtype).axes(b, t, h, e), s.final.axes(b, h, e, d)


@rd.operator
def packed_deltanet(q, k, v, g, beta, start, pool, slot):
    """Sequence n has the tokens from start[n] on. Compile it with in_place=("pool",)."""
    t, h, d, e = rd.index("t", size=q.shape[0]), *rd.indices("h d e")
    n = rd.index("n", size=slot.shape[0])
    p, is_token = start[n] + t, start[n] + t < start[n + 1]

    def step(s):
        s = rd.exp(g[p, h]) * s
        return s + beta[p, h] * k[p, h, d] * (v[p, h, e] - rd.sum(d, k[p, h, d] * s))

    s = rd.scan(t, step, pool[slot[n], h, e, d], where=is_token)
    y = rd.zeros(v.shape, v.dtype).at[p, h, e].set(rd.sum(d, q[p, h, d] * s), is_token, unique=True)
    return y, pool.at[slot[n], h, e, d].set(s.final, unique=True)


@rd.operator
def rwkv7(r, k, v, decay, a, gain, state):
    b, t, h, d, e = rd.indices("b t h d e")

    def step(s):
        removed = rd.sum(d, a[b, t, h, d] * s) * gain[b, t, h, d]
        return decay[b, t, h, d] * s + removed + k[b, t, h, d] * v[b, t, h, e]

    s = rd.scan(t, step, state[b, h, e, d])
    return rd.sum(d, r[b, t, h, d] * s).to(v.dtype).axes(b, t, h, e), s.final.axes(b, h, e, d)


@rd.operator
def mlstm(q, k, v, f, i, m0, c0, z0):
    b, t, h, d, e = rd.indices("b t h d e")

    def step(m, c, z):
        top = rd.maximum(m + f[b, t, h], i[b, t, h])
        keep, add = rd.exp(m + f[b, t, h] - top), rd.exp(i[b, t, h] - top) * k[b, t, h, d]
        return top, keep * c + add * v[b, t, h, e], keep * z + add

    m, c, z = rd.scan(t, step, (m0[b, h], c0[b, h, e, d], z0[b, h, d]))
    y = rd.sum(d, q[b, t, h, d] * c) / rd.maximum(abs(rd.sum(d, q[b, t, h, d] * z)), rd.exp(-m))
    last = m.final.axes(b, h), c.final.axes(b, h, e, d), z.final.axes(b, h, d)
    return y.to(v.dtype).axes(b, t, h, e), *last


@rd.operator
def forgetting_attention(q, k, v, g):
    b, i, j, h, d, e = rd.indices("b i j h d e")
    x = rd.sum(d, q[b, i, h, d] * k[b, j, h, d]) / rd.sqrt(d.size)
    bias = rd.cumsum(j, g[b, j, h], where=j <= i, reverse=True).before
    y = rd.sum(j, rd.softmax(j, x + bias, where=j <= i) * v[b, j, h, e])
    return y.to(v.dtype).axes(b, i, h, e)


@rd.operator
def stick_breaking_attention(q, k, v):
    b, i, j, h, d, e = rd.indices("b i j h d e")
    x = rd.sum(d, q[b, i, h, d] * k[b, j, h, d]) / rd.sqrt(d.size)
    y = rd.scan(j, lambda y: y + rd.sigmoid(x) * (v[b, j, h, e] - y), where=j < i)
    return y.final.to(v.dtype).axes(b, i, h, e)
