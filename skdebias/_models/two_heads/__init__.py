"""How `aim` changes a score: a model of clicks and a relevance head, mixed.

For a user u, let z(u, i) be the click head's score, standardised over the items, and g(u, i) the
predicted grade, whose mean over the items is level(u) and whose deviation is σ(u). Then::

    score(u, i) = share·g(u, i) + (1 − share)·(level(u) + σ(u)·z(u, i))

So the click score is put in the units of the grade, and the two are averaged. The share is about
`aim`: see `Evidence.relevance_share`. At an aim of 0 nothing is mixed, and the score is the click
head's own. Around this, `calibrated` fits a link for each aim, and a `trended` fades with it.

- `heads` holds the two heads, and passes every call on to both.
- `mixing` is the formula above.
- `evidence` is how far to trust each term, as the clicks of `held_out` tell.
- `projected` serves the mix as factors, if the click head is a factorisation.
- `summed` serves it as a sum, if the click head ranks by item weights.
"""
