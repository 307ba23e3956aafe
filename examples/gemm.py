"""Matrix products."""

import raddle as rd


@rd.operator
def gemm(a, b):
    """a[M, K] times b[K, N]."""
    m, n, k = rd.indices("m n k")
    return rd.sum(k, a[m, k] * b[k, n]).to(a.dtype).axes(m, n)


@rd.operator
def gemm_transposed(a, b):
    """a[M, K] times the transpose of b[N, K], as in a linear layer."""
    m, n, k = rd.indices("m n k")
    return rd.sum(k, a[m, k] * b[n, k]).to(a.dtype).axes(m, n)
