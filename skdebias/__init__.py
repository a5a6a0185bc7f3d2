"""Recommenders that learn what people like, not what they were shown."""
