"""The user–item recommenders: their parameters, and a short fit that calls the steps."""
