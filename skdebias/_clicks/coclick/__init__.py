"""The co-click embedding. `formulas` holds the model, and `fit` calls the steps in this order.

`rows` reads the pairs, and `bias` gives each its examination; `item_bias` may add a factor per
item. `pooling` merges the rows by pair. `training` moves the vectors from a spectral `start`, and
`calibration` fits the few numbers that they share.
"""
