"""Simulated logs with a known truth, and loaders for public data sets."""

from ._coclick import make_coclick_log
from ._graded import make_graded_log, ratings_to_clicks
from ._impressions import make_impression_log
from ._loaders import load_coat, load_jester, load_lastfm, load_yahoo_r3
from ._retail import load_online_retail

__all__ = [
    "load_coat",
    "load_jester",
    "load_lastfm",
    "load_online_retail",
    "load_yahoo_r3",
    "make_coclick_log",
    "make_graded_log",
    "make_impression_log",
    "ratings_to_clicks",
]
