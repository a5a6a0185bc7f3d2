"""Recommenders that learn what people like, not what they were shown."""

from importlib.metadata import version

from ._clicks.click_model.estimator import ClickModel
from ._clicks.coclick.estimator import CoClickEmbedding
from ._clicks.position.estimator import PositionBiasEstimator
from ._estimators.blend import BlendedRecommender
from ._estimators.ease import GradedIPSEASE
from ._estimators.mf import GradedIPSMF
from ._estimators.mf_cv import GradedIPSMFCV
from ._estimators.sequential import SequentialRecommender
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
    "SequentialRecommender",
    "load",
    "recommend",
    "save",
    "warm_up",
]
