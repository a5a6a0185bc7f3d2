"""The user–item recommenders: their parameters, and the recipes that they give the pipeline."""
