"""Whether users come back to their own items. `part` has both the model and its fit."""
