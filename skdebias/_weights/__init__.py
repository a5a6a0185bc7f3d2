"""Events in; grades, propensities and a weight for each merged row out."""
