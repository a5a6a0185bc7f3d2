"""Recommenders that learn what people like, not what they were shown."""

from importlib.metadata import version

from ._coclick import ClickModel, CoClickEmbedding, PositionBiasEstimator
from ._graded.blend import BlendedRecommender
from ._graded.cv import GradedIPSMFCV
from ._graded.ease import GradedIPSEASE
from ._graded.estimator import GradedIPSMF
from ._serving.wrappers import recommend
from ._storage import load, save
from ._warm_up import warm_up
from ._weights.propensity import PropensityEstimator

__version__ = version("skdebias")

__all__ = [
    "BlendedRecommender",
    "ClickModel",
    "CoClickEmbedding",
    "GradedIPSEASE",
    "GradedIPSMF",
    "GradedIPSMFCV",
    "PositionBiasEstimator",
    "PropensityEstimator",
    "load",
    "recommend",
    "save",
    "warm_up",
]
