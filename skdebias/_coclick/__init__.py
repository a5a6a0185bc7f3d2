"""Click models, position bias and item embeddings, learned from impression logs."""

from .click_model import ClickModel
from .embedding import CoClickEmbedding
from .position import PositionBiasEstimator

__all__ = ["ClickModel", "CoClickEmbedding", "PositionBiasEstimator"]
