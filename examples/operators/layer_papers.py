"""Layers and losses from recent papers."""

import raddle as rd


@rd.operator
def dynamic_tanh_linear(x, alpha, gain, w):
    """DyT in place of a norm, before a product."""
    m, n, k = rd.indices("m n k")
    return rd.sum(k, rd.tanh(alpha * x[m, k]) * gain[k] * w[n, k]).to(x.dtype).axes(m, n)


@rd.operator
def adaptive_norm(x, shift, scale):
    """DiT's adaLN: each sample has its own shift and scale."""
    b, t, c = rd.indices("b t c")
    centred = x[b, t, c] - rd.mean(c, x[b, t, c])
    normed = centred * rd.rsqrt(rd.mean(c, centred**2) + 1e-6)
    return (normed * (1 + scale[b, c]) + shift[b, c]).to(x.dtype).axes(b, t, c)


@rd.operator
def hyper_connection(streams, mix, branch, weight):
    """mHC: each token mixes its residual streams, and adds a layer's output to each."""
    t, a, b, c = rd.indices("t a b c")
    mixed = rd.sum(b, mix[t, a, b] * streams[t, b, c])
    return (mixed + weight[t, a] * branch[t, c]).to(streams.dtype).axes(t, a, c)


@rd.operator
def response_norm(x, gain, bias):
    """ConvNeXt V2's GRN: a channel's energy over the image, relative to that of all."""
    n, y, z, c = rd.indices("n y z c")
    energy = rd.sqrt(rd.sum((y, z), x[n, y, z, c] ** 2))
    relative = energy / (rd.mean(c, energy) + 1e-6)
    return (x[n, y, z, c] * (1 + gain[c] * relative) + bias[c]).to(x.dtype).axes(n, y, z, c)


@rd.operator
def clamped_swiglu(x, w, bias, *, limit=7.0):
    """gpt-oss: the rows of one weight alternate between the gate and the linear part."""
    m, k = rd.indices("m k")
    n = rd.index("n", size=w.shape[0] // 2)
    gate, up = (
        rd.minimum(rd.sum(k, x[m, k] * w[2 * n + odd, k]) + bias[2 * n + odd], limit)
        for odd in (0, 1)
    )
    return (gate * rd.sigmoid(1.702 * gate) * (rd.maximum(up, -limit) + 1)).to(x.dtype).axes(m, n)


@rd.operator
def rotate_and_quantize(x, hadamard):
    """QuaRot: a Hadamard transform of each group of channels, then int8 with a row's scale."""
    t, c, r = rd.index("t"), rd.index("c", size=x.shape[1]), rd.index("r")
    group = hadamard.shape[0]
    y = rd.sum(r, x[t, c // group * group + r] * hadamard[c % group, r])
    scale = rd.max(c, abs(y)) / 127
    return rd.round(y / scale).to(rd.i8).axes(t, c), scale.axes(t)


@rd.operator
def token_shift(x, mix):
    """RWKV-7: six blends of each token with the one before it."""
    b, c, n = rd.indices("b c n")
    t = rd.index("t", size=x.shape[1])
    return (x[b, t, c] + (x[b, t - 1, c] - x[b, t, c]) * mix[n, c]).to(x.dtype).axes(n, b, t, c)


@rd.operator
def reverse_kl(student, teacher):
    """The loss of on-policy distillation, from two sets of logits."""
    t, v = rd.indices("t v")
    p, q = (x[t, v] - rd.logsumexp(v, x[t, v]) for x in (student, teacher))
    return rd.sum(v, rd.exp(p) * (p - q)).axes(t)


@rd.operator
def sparse_autoencoder(x, w, bias, threshold):
    """JumpReLU features, and how many of them each token has."""
    t, f, c = rd.indices("t f c")
    a = rd.sum(c, x[t, c] * w[c, f]) + bias[f]
    return rd.where(a > threshold[f], a, 0).to(x.dtype).axes(t, f), rd.sum(
        f, a > threshold[f]
    ).axes(t)
