"""One versioned file per model, with no pickle."""

from .archive import load, save

__all__ = ["load", "save"]
