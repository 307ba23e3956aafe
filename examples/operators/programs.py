"""Whole models, each as one operator. Weights are stored as [out, in]."""

import raddle as rd

HEAD = 128


def rms_norm(x, gain):
    b, t, k = rd.indices("b t k")
    normed = x[b, t, k] * rd.rsqrt(rd.mean(k, x[b, t, k] ** 2) + 1e-5)
    return (normed * gain[k]).to(x.dtype).axes(b, t, k)


def linear(x, w):
    b, t, n, k = rd.indices("b t n k")
    return rd.sum(k, x[b, t, k] * w[n, k]).to(x.dtype).axes(b, t, n)


def attention(q, k, v):
    """Causal, with the heads side by side along the last axis."""
    b, i, j = rd.indices("b i j")
    h = rd.index("h", size=q.shape[2] // HEAD)
    d, e = rd.index("d", size=HEAD), rd.index("e", size=HEAD)
    s = rd.sum(d, q[b, i, h * HEAD + d] * k[b, j, h * HEAD + d]) / rd.sqrt(HEAD)
    heads = rd.sum(j, rd.softmax(j, s, where=j <= i) * v[b, j, h * HEAD + e])
    return heads.to(q.dtype).axes(b, i, (h, e))


@rd.operator
def block(x, first, q, k, v, mix, second, gate, up, down):
    """A decoder's, with no position embedding."""
    b, t, n, f = rd.indices("b t n f")
    y = rms_norm(x, first)
    mixed = linear(attention(linear(y, q), linear(y, k), linear(y, v)), mix)
    x = (x[b, t, n] + mixed[b, t, n]).to(x.dtype).axes(b, t, n)
    y = rms_norm(x, second)
    hidden = rd.silu(linear(y, gate)[b, t, f]) * linear(y, up)[b, t, f]
    update = linear(hidden.to(x.dtype).axes(b, t, f), down)
    return (x[b, t, n] + update[b, t, n]).to(x.dtype).axes(b, t, n)


@rd.operator
def llama(x, *weights):
    """Takes the nine weights of each block."""
    for first in range(0, len(weights), 9):
        x = block(x, *weights[first : first + 9])
    return x


def window(x, taps, stride):
    """Indices over the positions of a filter, and the rows and columns under it."""
    y, z = (rd.index(name, size=(x.shape[1] - 1) // stride + 1) for name in "yz")
    r, s = (rd.index(name, size=taps) for name in "rs")
    return y, z, r, s, stride * y + r - taps // 2, stride * z + s - taps // 2


def convolve(x, w, bias, stride=1):
    """x[N, H, W, C] with w[O, R, S, C]. Batch norm is folded into the weights and the bias."""
    n, o, c = rd.indices("n o c")
    y, z, r, s, row, column = window(x, w.shape[1], stride)
    return (rd.sum((r, s, c), x[n, row, column, c] * w[o, r, s, c]) + bias[o]).axes(n, y, z, o)


def activate(dtype, *terms):
    at = rd.indices("n y z c")
    return rd.relu(sum(term[*at] for term in terms)).to(dtype).axes(*at)


@rd.operator
def resnet18(images, *weights):
    """Takes each convolution's weights and bias, and then the classifier's."""
    n, c, o = rd.indices("n c o")
    dtype, layers = images.dtype, iter(zip(weights[::2], weights[1::2], strict=True))
    x = activate(dtype, convolve(images, *next(layers), stride=2))
    # After a ReLU, padding with 0 changes no maximum.
    y, z, r, s, row, column = window(x, 3, stride=2)
    x = rd.max((r, s), x[n, row, column, c]).to(dtype).axes(n, y, z, c)
    for stride in (1, 1, 2, 1, 2, 1, 2, 1):
        inner = activate(dtype, convolve(x, *next(layers), stride))
        path = convolve(inner, *next(layers))
        x = activate(dtype, path, convolve(x, *next(layers), stride) if stride > 1 else x)
    (w, bias), (y, z, c) = next(layers), rd.indices("y z c")
    pooled = rd.mean((y, z), x[n, y, z, c]).to(dtype)
    return (rd.sum(c, pooled * w[o, c]) + bias[o]).to(dtype).axes(n, o)
