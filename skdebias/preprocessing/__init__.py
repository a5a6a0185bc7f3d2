"""Graders, and conversions from matrices and impression logs to pairs."""
