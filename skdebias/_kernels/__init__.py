"""Numba kernels: arrays and scalars in, no pandas and no scikit-learn."""
