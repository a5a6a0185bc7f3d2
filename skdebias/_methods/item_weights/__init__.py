"""Weights between items. `part` serves any such weights, whichever method has found them.

`ease` finds them by regressing each item on the others, and `ease_update` mends a few items'.
`method` has the fitted result, and chooses its ridge.
"""
