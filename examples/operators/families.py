"""Operators that people spell in several ways. Those of a family share their first word."""

import raddle as rd


def _normalize_groups(element, gain, bias, channel, groups):
    """`element` takes a channel and a pixel."""
    width = gain.shape[0] // groups
    y, z = rd.indices("y z")
    m = rd.index("m", size=width)
    fellow = element(channel - channel % width + m, y, z)
    centre = rd.mean((m, y, z), fellow)
    spread = rd.rsqrt(rd.mean((m, y, z), (fellow - centre) ** 2) + 1e-5)
    normed = (element(channel, y, z) - centre) * spread
    return (normed * gain[channel] + bias[channel]).to(gain.dtype), y, z


@rd.operator
def groups_channels_first(x, gain, bias, *, groups):
    n, c = rd.indices("n c")
    normed, y, z = _normalize_groups(lambda c, y, z: x[n, c, y, z], gain, bias, c, groups)
    return normed.axes(n, c, y, z)


@rd.operator
def groups_channels_last(x, gain, bias, *, groups):
    n, c = rd.indices("n c")
    normed, y, z = _normalize_groups(lambda c, y, z: x[n, y, z, c], gain, bias, c, groups)
    return normed.axes(n, y, z, c)


@rd.operator
def adapter_apart(x, w, down, up):
    m, n, k, r = rd.indices("m n k r")
    thin = rd.sum(k, x[m, k] * down[r, k])
    return (rd.sum(k, x[m, k] * w[n, k]) + rd.sum(r, thin * up[n, r])).to(x.dtype).axes(m, n)


@rd.operator
def adapter_in_weight(x, w, down, up):
    m, n, k, r = rd.indices("m n k r")
    return rd.sum(k, x[m, k] * (w[n, k] + rd.sum(r, up[n, r] * down[r, k]))).to(x.dtype).axes(m, n)


@rd.operator
def diagonal_by_quotient(x, w):
    """A weight of blocks along its diagonal, as [block, output, input]."""
    m, k = rd.indices("m k")
    blocks, outputs, inputs = w.shape
    n = rd.index("n", size=blocks * outputs)
    term = x[m, n // outputs * inputs + k] * w[n // outputs, n % outputs, k]
    return rd.sum(k, term).to(x.dtype).axes(m, n)


@rd.operator
def diagonal_by_bits(x, w):
    m, k = rd.indices("m k")
    blocks, outputs, inputs = w.shape
    n = rd.index("n", size=blocks * outputs)
    block = n >> (outputs.bit_length() - 1)
    term = x[m, block << (inputs.bit_length() - 1) | k] * w[block, n & (outputs - 1), k]
    return rd.sum(k, term).to(x.dtype).axes(m, n)


@rd.operator
def prefill_from_pages(q, k, v, table, length):
    """The queries are the last tokens of their request, and four heads share each key."""
    b, i, h, d, e = rd.indices("b i h d e")
    page = k.shape[1]
    j = rd.index("j", size=table.shape[1] * page)
    slot = table[b, j // page], j % page, h // 4
    scores = rd.sum(d, q[b, i, h, d] * k[*slot, d]) / rd.sqrt(d.size)
    weights = rd.softmax(j, scores, where=j - i <= length[b] - i.size)
    return rd.sum(j, weights * v[*slot, e]).to(q.dtype).axes(b, i, h, e)


@rd.operator
def listed_blocks(q, k, v, chosen, *, block):
    """Each block of queries sees the blocks of keys in its row of `chosen`."""
    h, i, d, e = rd.indices("h i d e")
    j = rd.index("j", size=chosen.shape[1] * block)
    key = chosen[i // block, j // block] * block + j % block
    scores = rd.sum(d, q[h, i, d] * k[h, key, d]) / rd.sqrt(d.size)
    weights = rd.softmax(j, scores, where=key < k.shape[1])
    return rd.sum(j, weights * v[h, key, e]).to(q.dtype).axes(h, i, e)


@rd.operator
def routed_by_offsets(x, w, token, offsets):
    """Slot s holds the token `token[s]`, and the slots of an expert stand together."""
    s, n, k = rd.indices("s n k")
    e = rd.index("e", size=w.shape[0])
    owns = (offsets[e] <= s) & (s < offsets[e + 1])
    return rd.sum((e, k), x[token[s], k] * w[e, n, k], where=owns).to(x.dtype).axes(s, n)


@rd.operator
def routed_by_blocks(x, w, token, expert, *, block):
    s, n, k = rd.indices("s n k")
    return rd.sum(k, x[token[s], k] * w[expert[s // block], n, k]).to(x.dtype).axes(s, n)


@rd.operator
def pairs_channels_last(a, b):
    """A matrix product for each channel."""
    i, j, k, c = rd.indices("i j k c")
    return rd.sum(k, a[i, k, c] * b[j, k, c]).to(a.dtype).axes(i, j, c)


@rd.operator
def taps_channels_last(x, w):
    """A causal convolution of each channel by itself."""
    b, c, r = rd.indices("b c r")
    t = rd.index("t", size=x.shape[1])
    return rd.sum(r, x[b, t - r, c] * w[c, r]).to(x.dtype).axes(b, t, c)
