"""Ranking metrics, and scorers for scikit-learn's model selection."""

from ._coclick import counterfactual_scorer
from ._evaluate import evaluate
from ._functions import dcg_at_k, map_at_k, mrr_at_k, ndcg_at_k, precision_at_k, recall_at_k
from ._impressions import impression_scorer
from ._off_policy import estimate_clicks
from ._scorer import ranking_scorer

__all__ = [
    "counterfactual_scorer",
    "dcg_at_k",
    "estimate_clicks",
    "evaluate",
    "impression_scorer",
    "map_at_k",
    "mrr_at_k",
    "ndcg_at_k",
    "precision_at_k",
    "ranking_scorer",
    "recall_at_k",
]
