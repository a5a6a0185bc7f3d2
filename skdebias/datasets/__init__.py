"""Simulated logs with a known truth, and loaders for public data sets."""
