"""Graders, and conversions from matrices and impression logs to pairs."""

from ._coclick import coclick_pairs
from ._events import EventGrader
from ._graders import QuantileGrader, RatingGrader, SaturatingGrader, WatchTimeGrader
from ._impressions import ImpressionGrader
from ._matrix import pairs_from_matrix

__all__ = [
    "EventGrader",
    "ImpressionGrader",
    "QuantileGrader",
    "RatingGrader",
    "SaturatingGrader",
    "WatchTimeGrader",
    "coclick_pairs",
    "pairs_from_matrix",
]
