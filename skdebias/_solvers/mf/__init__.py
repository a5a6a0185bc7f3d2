"""Weighted matrix factorisation, in the order of the algorithm.

`objective` states the loss. `grid` cuts the entries into blocks for threads, and `start` finds the
first vectors. `balanced` keeps them in the basis that makes an epoch cheap. `epochs` has one epoch
of SGD and of ALS, whose least squares are in `rows`. `training` is the loop, which `stopping` ends.
"""
