"""Immutable fitted values that score and rank items, behind one protocol."""
