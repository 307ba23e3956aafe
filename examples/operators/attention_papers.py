"""Attention as recent papers vary it. Tensors are [head, position, feature] unless stated."""

import raddle as rd
from raddle.values import Value


def scores(q: Value, k: Value, d: Value) -> Value:
    return rd.sum(d, q * k) / rd.sqrt(d.size)


@rd.operator
def scalable_softmax(q, k, v, scale):
    """SSMax: a row's scores grow with the logarithm of its length."""
    h, i, j, d, e = rd.indices("h i j d e")
    s = scores(q[h, i, d], k[h, j, d], d) * scale[h] * rd.log(i + 1.0)
    return rd.sum(j, rd.softmax(j, s, where=j <= i) * v[h, j, e]).to(q.dtype).axes(h, i, e)


@rd.operator
def gated_normalized(q, k, v, gate):
    """Queries and keys of unit RMS, and a sigmoid gate on the result."""
    h, i, j, d, e = rd.indices("h i j d e")

    def unit(x):
        return x * rd.rsqrt(rd.mean(d, x * x) + 1e-6)

    p = rd.softmax(j, scores(unit(q[h, i, d]), unit(k[h, j, d]), d), where=j <= i)
    return (rd.sum(j, p * v[h, j, e]) * rd.sigmoid(gate[h, i, e])).to(q.dtype).axes(h, i, e)


@rd.operator
def block_diffusion(q, k, v, *, block=32):
    """BD3-LM: a noisy copy of the text sees its own block, and the clean blocks before it."""
    h, i, j, d, e = rd.indices("h i j d e")
    half = q.shape[1] // 2
    row, column = (rd.where(t < half, t, t - half) // block for t in (i, j))
    noisy = ((j < half) & (row == column)) | ((j >= half) & (column < row))
    seen = rd.where(i < half, noisy, (j >= half) & (column <= row))
    p = rd.softmax(j, scores(q[h, i, d], k[h, j, d], d), where=seen)
    return rd.sum(j, p * v[h, j, e]).to(q.dtype).axes(h, i, e)


@rd.operator
def sliding_tiles(q, k, v, *, tile=256, side=8):
    """STA: tokens stand tile by tile, and a tile of a video sees the 3 x 3 x 3 around it."""
    h, i, j, d, e = rd.indices("h i j d e")
    a, b = i // tile, j // tile
    near = abs(a // side**2 - b // side**2) <= 1
    near &= (abs(a // side % side - b // side % side) <= 1) & (abs(a % side - b % side) <= 1)
    p = rd.softmax(j, scores(q[h, i, d], k[h, j, d], d), where=near)
    return rd.sum(j, p * v[h, j, e]).to(q.dtype).axes(h, i, e)


@rd.operator
def dilated(q, k, v, *, rate=4, segment=8192):
    """LongNet: within its segment, a query sees the earlier keys of its own residue."""
    h, i, j, d, e = rd.indices("h i j d e")
    seen = (i // segment == j // segment) & ((i - j) % rate == 0) & (j <= i)
    p = rd.softmax(j, scores(q[h, i, d], k[h, j, d], d), where=seen)
    return rd.sum(j, p * v[h, j, e]).to(q.dtype).axes(h, i, e)


@rd.operator
def prefix_lm(q, k, v, prefix):
    """PaliGemma: the image and the prompt are seen whole, and the rest causally."""
    h, i, j, d, e = rd.indices("h i j d e")
    p = rd.softmax(j, scores(q[h, i, d], k[h, j, d], d), where=(j < prefix[h]) | (j <= i))
    return rd.sum(j, p * v[h, j, e]).to(q.dtype).axes(h, i, e)


@rd.operator
def pointwise(q, k, v):
    """HSTU: SiLU in place of the softmax."""
    h, i, j, d, e = rd.indices("h i j d e")
    weight = rd.silu(scores(q[h, i, d], k[h, j, d], d)) / j.size
    return rd.sum(j, weight * v[h, j, e], where=j <= i).to(q.dtype).axes(h, i, e)


@rd.operator
def exponential_values(q, k, v):
    """LASER: attention over exp(v), and then its logarithm."""
    h, i, j, d, e = rd.indices("h i j d e")
    top = rd.max(j, v[h, j, e])
    p = rd.softmax(j, scores(q[h, i, d], k[h, j, d], d), where=j <= i)
    return (rd.log(rd.sum(j, p * rd.exp(v[h, j, e] - top))) + top).to(q.dtype).axes(h, i, e)


@rd.operator
def relu_linear(q, k, v):
    """SANA: linear attention with ReLU features, written as a quadratic one."""
    h, i, j, d, e = rd.indices("h i j d e")
    s = rd.sum(d, rd.relu(q[h, i, d]) * rd.relu(k[h, j, d]))
    return (rd.sum(j, s * v[h, j, e]) / (rd.sum(j, s) + 1e-6)).to(q.dtype).axes(h, i, e)


@rd.operator
def block_affinity(q, k, *, block=512):
    """MoBA's gate: each query against the mean key of each block."""
    h, i, d = rd.indices("h i d")
    n, r = rd.index("n", size=k.shape[1] // block), rd.index("r", size=block)
    return rd.sum(d, q[h, i, d] * rd.mean(r, k[h, n * block + r, d])).axes(h, i, n)


@rd.operator
def key_votes(q, k):
    """SnapKV: the weight that each key gets from the last few queries."""
    h, i, j, d = rd.indices("h i j d")
    return rd.sum(i, rd.softmax(j, scores(q[h, i, d], k[h, j, d], d))).axes(h, j)
