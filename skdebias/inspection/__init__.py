"""See what a fitted model did about bias. The Displays need matplotlib, the ``plot`` extra."""

from ._coclick_displays import EmbeddingDisplay, PositionBiasDisplay
from ._graded_displays import ExposureDisplay, LossCurveDisplay, PropensityDisplay
from ._report import propensity_report
from ._trade_off import TradeOffDisplay

__all__ = [
    "EmbeddingDisplay",
    "ExposureDisplay",
    "LossCurveDisplay",
    "PositionBiasDisplay",
    "PropensityDisplay",
    "TradeOffDisplay",
    "propensity_report",
]
