"""What a fit learns, as immutable values that follow `protocol.Model`.

A fitted recommender is a `snapshot.Snapshot`, whose model is built from the inside out:

1. A model of clicks, such as a `factorization`, an `item_model` or `transitions`.
2. `two_heads`, unless all grades are equal: it adds a relevance head, and mixes the two by `aim`.
   A `blend` stands at this level too, around whole snapshots.
3. `calibrated`, which holds the `link` from scores to relevance.
4. `trended`, if the log has times: it multiplies each item's scores.

`partial_fit` goes from the outside in. `LogUpdate.of` merges and grades the new events, and each
wrapper's `updated` passes that on. For a click head, alone or as one of two, `updated` is
`ClickHead`'s: it finds the `stale_items`, and calls `solved_again` for them and the touched users.
"""
