"""Weighted matrix factorisation, in the order of the algorithm.

`method` turns an estimator's parameters into an `objective`, with priors from the `log_size`.
`training` is the loop, from a spectral `start`. `balanced` keeps the vectors in a basis that makes
an epoch cheap. `epochs` has one epoch of ALS, whose least squares are in `rows`, and one of SGD, on
a `grid` of blocks. `part` is the result, which takes further rows by the same `normal_equations`.
"""
