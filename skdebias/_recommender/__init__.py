"""The one model that every recommender fits, and the one pipeline that fits it.

- How a score is made: `model`, which uses `term`, `aim`, `projection` and `link`.
- How a setting is chosen: `pipeline`, with `held_out`, `search`, `climb` and `weighing`.
- What `partial_fit` and `forget` do: `snapshot`.
"""
