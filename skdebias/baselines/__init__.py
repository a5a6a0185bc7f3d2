"""The methods that the graded paper compares against, with `GradedIPSMF`'s interface."""

from ._expomf import ExpoMF
from ._popularity import ItemPop
from ._weighted import NaiveMF, RelMF

__all__ = ["ExpoMF", "ItemPop", "NaiveMF", "RelMF"]
