"""Factors in, ranked frames and files out."""
