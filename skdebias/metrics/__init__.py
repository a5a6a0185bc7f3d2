"""Ranking metrics, and scorers for scikit-learn's model selection."""
