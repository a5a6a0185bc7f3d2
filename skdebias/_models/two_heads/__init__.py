"""How `aim` changes a score: a model of clicks and a relevance head, mixed.

For a user u, let z(u, i) be the click head's score, standardised over the items. The predicted
grade is the relevance head's, and for a factorisation it draws a little on z too::

    g(u, i) = bᵤ + bᵢ + interaction_weight·pᵤ·qᵢ + click_weight·(z(u, i) − the mean user's z)

With level(u) and σ(u) the mean and the deviation of g over the items, the mix puts the click score
in the units of the grade, and averages the two::

    score(u, i) = share·g(u, i) + (1 − share)·(level(u) + σ(u)·z(u, i))
    share / (1 − share) = aim / (1 − aim) · reliability

The reliability is near 1 unless the grades are noise; `Evidence.relevance_share` has the details.
At an aim of 0 nothing is mixed, and the score is the click head's own. Any trend then multiplies
the score (see `trended`), and the link maps it to a relevance (see `calibrated`).

- `heads` holds the two heads, and passes every call on to both.
- `mixing` is the formula above.
- `evidence` is how far to trust each term, as the clicks of `held_out` tell.
- `projected` serves the mix as factors, if the click head is a factorisation.
- `summed` serves it as a sum, if the click head ranks by item weights.
"""
