"""What a fit learns, as immutable values that follow `protocol.Model`.

A fitted recommender is a `snapshot.Snapshot`, whose model is built from the inside out:

1. A model of clicks, such as a `factorization` or an `item_model`.
2. `two_heads`, if the grades vary: it adds a relevance head, and mixes the two as `aim` says.
   A `blend` stands at this level too, around whole snapshots.
3. `calibrated`, which holds the `link` from scores to relevance.
4. `trended`, if the log has times: it multiplies each item's scores.
"""
