"""The relevance part: a Bayesian factorisation of the grades alone.

Start with `fit`, which states the model and its update equations. `posterior` solves one side's
ids given the other's, and `part` is the result, which takes further users and items.
"""
