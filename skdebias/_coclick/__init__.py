"""Item embeddings and position bias, learned from co-clicks."""

from .embedding import CoClickEmbedding
from .position import PositionBiasEstimator

__all__ = ["CoClickEmbedding", "PositionBiasEstimator"]
