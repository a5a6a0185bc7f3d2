"""Minimise the weighted factorisation objective: integer arrays and weights in, factors out."""
