"""The user–item recommenders."""
