"""Products with quantised weights, as checkpoints store them. A layout is only subscripts."""

import raddle as rd


def nibble(word, number):
    return (word >> 4 * number) & 15


@rd.operator
def gptq(x, qweight, qzeros, scales, *, group=128):
    """Words of eight inputs. The zeros are packed along the outputs, and stored less 1."""
    m, n, k = rd.indices("m n k")
    zero = nibble(qzeros[k // group, n // 8], n % 8) + 1
    weight = (nibble(qweight[k // 8, n], k % 8) - zero) * scales[k // group, n]
    return rd.sum(k, x[m, k] * weight.to(x.dtype)).to(x.dtype).axes(m, n)


@rd.operator
def gptq_reordered(x, qweight, qzeros, scales, g_idx):
    """The same, where a table gives the group of each input."""
    m, n, k = rd.indices("m n k")
    zero = nibble(qzeros[g_idx[k], n // 8], n % 8) + 1
    weight = (nibble(qweight[k // 8, n], k % 8) - zero) * scales[g_idx[k], n]
    return rd.sum(k, x[m, k] * weight.to(x.dtype)).to(x.dtype).axes(m, n)


@rd.operator
def awq(x, qweight, qzeros, scales, *, group=128):
    """Words of eight outputs, the even ones first."""
    m, n, k = rd.indices("m n k")
    place = n % 8 // 2 + n % 2 * 4
    level = nibble(qweight[k, n // 8], place) - nibble(qzeros[k // group, n // 8], place)
    weight = level * scales[k // group, n]
    return rd.sum(k, x[m, k] * weight.to(x.dtype)).to(x.dtype).axes(m, n)


@rd.operator
def compressed_int4(x, weight_packed, weight_scale, *, group=128):
    """The symmetric int4 of compressed-tensors."""
    m, n, k = rd.indices("m n k")
    weight = (nibble(weight_packed[n, k // 8], k % 8) - 8) * weight_scale[n, k // group]
    return rd.sum(k, x[m, k] * weight).to(x.dtype).axes(m, n)


@rd.operator
def int4(x, w, scale, *, group=128):
    """The same bytes, with `w` declared as `rd.u4`."""
    m, n, k = rd.indices("m n k")
    return rd.sum(k, x[m, k] * ((w[n, k] - 8) * scale[n, k // group])).to(x.dtype).axes(m, n)


@rd.operator
def nf4(x, w, absmax, levels, *, group=64):
    """As bitsandbytes has it: the high nibble comes first, and picks from a table."""
    m, n, k = rd.indices("m n k")
    weight = levels[nibble(w[n, k // 2], 1 - k % 2)] * absmax[n, k // group]
    return rd.sum(k, x[m, k] * weight).to(x.dtype).axes(m, n)


@rd.operator
def mx_weights(x, w, scale):
    """MXFP4 or MXFP8, by the type of `w`, with a scale of `rd.e8m0` for each 32."""
    m, n, k = rd.indices("m n k")
    return rd.sum(k, x[m, k] * (w[n, k] * scale[n, k // 32])).to(x.dtype).axes(m, n)


@rd.operator
def mx_gemm(a, scale_a, b, scale_b):
    """Both factors are in such a format."""
    m, n, k = rd.indices("m n k")
    left, right = a[m, k] * scale_a[m, k // 32], b[n, k] * scale_b[n, k // 32]
    return rd.sum(k, left * right).to(rd.bf16).axes(m, n)


@rd.operator
def nvfp4(x, w, scale, whole_scale, *, divides=False):
    """ModelOpt multiplies by the scale of the whole tensor, and compressed-tensors divides."""
    m, n, k = rd.indices("m n k")
    total = rd.sum(k, x[m, k] * (w[n, k] * scale[n, k // 16]))
    return (total / whole_scale if divides else total * whole_scale).to(x.dtype).axes(m, n)


@rd.operator
def two_of_four(x, values, positions):
    """Of each four inputs, an output has weights for two."""
    m, n, c = rd.indices("m n c")
    kept = x[m, 4 * (c // 2) + (positions[n, c] & 3)]
    return rd.sum(c, values[n, c] * kept).to(x.dtype).axes(m, n)


@rd.operator
def quantize_mxfp4(x):
    """The elements and the scales. The largest of a block comes to lie from 4 up to 8."""
    m, k = rd.indices("m k")
    g, j = rd.index("g", size=k.size // 32), rd.index("j", size=32)
    largest = rd.max(j, abs(x[m, 32 * g + j]))
    scale = rd.exp2(rd.floor(rd.log2(largest)) - 2).to(rd.e8m0).axes(m, g)
    return (x[m, k] / scale[m, k // 32]).to(rd.f4e2m1).axes(m, k), scale


@rd.operator
def quantize_int4(w, *, group=128):
    """What `int4` takes."""
    n, k = rd.indices("n k")
    g, j = rd.index("g", size=k.size // group), rd.index("j", size=group)
    scale = (rd.max(j, abs(w[n, group * g + j])) / 7.5).to(w.dtype).axes(n, g)
    return (rd.round(w[n, k] / scale[n, k // group]) + 8).to(rd.u4).axes(n, k), scale
